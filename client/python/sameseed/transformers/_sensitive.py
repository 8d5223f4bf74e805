"""`values="sensitive"`: initializers under which every tensor bears on a model's output.

These rules decide digests.
"""

import math
from dataclasses import replace

import torch
from torch import nn

from sameseed._commands import stats
from sameseed._tracing.listing import Listing
from sameseed._tracing.manifest_text import Entry
from sameseed.results import Statistics

_BIAS = 0.1  # How far a trainable zero may move.
_GAIN = 0.4  # The same for any other trainable constant, as a share of its size.
_BUFFER = 0.25  # A buffer moves by this share of those.
_LEAST_GAIN = 0.25  # A smaller constant, such as a layer scale, would hide what it multiplies.


def _fan_in(module: nn.Module, shape: list[int]) -> int:
    if isinstance(module, nn.modules.conv._ConvNd):
        return math.prod(shape) // shape[1] if module.transposed else math.prod(shape[1:])
    is_transposed = type(module).__name__ == "Conv1D" or getattr(module, "is_transposed", False)
    return shape[-2] if is_transposed else shape[-1]


def _matrix(module: nn.Module, shape: list[int], is_tied: bool) -> str:
    if not isinstance(module, nn.Embedding):
        return f"normal(std=1 / sqrt({_fan_in(module, shape)}))"
    scale = float(getattr(module, "scalar_embed_scale", getattr(module, "embed_scale", 1)))
    # A head that is tied to a loud embedding would always choose the token that it was given.
    return f"normal(std=1 / sqrt({shape[-1] if is_tied else 1}) / {scale:.3g})"


def _noise(found: Statistics, share: float) -> str | None:
    """For a tensor that is not random. One that is no constant keeps its range."""
    if not math.isfinite(found.amax):
        return None
    if found.min < found.max:
        return f"uniform({found.min:.6g}, {found.max:.6g})" if share == 1 else None
    if found.max == 0:
        return f"uniform({-_BIAS * share:.6g}, {_BIAS * share:.6g})"
    size = math.copysign(max(found.amax, _LEAST_GAIN), found.max) if share == 1 else found.max
    low, high = sorted(size * (1 + sign * _GAIN * share) for sign in (-1, 1))
    return f"uniform({low:.6g}, {high:.6g})"


def sensitive(listing: Listing, model: nn.Module, given: set[str]) -> Listing:
    """The tensors in `given` keep their overrides."""
    parameters = dict(model.named_parameters(remove_duplicate=False))
    tied = {
        entry["same_as"]
        for name, entry in listing.entries.items()
        if "same_as" in entry
        and isinstance(model.get_submodule(name.rpartition(".")[0]), nn.Linear)
    }
    inits: dict[str, str | None] = {}
    fixed: dict[str, Entry] = {}
    for name, entry in listing.entries.items():
        if name in given or "init" not in entry or not listing.dtypes[name].startswith(("f", "bf")):
            continue
        module = model.get_submodule(name.rpartition(".")[0])
        is_matrix = name in parameters and sum(size > 1 for size in entry["shape"]) > 1
        is_drawn = "stream_name" in entry and "then" not in entry and "normalize" not in entry
        is_layer = isinstance(module, nn.Linear | nn.Embedding | nn.modules.conv._ConvNd)
        if is_matrix and (is_drawn or is_layer):
            inits[name] = _matrix(module, entry["shape"], name in tied)
        elif "stream_name" not in entry and math.prod(entry["shape"]) > (name not in parameters):
            fixed[name] = entry
    if fixed:
        constants = Listing(fixed, {name: listing.dtypes[name] for name in fixed})
        for name, found in stats(constants.manifest("", 0), dtype=torch.float32).items():
            inits[name] = _noise(found, 1 if name in parameters else _BUFFER)

    entries = dict(listing.entries)
    for name, entry in entries.items():
        if init := inits.get(name):
            kept: Entry = {key: entry[key] for key in ("zero_rows", "dtype") if key in entry}
            entry = {"shape": entry["shape"], "init": init, **kept, "stream_name": name}
        if "stream_name" in entry and name not in given:
            entries[name] = entry | {"stream_name": f"sensitive.{entry['stream_name']}"}
    return replace(listing, entries=entries)

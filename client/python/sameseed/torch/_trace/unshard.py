"""From traces of each rank's part of a model to the trace of the whole."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch
from torch import nn

from sameseed._tracing.formula import Constant, Draw, Formula, Unknown, describe
from sameseed._tracing.listing import Listing
from sameseed._tracing.patches import whole
from sameseed.errors import TraceError
from sameseed.torch._adapters import ADAPTERS
from sameseed.torch._adapters.held import Held
from sameseed.torch._holdings import held_by
from sameseed.torch._trace.pages import reserve
from sameseed.torch._trace.storage import Storages

_UNSHARDED = "trace the model on one rank, unsharded, and save that manifest"


def _refitted(formula: Formula, held: Held) -> Formula:
    if isinstance(formula, Draw) and formula.fans and formula.fans.shape == held.tensor.shape:
        return replace(formula, parameters=formula.fans.parameters(held.shape))
    return formula


def _kind(formula: Formula) -> object:
    """None unless each element's value is made in the same way, whatever the tensor's shape."""
    if isinstance(formula, Draw) and formula.family in ("uniform", "normal", "truncated"):
        return describe(formula)
    return formula if isinstance(formula, Constant | Unknown) else None


def _whole(held: Held, storages: Storages) -> Held:
    formulas = [_refitted(patch.formula, held) for patch in storages.read(held.tensor.detach())]
    kinds = set(map(_kind, formulas))
    if len(kinds) != 1 or None in kinds:
        formulas = [Unknown(f"a shard of it is not one plain draw or constant; {_UNSHARDED}")]
    tensor = reserve(held.shape, held.tensor.dtype)
    storages.write(tensor, whole(tensor.numel(), formulas[0]), "copy")
    return replace(held, tensor=tensor)


def whole_tensors(model: nn.Module, storages: Storages) -> Iterator[Held]:
    """The model's tensors, with a traced tensor of the whole shape in place of each shard."""
    for held in held_by(model):
        if held.adapter in ("FSDP1", "DeepSpeed"):
            raise TraceError(
                f"{held.name}: {held.adapter} has sharded it; trace a function that builds the "
                "plain model, outside zero.Init and before any wrapper"
            )
        if not any(adapter.is_stand_in(held) for adapter in ADAPTERS):
            is_whole = held.tensor.shape == torch.Size(held.shape) or held.tensor.is_meta
            yield held if is_whole else _whole(held, storages)


def merged(listings: Sequence[Listing]) -> Listing:
    """In the unsharded model's order, if later ranks hold later stages."""
    every = Listing()
    for listing in listings:
        every.failures |= listing.failures
        every.dtypes |= listing.dtypes
        every.overrides |= listing.overrides
        for name, entry in listing.entries.items():
            if repr(every.entries.setdefault(name, entry)) != repr(entry):
                every.failures.setdefault(name, "the ranks initialize it differently")
            elif entry.get("stream_name", name) != name:
                every.failures[name] = f"it repeats another tensor's values; {_UNSHARDED}"
    seen: dict[tuple[str, ...], int] = {}

    def position(name: str) -> list[tuple[int, int]]:
        parts = tuple(name.split("."))
        firsts = [seen.setdefault(parts[: end + 1], len(seen)) for end in range(len(parts))]
        return [
            (0, int(p)) if p.isdecimal() else (1, n) for p, n in zip(parts, firsts, strict=True)
        ]

    every.entries = {name: every.entries[name] for name in sorted(every.entries, key=position)}
    every.dtypes = {name: every.dtypes[name] for name in every.entries}
    return every

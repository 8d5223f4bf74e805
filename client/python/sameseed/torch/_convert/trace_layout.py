"""trace_layout: a framework's own checkpoint converter as a layout."""

import contextlib
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from sameseed import _core
from sameseed._arguments import text
from sameseed._layout import Layout
from sameseed._manifest import Manifest, ManifestLike, open_weights
from sameseed._tracing.manifest_text import check_name
from sameseed.errors import InputError, TraceError
from sameseed.torch._convert.converter import ConverterRecorder
from sameseed.torch._convert.layout_text import Placed, layout_text
from sameseed.torch._convert.moves import Full, Named, leaves
from sameseed.torch._trace.guard import Guard


def _dtypes() -> dict[str, torch.dtype]:
    """By the names that manifests have for them."""
    dtypes = {}
    for dtype in (value for value in vars(torch).values() if isinstance(value, torch.dtype)):
        with contextlib.suppress(InputError):
            dtypes[_core.buffer_dtype(str(dtype))] = dtype
    return dtypes


def _entry(
    name: str, tensor: Any, recorder: ConverterRecorder, given: Mapping[str, torch.dtype]
) -> Placed:
    check_name(text("a name that the converter returns", name))
    if not isinstance(tensor, torch.Tensor):
        raise TraceError(f"{name}: the converter gives it a {type(tensor).__name__}, not a tensor")
    try:
        node = recorder.node_of(tensor)
    except TraceError as error:
        raise TraceError(f"{name}: {error}") from None
    found = leaves(node)
    if any(
        isinstance(leaf, Full) and leaf.value is None and math.prod(leaf.shape) for leaf in found
    ):
        raise TraceError(f"{name}: the converter never writes part of it; start from torch.zeros")
    own = {given[leaf.name] for leaf in found if isinstance(leaf, Named)}
    return Placed(node, None if own == {tensor.dtype} else _core.buffer_dtype(str(tensor.dtype)))


def traced_entries(
    convert: Callable[[dict[str, torch.Tensor]], Mapping[str, torch.Tensor]],
    manifest: Manifest,
    only: str | Sequence[str] | None = None,
) -> dict[str, Placed]:
    weights = open_weights(manifest, {"seed": 0, "only": only})
    plans = {name: row.plan for name, row in weights.rows().items() if not row.part}
    chosen: dict[str, Any] = {**plans, **weights.computed()}
    dtypes = _dtypes()
    given = {name: dtypes[chosen[name].dtype] for name in manifest.names() if name in chosen}
    recorder = ConverterRecorder()
    with torch.device("cpu"), torch.no_grad():
        tensors = {
            name: recorder.given(name, chosen[name].shape, dtype) for name, dtype in given.items()
        }
        with Guard(recorder), recorder:
            converted = convert(tensors)
        if not isinstance(converted, Mapping):
            raise TraceError(
                f"the converter must return a dictionary, not {type(converted).__name__}"
            )
        return {name: _entry(name, tensor, recorder, given) for name, tensor in converted.items()}


def layout_of(
    entries: dict[str, Placed], manifest: Manifest, only: str | Sequence[str] | None = None
) -> Layout:
    """Refuses entries that do not arrange the whole manifest."""
    layout = Layout(layout_text(entries), "<trace_layout>")
    open_weights(manifest, {"seed": 0, "only": only, "layout": layout})
    return layout


def trace_layout(
    convert: Callable[[dict[str, torch.Tensor]], Mapping[str, torch.Tensor]],
    manifest: ManifestLike,
    *,
    only: str | Sequence[str] | None = None,
) -> Layout:
    """Records a checkpoint converter as a layout, without giving any weight memory.

    Args:
        convert: Takes a dictionary of the manifest's tensors, ties included, and returns one of
            another framework's.
        manifest: A Manifest, or the path of a manifest or a lock.
        only: Globs of the names to give the converter. The layout then needs the same wherever it
            is used.

    Raises:
        TraceError: If the converter does anything but move, repeat and pad elements.
        InputError: If it leaves any out.
    """
    if not callable(convert):
        raise InputError("trace_layout takes a function from a dictionary of tensors to another")
    manifest = Manifest._given(manifest)
    return layout_of(traced_entries(convert, manifest, only), manifest, only)

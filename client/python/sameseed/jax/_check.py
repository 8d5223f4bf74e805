"""check: every process hashes its own devices' shards, and they exchange only checksums."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from numpy.typing import NDArray

from sameseed import _core
from sameseed._chosen import Chosen
from sameseed._engine import engine
from sameseed._judging.judge import Holding, Report, judge
from sameseed._judging.ranks import Counts, Ranks
from sameseed._layout import Layout, LayoutLike
from sameseed._manifest import ManifestLike
from sameseed._plans import Box
from sameseed._server import ServerLike
from sameseed.errors import InputError
from sameseed.jax._names import (
    Names,
    Source,
    as_array,
    is_passed_over,
    leaves_of,
    look_up,
    source_of,
)


def _sum(counts: Counts) -> Counts:
    devices = {device.process_index: device for device in jax.devices()}
    mesh = Mesh(np.array(list(devices.values())), ["processes"])
    spread = jax.make_array_from_callback(
        (len(devices), *counts.shape),
        NamedSharding(mesh, PartitionSpec("processes")),
        lambda _: counts[None],
    )
    add = jax.jit(lambda x: x.sum(0, x.dtype), out_shardings=NamedSharding(mesh, PartitionSpec()))
    return np.asarray(add(spread).addressable_data(0))


def _shards(path: str, leaf: Any) -> Iterator[tuple[Box, Any]]:
    if isinstance(leaf, np.ndarray):
        yield [(0, size) for size in leaf.shape], leaf
    elif isinstance(leaf, jax.Array) and not isinstance(leaf, jax.core.Tracer):
        for shard in leaf.addressable_shards:
            box = [
                part.indices(size)[:2] for part, size in zip(shard.index, leaf.shape, strict=True)
            ]
            yield box, shard.data
    else:
        raise InputError(f"{path}: has no values; it is a {type(leaf).__name__}")


def _on_host(data: Any) -> NDArray[Any]:
    """JAX keeps the host's copy on the array that was read, so a second one is made to be read."""
    if isinstance(data, np.ndarray):
        return data
    return np.asarray(jax.make_array_from_single_device_arrays(data.shape, data.sharding, [data]))


def _holding(source: Source, box: Box, data: Any) -> Holding:
    (task,) = source.plan.tasks(box)
    flat = np.ascontiguousarray(_on_host(data)).reshape(-1)
    share = engine().hash_memory(task, flat.ctypes.data)[1]
    return Holding(source.name, task, share, lambda at: _on_host(data)[at].astype(float))


def _as_layout(leaves: Sequence[tuple[str, Any]], sources: Sequence[Source]) -> Layout:
    lines = ["layout: 1", "tensors:"]
    for (path, leaf), source in zip(leaves, sources, strict=True):
        name = source.name.replace("\\", "\\\\").replace('"', '\\"')
        moves = f"permute({list(source.axes)}) | reshape({list(leaf.shape)})"
        lines.append(f"  {_core.quote(path)}: " + _core.quote(f'"{name}" | {moves}'))
    return Layout("\n".join(lines), "<names>")


def check(
    tree: Any,
    manifest: ManifestLike,
    *,
    seed: int | None = None,
    layout: LayoutLike | None = None,
    names: Names | None = None,
    only: str | Sequence[str] | None = None,
    server: ServerLike | None = None,
    trust_lock: bool = False,
) -> str:
    """Checks every shard of a pytree, on every device, and returns the model's digest.

    Every process must call it. The digest is the one that `sameseed hash` prints for the leaves'
    dtypes, with the same `only` and with no layout. `only` has globs of the names to check,
    and other leaves are then ignored. The other arguments are as in `load`.

    Raises:
        MismatchError: In every process, naming tensors and processes, which it calls ranks.
    """

    def look() -> Report:
        chosen = Chosen(manifest, seed, layout, only, trust_lock=trust_lock)
        held = [leaf for leaf in leaves_of(tree) if not is_passed_over(leaf, chosen, names)]
        leaves = [(leaf.path_in(chosen, names), as_array(leaf)) for leaf in held]
        found = [look_up(path, names)[0] for path, _ in leaves]
        if only is not None:
            chosen.refuse_strangers(name for name in found if name not in chosen.plans)
        leaves = [
            leaf
            for leaf, name in zip(leaves, found, strict=True)
            if name not in chosen.computed and (only is None or name in chosen.plans)
        ]
        sources = [source_of(path, leaf, chosen, names) for path, leaf in leaves]
        if any(
            list(source.axes) != sorted(source.axes) or source.plan.shape != list(leaf.shape)
            for source, (_, leaf) in zip(sources, leaves, strict=True)
        ):
            if layout is not None:
                raise InputError("names: put these axis orders in the layout, with permute")
            chosen = Chosen(
                manifest, seed, _as_layout(leaves, sources), only, trust_lock=trust_lock
            )
            sources = [source_of(path, leaf, chosen, None) for path, leaf in leaves]
        holdings = [
            _holding(source, box, values)
            for source, (path, leaf) in zip(sources, leaves, strict=True)
            for box, values in _shards(path, leaf)
        ]
        if chosen.computed:
            warnings.warn(
                f"the computed buffers {[*chosen.computed]} are not checked", stacklevel=1
            )
        return Report(chosen, holdings, list(chosen.computed))

    index, count = jax.process_index(), jax.process_count()
    return judge(look, Ranks(index, index, count, _sum) if count > 1 else Ranks(), server)

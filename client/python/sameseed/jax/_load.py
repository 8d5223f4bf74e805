"""JAX arrays and pytrees, with each device's slice generated for that device alone."""

from collections.abc import Callable, Sequence
from typing import Any, Unpack

import jax
from numpy.typing import NDArray

from sameseed import _core
from sameseed._arrays import make_arrays, numpy_dtype
from sameseed._chosen import Chosen
from sameseed._engine import engine
from sameseed._generators import generator_for
from sameseed._layout import LayoutLike
from sameseed._manifest import ManifestLike, check_made
from sameseed._plans import Box, Options, Shape, box_of, make_plan
from sameseed._server import ServerLike
from sameseed.errors import InputError
from sameseed.jax._names import Names, as_array, is_passed_over, leaves_of, source_of


def _array(
    plan: _core.Plan,
    axes: Sequence[int],
    shape: Sequence[int],
    sharding: Any,
    make: Callable[[_core.Task], NDArray[Any]],
) -> jax.Array:
    """The plan's tensor, transposed by `axes` and then reshaped to `shape`."""
    if jax.dtypes.canonicalize_dtype(numpy_dtype(plan.dtype)) != numpy_dtype(plan.dtype):
        raise InputError(f"{plan.name or 'dtype'}: JAX holds {plan.dtype} only with jax_enable_x64")
    reshaped = list(shape) != [plan.shape[axis] for axis in axes]
    made: dict[Box, NDArray[Any]] = {}  # Replicas ask for the same slice.

    def shard(index: Sequence[slice]) -> NDArray[Any]:
        wanted = None if reshaped else [index[axes.index(axis)] for axis in range(len(axes))]
        box = tuple(box_of(plan, wanted))
        if box not in made:
            made[box] = make(plan.tasks(box)[0]).transpose(axes)
        return made[box].reshape(shape)[tuple(index)] if reshaped else made[box]

    if sharding is None:
        return jax.device_put(shard([slice(None)] * len(shape)))
    return jax.make_array_from_callback(tuple(shape), sharding, shard)


def tensor(
    init: str,
    shape: Shape,
    *,
    seed: int,
    name: str = "",
    dtype: Any = None,
    sharding: jax.sharding.Sharding | None = None,
    server: ServerLike | None = None,
    **options: Unpack[Options],
) -> jax.Array:
    """Like `sameseed.tensor`, but a JAX array, which is the same under any `sharding`."""
    plan = make_plan(init, shape, seed, name, dtype, None, options)
    with generator_for(server) as generator:
        axes = range(len(plan.shape))
        return _array(plan, axes, plan.shape, sharding, lambda t: make_arrays([t], generator)[0])


def load(
    manifest: ManifestLike,
    like: Any = None,
    *,
    seed: int | None = None,
    names: Names | None = None,
    sharding: Any = None,
    server: ServerLike | None = None,
    layout: LayoutLike | None = None,
    trust_lock: bool = False,
) -> Any:
    """Loads a manifest into a pytree, so that a Flax model gets its PyTorch twin's weights.

    Args:
        manifest: A Manifest, or the path of a manifest or a lock.
        like: A pytree whose leaves have a shape and a dtype, such as jax.eval_shape gives. The
            result has its structure and its dtypes, and keeps any leaves that are not arrays.
            Without it, the result is a dictionary of every name in the manifest.
        seed: Replaces the manifest's default.
        names: From a leaf's path, its keys joined by dots, to the manifest's name, or to that and
            an axis order. Each * matches any text and is carried over, as in
            {"params.Dense_*.kernel": ("layers.*.weight", (1, 0))}. The first match counts; a leaf
            without one is looked up by its path. Given an axis order, a leaf of another rank but
            the same size is a reshape, and costs the whole tensor on each host.
        sharding: One Sharding, or a pytree of them. By default, each leaf's own.
        server: Where to generate, if not in this process.
        layout: A Layout or its path. Its names then take the place of the manifest's.
        trust_lock: Do not hash whole tensors to prove a lock that has no seal.
    """
    chosen = Chosen(manifest, seed, layout, None, trust_lock=trust_lock)
    weights = chosen.weights
    if like is None:
        like = {
            name: jax.ShapeDtypeStruct(
                tuple(plan.shape),
                "int32"
                if plan.dtype == "i64" and not jax.config.jax_enable_x64
                else numpy_dtype(plan.dtype),
            )
            for name, plan in chosen.plans.items()
        }
    leaves, structure = leaves_of(like), jax.tree_util.tree_structure(like)
    if sharding is None or isinstance(sharding, jax.sharding.Sharding):
        given = [sharding] * len(leaves)
    else:
        given = structure.flatten_up_to(sharding)
    sources = {
        index: source_of(leaf.path_in(chosen, names), as_array(leaf), chosen, names)
        for index, leaf in enumerate(leaves)
        if not is_passed_over(leaf, chosen, names)
    }
    tasks: list[_core.Task] = []
    crcs: list[int | None] = []

    def make(task: _core.Task) -> NDArray[Any]:
        (array,) = make_arrays([task], generator)
        recorded = weights.is_recorded(task)
        tasks.append(task)
        crcs.append(engine().hash_memory(task, array.ctypes.data)[0] if recorded else None)
        return array

    arrays = [leaf.value for leaf in leaves]
    with generator_for(server) as generator:
        for index, source in sources.items():
            leaf = as_array(leaves[index])
            placed = given[index] or getattr(leaf, "sharding", None)
            arrays[index] = _array(source.plan, source.axes, leaf.shape, placed, make)
    check_made(weights, tasks, crcs, server)
    return structure.unflatten(arrays)

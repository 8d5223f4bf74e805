"""trace: a JAX model's own init code as a manifest."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import jax
import numpy as np

from sameseed._manifest import Manifest
from sameseed._plans import SHORT_NAMES
from sameseed._tracing.description import Description
from sameseed._tracing.formula import Computed, Patch, Unknown
from sameseed._tracing.generators import UNSEEN_DRAW, Use, watching
from sameseed._tracing.listing import Listing, Override, check_scope
from sameseed._tracing.literals import initializer_for
from sameseed._tracing.manifest_text import check_name
from sameseed._tracing.parts import of_parts
from sameseed._tracing.twins import Twins
from sameseed.errors import InputError, TraceError
from sameseed.jax._interpreter import Interpreter
from sameseed.jax._names import Leaf, leaves_of
from sameseed.jax._values import Keys, Value, compact, is_key, recorded, widened


def _fixed(dtype: Any, held: Patch) -> str | Unknown:
    formula: Any = held.formula
    if not isinstance(formula, Computed):
        return initializer_for(widened(np.array(formula.value, dtype)))
    indices = np.array(held.map.source)
    for size, stride, _ in held.map.axes:
        indices = np.add.outer(indices, np.arange(size) * stride)
    return initializer_for(formula.values[indices])


def _description(value: Value, leaf: Any, use: Use) -> Description | Unknown:
    found = _as_traced(value, leaf)
    return UNSEEN_DRAW if isinstance(found, Description) and use.doubts(found) else found


def _as_traced(value: Value, leaf: Any) -> Description | Unknown:
    if not leaf.size:
        return Description.of("zeros")
    if isinstance(value, np.ndarray):
        values = compact(value) if compact(value).size == 1 else value
        init = initializer_for(widened(values))
        return init if isinstance(init, Unknown) else Description.of(init)
    patches = recorded(value).patches
    failures = [held.formula for held in patches if isinstance(held.formula, Unknown)]
    return failures[0] if failures else of_parts(patches, leaf.shape, partial(_fixed, leaf.dtype))


def _is_equinox(node: object) -> bool:
    return any(kind.__module__.startswith("equinox.") for kind in type(node).__mro__)


def _weights_of(tree: Any) -> list[Leaf]:
    """Numbers count as scalars in a tree that JAX itself would take, and as settings in others."""
    leaves = leaves_of(tree)
    is_jaxs = all(leaf.is_array or isinstance(leaf.value, int | float) for leaf in leaves)
    is_jaxs &= not any(map(_is_equinox, jax.tree_util.tree_leaves(tree, _is_equinox)))
    return [leaf for leaf in leaves if is_jaxs or leaf.is_array]


def _listing(init: Callable[[Any], Any], overrides: Mapping[str, Override], again: bool) -> Listing:
    names: list[str] = []

    def weights(key: Any) -> list[Any]:
        """A new function each time, or JAX would remember the last trace."""
        leaves = _weights_of(init(key))
        names.extend(leaf.path for leaf in leaves)
        return [leaf.value for leaf in leaves]

    with watching(again) as use:
        closed, leaves = jax.make_jaxpr(weights, return_shape=True)(jax.random.key(0))
    # What little is computed must not depend on an accelerator's rounding.
    with jax.default_device(jax.local_devices(backend="cpu")[0]):
        values = Interpreter().run_needed(closed, [Keys(jax.random.key(0x5A3E_5EED))])
    listing, twins = Listing(), Twins()
    for name, leaf, value in zip(names, leaves, values, strict=True):
        check_name(name)
        if is_key(leaf):
            raise TraceError(
                f"{name}: is a random key, not a weight; leave it out, as "
                "nnx.state(model, nnx.Not(nnx.RngState)) does"
            )
        if not name or name in listing.entries:
            raise TraceError(f"each leaf needs a path of its own, but one has {name!r}")
        if (dtype := SHORT_NAMES.get(leaf.dtype.name)) is None:
            raise TraceError(f"{name}: no initializer gives the dtype {leaf.dtype}")
        listing.entries[name], listing.dtypes[name] = {}, dtype
        description = listing.overridden(name, overrides) or _description(value, leaf, use)
        if isinstance(description, Unknown):
            listing.failures[name] = description.reason
        elif isinstance(stream := twins.stream_of(name, leaf.shape, description.draws), Unknown):
            listing.failures[name] = stream.reason
        else:
            listing.entries[name] = description.entry(leaf.shape, dtype, stream)
    return listing


def trace(
    init: Callable[[Any], Any],
    *,
    seed: int | None = None,
    scope: str | None = None,
    overrides: Mapping[str, Override] | None = None,
) -> Manifest:
    """Records a model's own init code as a manifest, without giving its weights any memory.

    Args:
        init: Takes a key and returns a pytree, as `lambda key: model.init(key, inputs)` does. It
            is called twice. A leaf's name is its path, as `load` looks it up.
        seed: A default seed for the manifest.
        scope: Any name. Models with different scopes are independent under one seed.
        overrides: Initializers to use instead, as in `sameseed.torch.trace`.

    Raises:
        TraceError: For a leaf that a manifest cannot express. Tracing never guesses.
    """
    if not callable(init):
        raise InputError("trace takes a function from a key to a pytree")
    check_scope(scope)
    try:
        first, listing = (_listing(init, overrides or {}, again) for again in (False, True))
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        raise TraceError(f"the init code reads traced values back: {error}") from error
    # The first run may have imported a module that drew numbers for its own ends.
    unsteady = listing.unsteady(first).items()
    listing.failures |= {
        n: why for n, why in unsteady if first.failures.get(n) != UNSEEN_DRAW.reason
    }
    listing.require_complete(overrides or {})
    return listing.scoped(scope).manifest("A JAX model", seed)

"""Which of a manifest's tensors each leaf of a pytree is."""

import difflib
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np

from sameseed import _core
from sameseed._arguments import dtype_name
from sameseed._chosen import Chosen
from sameseed.errors import InputError

Names: TypeAlias = Mapping[str, str | tuple[str, Sequence[int]]]
"""From leaves' paths to the manifest's names, as `load` describes."""


class Leaf(NamedTuple):
    """Its paths are its keys, joined by dots.

    Attributes:
        path: Leaves out the key of a Flax box, since a sharding annotation changes no value.
        full_path: Has every key. Manifests that release 1.1 traced use this.
    """

    path: str
    full_path: str
    value: Any

    @property
    def is_array(self) -> bool:
        return hasattr(self.value, "shape") and hasattr(self.value, "dtype")

    def path_in(self, chosen: Chosen, names: Names | None) -> str:
        """The one of its paths that leads to a tensor of the manifest."""
        paths = self.path, self.full_path
        return next((p for p in paths if look_up(p, names)[0] in chosen.targets), self.path)


def _is_box(node: object) -> bool:
    kinds = type(node).__mro__
    return any(k.__name__ == "AxisMetadata" and k.__module__.startswith("flax.") for k in kinds)


def _words(keys: Sequence[Any]) -> list[str]:
    return [jax.tree_util.keystr([key]).strip(".[]'") for key in keys]


def leaves_of(tree: Any) -> list[Leaf]:
    """In the order of `jax.tree.leaves`."""
    flatten = jax.tree_util.tree_flatten_with_path
    paths = []
    for keys, node in flatten(tree, _is_box)[0]:
        inside = flatten(node)[0]
        paths += [[*keys, *(inner if inside[1:] else inner[1:])] for inner, _ in inside]
    return [
        Leaf(".".join(_words(path)), ".".join(_words(keys)), value)
        for path, (keys, value) in zip(paths, flatten(tree)[0], strict=True)
    ]


def look_up(path: str, names: Names | None) -> tuple[str, Sequence[int] | None]:
    for pattern, target in (names or {}).items():
        if match := re.fullmatch("(.*?)".join(map(re.escape, pattern.split("*"))), path):
            name, axes = (target, None) if isinstance(target, str) else target
            for text in match.groups():
                name = name.replace("*", text, 1)
            return name, axes
    return path, None


class Source(NamedTuple):
    """A leaf is this tensor, transposed by `axes` and then reshaped to the leaf's shape."""

    name: str
    plan: _core.Plan  # In the leaf's dtype.
    axes: Sequence[int]


def is_passed_over(leaf: Leaf, chosen: Chosen, names: Names | None) -> bool:
    """Whether it is a setting or a function, of which the manifest knows nothing."""
    if leaf.is_array:
        return False
    path, kind = leaf.path_in(chosen, names), type(leaf.value).__name__
    if look_up(path, names)[0] in chosen.targets and not isinstance(leaf.value, int | float):
        raise InputError(f"{path}: a leaf needs a shape and a dtype, but is {kind}")
    return look_up(path, names)[0] not in chosen.targets


def as_array(leaf: Leaf) -> Any:
    """A number that the manifest has is a scalar, as it is to `jax.eval_shape`."""
    return (
        leaf.value if leaf.is_array else np.asarray(leaf.value, jax.dtypes.result_type(leaf.value))
    )


def source_of(path: str, leaf: Any, chosen: Chosen, names: Names | None) -> Source:
    name, given = look_up(path, names)
    if name in chosen.computed:
        raise InputError(f"{path}: {name} is a computed buffer, which has no values; leave it out")
    if name not in chosen.plans:
        near = difflib.get_close_matches(name, chosen.plans, 1)
        advice = f"did you mean {near[0]!r}?" if near else "map it with names="
        raise InputError(f"{path}: the {chosen.owner} has no {name!r}; {advice}")
    plan = chosen.plans[name].with_dtype(dtype_name(leaf.dtype) or "")
    if plan.scaled:
        raise InputError(f"{plan.name}: a scaled tensor is several arrays; use sameseed.tensor")
    ordered = given is not None or len(plan.shape) < 2
    axes = list(range(len(plan.shape)) if given is None else given)
    if sorted(axes) != list(range(len(plan.shape))):
        raise InputError(f"{path}: {given} is not an order of the axes of {plan.shape}")
    shape = [plan.shape[axis] for axis in axes]
    # With equal ranks or no axis order, a different shape may hide a forgotten transpose.
    reshape = len(shape) != len(leaf.shape) and math.prod(shape) == math.prod(leaf.shape)
    advice = f"give an axis order in names=, such as ({name!r}, (1, 0))"
    if shape != list(leaf.shape) and not (reshape and ordered):
        raise InputError(f"{path} has shape {list(leaf.shape)}, but {name} has {shape}; {advice}")
    is_kernel = path.removesuffix(".value").rpartition(".")[2] == "kernel"
    if not ordered and is_kernel and name.rpartition(".")[2] == "weight":
        raise InputError(
            f"{path} would take {name} as it is, but a Flax kernel is a PyTorch weight transposed; "
            f"{advice}, or ({name!r}, (0, 1)) to keep the order"
        )
    return Source(name, plan, axes)

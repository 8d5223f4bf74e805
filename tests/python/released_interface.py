"""What release 1.1 pinned of the Python package: its signatures, and the digests of new forms."""

import functools
import importlib
import inspect

import jax
import torch
from torch import nn

import sameseed
from likeness import altered, holding

MODULES = ["sameseed", "sameseed.torch", "sameseed.jax", "sameseed.transformers"]


def parameters(function):
    """Each as `name`, with `=` if it is optional, and after `*` if it must be named."""
    found = inspect.signature(function).parameters.values()
    return [
        "*" * (p.kind >= p.KEYWORD_ONLY) + p.name + "=" * (p.default is not p.empty) for p in found
    ]


def signatures():
    found = {}
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            if inspect.isfunction(value):
                found[path] = parameters(value)
            elif inspect.isclass(value):
                found[path] = parameters(value) if inspect.isfunction(value.__init__) else []
                for key, member in inspect.getmembers(value, inspect.isroutine):
                    # Those with no docstring of their own are for PyTorch or Python to call.
                    ours = getattr(member, "__module__", None) or ""
                    if not key.startswith("_") and ours.startswith("sameseed") and member.__doc__:
                        found[f"{path}.{key}"] = parameters(member)
    return found


def _reseeded():
    layers = []
    for _ in range(3):
        torch.manual_seed(5)
        layers.append(nn.Linear(8, 4))
    return nn.Sequential(*layers)


def _in_jax(key):
    first, second = jax.random.split(key)
    kernel = jax.nn.initializers.lecun_normal()(first, (8, 16))
    return {"kernel": kernel, "table": jax.random.uniform(second, (4, 8)).at[0].set(0.0)}


_BUILDERS = {
    "a block": holding(w=altered(lambda t: t[:5].mul_(2), torch.randn)),
    "a diagonal": holding(w=altered(lambda t: t.fill_diagonal_(1), torch.randn)),
    "orthogonal blocks": holding(w=altered(lambda t: [*map(nn.init.orthogonal_, t.chunk(4))])),
    "unit rows": holding(w=lambda: nn.functional.normalize(torch.randn(40, 30))),
    "weight norm": lambda: nn.utils.parametrizations.weight_norm(nn.Conv1d(8, 8, 3)),
    "equal seeds": _reseeded,
}
TRACES = {name: functools.partial(sameseed.torch.trace, build) for name, build in _BUILDERS.items()}
TRACES["JAX"] = functools.partial(sameseed.jax.trace, _in_jax)

"""defer: a model on the meta device that carries its own manifest."""

import math
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import torch
from torch import nn

from sameseed._tracing.listing import Override
from sameseed.errors import TraceError
from sameseed.torch._adapters import deepspeed
from sameseed.torch._deferred import Deferred
from sameseed.torch._edits import watch
from sameseed.torch._group import Group
from sameseed.torch._materialize import replace_memory
from sameseed.torch._model import (
    Model,
    is_recomputed,
    modules_of,
    own_tensors,
)
from sameseed.torch._trace.recorder import is_tracing
from sameseed.torch._trace.run import Init, Request, Run
from sameseed.torch._trace.trace import traced

Built = TypeVar("Built", bound=Model)


def _refuse_unreachable(run: Run) -> None:
    """For tensors that the stock model has values in, and that init_ could give none."""
    if run.keeps_a_draw:
        raise TraceError(
            "the init code keeps a random tensor outside the model's parameters and buffers, as in "
            "a cache or a helper object, where init_ cannot reach it; register it as a buffer, or "
            "draw it in each call of build"
        )
    for name in run.strays.keys() & run.entries.unlisted.failures.keys():
        raise TraceError(
            f"{name}: is a random attribute that cannot be drawn from the seed, since "
            f"{run.entries.unlisted.failures[name]}; set it after defer returns, or give it an "
            "initializer with overrides="
        )
    owners = {t.untyped_storage()._cdata: name for name, t in run.registered if t.numel()}
    for name, _, tensor in run.attributes:
        if owner := owners.get(tensor.untyped_storage()._cdata):
            raise TraceError(
                f"{name}: is a view of {owner} that the model keeps as a plain attribute, and "
                "would not follow it to its memory; make it a property"
            )


def _to_meta(run: Run) -> None:
    """Plain attributes that are not random keep their values, and so do tensors from outside."""
    model, attributes = run.model, {name: tensor for name, _, tensor in run.attributes}
    tensors = [attributes.pop(name) for name in run.strays]
    for tensor in attributes.values():
        run.storages.realize(tensor)
    for _, module in modules_of(model):
        for key, value in list(vars(module).items()):
            if isinstance(value, torch.Tensor) and is_recomputed(module, key):
                vars(module)[key] = torch.empty_like(value, device="meta")
    tensors += [
        t for _, t in run.registered if run.provenance.was_written(t) or not run.storages.is_real(t)
    ]
    replace_memory(model, tensors, lambda _: "meta", keeps_buffers=False)


def _partition(model: nn.Module, zero_init: Any) -> None:
    """One module at a time, as zero.Init would have, so that no rank ever holds the whole model."""
    for module in list(model.modules()):
        tensors = [t for kept in (True, False) for _, t in own_tensors(module, kept) if t.is_meta]
        replace_memory(module, tensors, lambda _: zero_init.local_device)
        for parameter in module.parameters(recurse=False):
            if parameter.is_floating_point() and not hasattr(parameter, "ds_id"):
                parameter.data = parameter.data.to(zero_init.dtype).fill_(math.nan)
        zero_init._post_init_method(module)


def defer(
    build: Callable[[], Built],
    *,
    init: Init = None,
    seed: int | None = None,
    scope: str | None = None,
    overrides: Mapping[str, Override] | None = None,
    group: Group = None,
) -> Built:
    """Builds a model on the meta device, and records what its own init code would have drawn.

    Shard or wrap the model as usual, and then call `init_` and `check` with no manifest.

    >>> model = sameseed.torch.defer(lambda: Model(config), init=Model.init_weights)
    >>> sameseed.torch.init_(fully_shard(model), seed=42)

    Inside DeepSpeed's `zero.Init`, the model comes back partitioned, with NaN for its weights.
    The arguments are those of `trace`.

    Raises:
        TraceError: For init code that a manifest cannot express. Tracing never guesses.
    """
    if is_tracing():
        raise TraceError(
            "the init code calls defer itself; build that module plainly, since the outer trace or "
            "defer covers it"
        )
    with deepspeed.outside_zero_init() as zero_init, torch.inference_mode(False):
        found, run = traced(Request(build, init, overrides or {}), scope, group)
        _refuse_unreachable(run)
        deferred = Deferred(found, seed, found.manifest(seed))
        _to_meta(run)
        deferred.mark(run.model)
        watch(run.model)
        if zero_init:
            _partition(run.model, zero_init)
    return run.built

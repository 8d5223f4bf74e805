"""Megatron-Core. Positions come from its sharded_state_dict, and names from the unsharded model."""

import contextlib
import importlib
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar
from unittest import mock

import torch.distributed as dist
from torch import nn

from sameseed._plans import Box
from sameseed.errors import InputError
from sameseed.torch._adapters.adapter import Adapter
from sameseed.torch._adapters.held import Boxes, Held, Modules, whole_copy
from sameseed.torch._kinds import is_a

_SIZES = ("tensor_model", "pipeline_model", "expert_model", "expert_tensor")

# A box of the whole tensor, and the row of the local one at which it starts.
_Position = tuple[Box, int]


def _numbering(module: nn.Module, key: str) -> list[str] | None:
    """Each rank numbers its own layers and experts from 0. These are the model's numbers."""
    items = module._modules[key]
    if not isinstance(items, nn.ModuleList) or not is_a(module, "megatron"):
        return None
    if key == "layers" and all(getattr(layer, "layer_number", None) for layer in items):
        return [str(layer.layer_number - 1) for layer in items]
    if key == "local_experts":
        return [str(module.ep_group.rank() * len(items) + index) for index in range(len(items))]
    return None


def _describers(modules: Modules) -> Iterator[nn.Module]:
    """Outermost first. Megatron takes whatever is under a plain container to be replicated."""
    described: set[nn.Module] = set()
    for _, module in modules:
        if is_a(module, "megatron") and hasattr(module, "sharded_state_dict"):
            if module not in described:
                yield module
            for key, child in module.named_children():
                described.update(child if _numbering(module, key) else [child])


def _is_misdescribed(held: Held, pieces: list[Any]) -> bool:
    """Whether the tensor's own marks say more than the state dict does."""
    marks, first = vars(held.tensor), pieces[0]
    is_split = first.global_shape[first.prepend_axis_num :] != tuple(held.tensor.shape)
    group = getattr(held.module, "tp_group", None)
    return bool(
        (
            marks.get("tensor_model_parallel")
            and group is not None
            and group.size() > 1
            and not is_split
        )
        or (is_split and marks.get("partition_stride", 1) > len(pieces))
        or (marks.get("allreduce") is False and not first.prepend_axis_num)
        or "pad_length" in marks
    )


def _boxes(held: Held, positions: list[_Position]) -> Boxes:
    local = held.tensor.detach()
    for box, row in positions:
        yield box, local[row : row + box[0][1] - box[0][0]] if box else local


def _placed(held: Held, entry: Any) -> Held:
    """A gated MLP's entry is a factory, which cuts the local tensor into its gate and its up."""
    pieces = entry.build() if hasattr(entry, "build") else [entry]
    positions: list[_Position] = []
    rows = 0
    for piece in pieces if isinstance(pieces, list) else ():
        skip, sizes = piece.prepend_axis_num, piece.local_shape
        # The leading axes are of layers and experts, whose numbers must already be in the name.
        numbers = iter(map(int, re.findall(r"\d+", re.sub(r"fc\d", "", held.name))))
        if (
            piece.key != pieces[0].key
            or piece.flattened_range is not None
            or sizes[1:] != held.tensor.shape[1:]
            or not all(offset in numbers for offset in piece.global_offset[:skip])
        ):
            break
        starts = piece.global_offset[skip:]
        positions.append(([(s, s + n) for s, n in zip(starts, sizes, strict=True)], rows))
        rows += sizes[0] if sizes else 1
    if not positions or rows != (*held.tensor.shape, 1)[0] or _is_misdescribed(held, pieces):
        raise InputError(
            f"{held.name}: Megatron shards it in a way that sameseed does not follow; "
            "use fill_(shape=, slice=)"
        )
    shape = pieces[0].global_shape[pieces[0].prepend_axis_num :]
    earlier = "its optimizer already has a master copy; call init_ before making the optimizer"
    is_whole = getattr(vars(held.tensor).get("main_param"), "shape", None) == held.tensor.shape
    return replace(
        held,
        shape=shape,
        boxes=partial(_boxes, held, positions),
        adapter="Megatron",
        may_repeat=True,
        copies=partial(whole_copy, held.tensor, held.tensor.main_param) if is_whole else tuple,
        unwritable=earlier if hasattr(held.tensor, "main_param") else "",
    )


class Megatron(Adapter):
    name = "Megatron"
    # With allreduce=False, a tensor is one of this rank's experts.
    shard_marks: ClassVar = {"tensor_model_parallel": True, "allreduce": False}
    trainer_marks = frozenset({"main_grad", "main_param"})
    wrappers: ClassVar = {"megatron._BaseDataParallel": "module"}

    def unwrap(self, model: nn.Module, names: Sequence[str]) -> nn.Module:
        """A manifest that was traced inside Float16Module has that wrapper's prefix."""
        inner = model.module if is_a(model, "megatron._BaseDataParallel") else model
        is_wrapped = is_a(inner, "megatron.Float16Module")
        has_prefix = is_wrapped and any(name.startswith("module.") for name in names)
        return inner.module if is_wrapped and not has_prefix else model

    def numbering(self, module: nn.Module, key: str) -> list[str] | None:
        return _numbering(module, key)

    def adapt(self, modules: Modules, held: list[Held]) -> list[Held]:
        entries: dict[int, Any] = {}
        for module in _describers(modules):
            if not dist.is_initialized():
                return [
                    each if each.adapter else replace(each, adapter=self.name, may_repeat=True)
                    for each in held
                ]
            # The group only decides which replica would be saved.
            state = module.sharded_state_dict(metadata={"dp_cp_group": dist.group.WORLD})
            entries |= {id(entry.data): entry for entry in state.values()}
        if not entries:
            return held
        # Unsharded, a model with tied embeddings has no output weight.
        aliases = {
            f"{prefix}output_layer.weight": f"{prefix}embedding.word_embeddings.weight"
            for prefix, module in modules
            if is_a(module, "megatron.LanguageModule")
            and module.share_embeddings_and_output_weights
        }
        held = [replace(each, name=aliases.get(each.name, each.name)) for each in held]
        return [
            _placed(each, entries[id(each.tensor)])
            if id(each.tensor) in entries and not each.adapter and not hasattr(each.tensor, "ds_id")
            else each
            for each in held
        ]

    def splits_no_tensors(self) -> bool:
        state = sys.modules.get("megatron.core.parallel_state")
        return (
            state is not None
            and state.model_parallel_is_initialized()
            and state.get_tensor_model_parallel_world_size() == 1
            and state.get_expert_tensor_parallel_world_size() == 1
        )

    def while_tracing(self) -> contextlib.AbstractContextManager[object]:
        """The embedding then has no values to send to the last stage."""
        if "megatron.core" not in sys.modules:
            return contextlib.nullcontext()
        module = importlib.import_module(
            "megatron.core.models.common.language_module.language_module"
        )
        return mock.patch.object(module.LanguageModule, "_is_in_embd_group", lambda _: False)

    def is_spread(self, modules: Modules, held: list[Held]) -> bool:
        configs = [
            getattr(module, "config", None) for _, module in modules if is_a(module, "megatron")
        ]
        return any(
            (getattr(c, f"{s}_parallel_size", 1) or 1) > 1 for c in configs for s in _SIZES
        ) or any(
            each.adapter == "Megatron" and getattr(each.module, each.key).shape != tuple(each.shape)
            for each in held
        )

    def is_stand_in(self, held: Held) -> bool:
        """A later stage's copy of the embedding, which the first stage gives its values to."""
        return bool(vars(held.tensor).get("shared") and vars(held.tensor).get("shared_embedding"))

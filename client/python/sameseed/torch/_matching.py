"""A model's tensors, matched to a manifest's."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import nn

from sameseed import _core
from sameseed._chosen import Chosen
from sameseed.errors import InputError
from sameseed.torch._adapters.held import Held
from sameseed.torch._holdings import held_by
from sameseed.torch._memory import LocalSlice, scales_shard
from sameseed.torch._model import tensors_of


@dataclass(frozen=True)
class Match:
    """A tensor of the model under each of its names, and its plan in the tensor's own dtype."""

    held: Held
    ties: Sequence[Held]  # The same tensor, under any other names.
    plan: _core.Plan
    part: int

    def shards(self) -> list[LocalSlice]:
        if self.part:
            return [scales_shard(self.plan, self.part, self.held.tensor.detach())]
        return [LocalSlice(self.plan.stored(box), view) for box, view in self.held.boxes()]


def distinct(held: Sequence[Held]) -> list[list[Held]]:
    """Each tensor's entries: more than one if it is tied."""
    groups: dict[object, list[Held]] = {}
    for each in held:
        groups.setdefault(each.place, []).append(each)
    return list(groups.values())


def _match(chosen: Chosen, held: Held, group: list[Held]) -> Match:
    plan, part, *_ = chosen.stored[held.name]
    targets = {h.name: chosen.targets[h.name] for h in group if h.name in chosen.targets}
    if len(set(targets.values())) > 1:
        names = " and ".join(targets)
        raise InputError(f"{names} are tied in the model, but not in the manifest; use same_as")
    chosen.require_shape(held.name, held.shape)
    if part:
        scales_shard(plan, part, None if held.adapter else held.tensor)
    ties = [each for each in group if each is not held]
    return Match(held, ties, plan if part else plan.with_dtype(str(held.tensor.dtype)), part)


def matches_in(model: nn.Module, chosen: Chosen) -> list[Match]:
    """One for each distinct tensor that was chosen, but for computed buffers.

    The model may hold only some of the manifest's tensors.
    """
    matches, strangers = [], []
    for group in distinct(held_by(model)):
        if known := [each for each in group if each.name in chosen.stored]:
            matches.append(_match(chosen, known[0], group))
        else:
            strangers += [each.name for each in group]
    chosen.refuse_strangers(strangers)
    return matches


def computed_in(model: nn.Module, chosen: Chosen) -> dict[str, torch.Tensor]:
    buffers = (
        {n: t for n, t in tensors_of(model) if n in chosen.computed} if chosen.computed else {}
    )
    for name, buffer in buffers.items():
        chosen.require_shape(name, buffer.shape)
    return buffers

"""audit: whether weights that PyTorch's own generator drew fit a manifest."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch

from sameseed import _core
from sameseed._chosen import Chosen
from sameseed._generators import place_for
from sameseed._layout import LayoutLike
from sameseed._manifest import ManifestLike
from sameseed._plans import Box, make_plan
from sameseed.errors import InputError, MismatchError
from sameseed.results import Verdict
from sameseed.torch._adapters.held import Held
from sameseed.torch._deferred import subject_of
from sameseed.torch._group import Group, ranks_of
from sameseed.torch._holdings import held_by, reshard
from sameseed.torch._matching import distinct
from sameseed.torch._memory import LocalSlice
from sameseed.torch._model import Weights


def _slabs(held: Held) -> Iterator[tuple[Box, torch.Tensor]]:
    """What this rank holds of a tensor, in pieces that lie side by side in the CPU's memory."""
    try:
        plan = make_plan("zeros", held.shape, 0, held.name, held.tensor.dtype, None, {})
    except InputError:
        raise InputError(f"{held.name}: an audit cannot read {held.tensor.dtype}") from None
    for box, view in held.boxes():
        shard = LocalSlice(plan.stored(box), view)
        shard.check_memory(writing=False)
        # Replicas are cut alike, wherever they lie, so that they can be compared.
        for slab in shard.slabs():
            yield slab.task.box, slab.view.resolve_neg().contiguous().cpu()


def audit(
    model: Weights,
    manifest: ManifestLike | None = None,
    *,
    layout: LayoutLike | None = None,
    only: str | Sequence[str] | None = None,
    group: Group = None,
) -> Verdict:
    """Whether these weights, drawn by any generator, could have come from this manifest.

    Constants must be equal. Draws must fit their distributions, part by part, and must not repeat
    each other. A right model fails less than once in 10,000 audits. Every rank of `group` (by
    default all of them) must call it, and each gets the same verdict.

    Args:
        model: This rank's part of the model, or its state dict.
        manifest: A Manifest, or the path of a manifest or a lock. A deferred model needs none.
        layout: A Layout or its path, if the model's tensors are not arranged as the manifest's are.
        only: Globs of the manifest's names. No other tensor is looked at.
        group: The ranks that together hold the model.
    """
    ranks = ranks_of(group)
    ours: list[_core.Surveyor] = []

    def look() -> tuple[int, list[tuple[Any, ...]]]:
        root, given, carried = subject_of(model, manifest, None)
        chosen = Chosen(given, 0, layout, only, carried)
        ours.append(surveyor := _core.Surveyor.create(chosen.weights))
        reshard(root)
        holder, surveys = f"rank {ranks.rank}", []
        for names in distinct(held_by(root)):
            known = {chosen.targets.get(h.name): h for h in names[::-1] if h.name in chosen.stored}
            for held in known.values():
                dtype, shape = str(held.tensor.dtype), list(held.shape)
                surveys += [
                    surveyor.look(place, held.name, holder, dtype, shape, box, values.data_ptr())
                    for box, values in _slabs(held)
                ]
            for name in () if known else chosen.strangers(held.name for held in names):
                surveys.append(surveyor.look(place, name, holder, "u8", [0], [(0, 0)], 0))
        return chosen.fingerprint(), surveys

    with place_for(None) as place:
        reports = ranks.gather(look)
        if len({fingerprint for fingerprint, _ in reports}) > 1:
            raise MismatchError("the ranks were given different manifests or layouts")
        return ours[0].judge(place, [each for _, theirs in reports for each in theirs])

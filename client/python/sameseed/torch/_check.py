"""check: every rank hashes what it holds, and the ranks exchange only checksums."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import nn

from sameseed._chosen import Chosen
from sameseed._judging.judge import Holding, Report, judge
from sameseed._layout import LayoutLike
from sameseed._manifest import ManifestLike
from sameseed._server import ServerLike
from sameseed.torch._buffers import (
    buffer_values,
    given_values,
    remembered,
    unlisted_in,
    wrong_buffers,
)
from sameseed.torch._deferred import subject_of
from sameseed.torch._group import Group, ranks_of
from sameseed.torch._holdings import reshard
from sameseed.torch._matching import Match, computed_in, matches_in
from sameseed.torch._memory import LocalSlice, is_copy, shares_of
from sameseed.torch._model import Weights
from sameseed.torch._ties import broken_ties


def _values(shard: LocalSlice, index: tuple[slice, ...]) -> NDArray[np.float64]:
    return shard.view[index].cpu().double().numpy()


def _holdings(matches: Sequence[Match]) -> list[Holding]:
    held = [(match, shard) for match in matches for shard in match.shards()]
    shares = shares_of([shard for _, shard in held])
    return [
        Holding(match.held.name, shard.task, share, partial(_values, shard))
        for (match, shard), share in zip(held, shares, strict=True)
    ]


def _faults(model: nn.Module, matches: Sequence[Match]) -> Iterator[tuple[str, str]]:
    for each, first in broken_ties(model, matches):
        yield each.held.name, f"not tied to {first.held.name}"
    unseen = [m.held.name for m in matches if m.held.unwritable and not any(m.held.copies())]
    if unseen:
        warnings.warn(
            f"the optimizer's master copies, as of {unseen[0]}, cannot be checked; they are right "
            "if init_ came before it was made",
            stacklevel=1,
        )
    for match in matches:
        if not all(is_copy(memory, copy) for memory, copy in match.held.copies()):
            yield match.held.name, "its optimizer would restore other values"


def _report(model: nn.Module, chosen: Chosen, buffers: Mapping[str, Any]) -> Report:
    reshard(model)
    matches, computed = matches_in(model, chosen), computed_in(model, chosen)
    holdings = _holdings(matches)
    unlisted = unlisted_in(model, chosen, buffers)
    own = unlisted | computed
    given = {name: value for name, value in remembered(model).items() if name in own} | {**buffers}
    wrong = wrong_buffers(own, buffer_values(model, own, given, chosen, unlisted.keys()), chosen)
    faults = [*((name, "wrong values") for name in wrong), *_faults(model, matches)]
    return Report(chosen, holdings, list(computed), faults)


def check(
    model: Weights,
    manifest: ManifestLike | None = None,
    *,
    seed: int | None = None,
    server: ServerLike | None = None,
    group: Group = None,
    layout: LayoutLike | None = None,
    only: str | Sequence[str] | None = None,
    buffers: Mapping[str, Any] | None = None,
    trust_lock: bool = False,
) -> str:
    """Checks the memory of a whole model, across ranks, and returns its digest.

    Every rank of `group` (by default all of them) must call it. The digest is the one that
    `sameseed hash` prints for the model's dtypes, with the same `only` and with no layout.

    Args:
        model: This rank's part of the model, or its state dict.
        manifest: A Manifest, or the path of a manifest or a lock. A deferred model needs none.
            With a lock or a `server`, little is regenerated here unless there is a mismatch.
        seed: Replaces the manifest's default.
        server: Where the expected checksums come from, if not this process.
        group: The ranks that together hold the model.
        layout: A Layout or its path, if the model's tensors are not arranged as the manifest's are.
        only: Globs of the manifest's names. No other tensor is looked at.
        buffers: Values to compare computed or non-persistent buffers with.
        trust_lock: Do not hash whole tensors to prove a lock that has no seal.

    Raises:
        MismatchError: On every rank, naming tensors and ranks: for wrong values, shards that do
            not tile a tensor, replicas or master copies that differ, a broken tie, or a tensor that
            no rank holds.
    """

    def look() -> Report:
        root, given, carried = subject_of(model, manifest, seed)
        return _report(
            root, Chosen(given, seed, layout, only, carried, trust_lock), given_values(buffers)
        )

    return judge(look, ranks_of(group), server)

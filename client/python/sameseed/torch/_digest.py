"""digest: one value for any weights, on any mesh and in any layout."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from torch import nn

from sameseed import _core
from sameseed._choice import globs_of
from sameseed._chosen import Chosen
from sameseed._core import IndexMap
from sameseed._judging.probes import Probe, cut, probes_of
from sameseed._judging.ranks import Ranks
from sameseed._judging.summary import Sum, summarize
from sameseed._judging.tally import Term
from sameseed._layout import LayoutLike
from sameseed._manifest import ManifestLike
from sameseed._plans import make_plan
from sameseed._tracing.patches import row_major
from sameseed.errors import InputError, MismatchError
from sameseed.torch._group import Group, ranks_of
from sameseed.torch._hidden import refuse_hidden
from sameseed.torch._holdings import held_by, reshard
from sameseed.torch._matching import Match, distinct, matches_in
from sameseed.torch._memory import LocalSlice, shares_of, strided_share
from sameseed.torch._model import Weights, module_to_read
from sameseed.torch._ties import broken_ties


def _root(model: Weights, names: Sequence[str] = ()) -> nn.Module:
    root = module_to_read(model, names)
    reshard(root)
    return root


def _hashed(matches: Iterable[Match]) -> list[tuple[str, Term]]:
    """Each shard's name, and its term with no row yet."""
    held = [(match.held.name, shard) for match in matches for shard in match.shards()]
    shares = shares_of([shard for _, shard in held])
    return [
        (name, Term(-1, shard.task.dtype, shard.task.box, share))
        for (name, shard), share in zip(held, shares, strict=True)
    ]


def _in_rows(rows: Sequence[Sum], hashed: list[tuple[str, Term]]) -> list[Term]:
    indices = {row.name: index for index, row in enumerate(rows)}
    return [term._replace(row=indices[name]) for name, term in hashed]


def _rows(chosen: Chosen) -> list[Sum]:
    rows = []
    for name, stored in sorted(chosen.stored.items()):
        source = stored.task(stored.plan.dtype).name
        # Values in a wider dtype than the manifest's have no scales.
        target = None if stored.part else source
        values = stored.plan.name, stored._replace(part=0).task(stored.plan.dtype).dtype
        rows.append(Sum(name, stored.shape, target, source, stored.shape, beside=values))
    return rows


def _alone(model: Weights, only: str | Sequence[str] | None, ranks: Ranks) -> str:
    hashed: list[tuple[str, Term]] = []

    def look() -> list[tuple[list[str], list[int]]]:
        matches, listing = [], []
        groups = distinct(held_by(root := _root(model)))
        refuse_hidden(root, only)
        every = [each.name for group in groups for each in group]
        wanted = set(every if only is None else _core.matching(globs_of(only), every))
        for held, *ties in filter(None, ([h for h in g if h.name in wanted] for g in groups)):
            if isinstance(model, Mapping) and list(held.shape) == [0]:
                raise InputError(
                    f"{held.name}: is empty, as ZeRO-3 leaves its tensors in a state dict; pass "
                    "the model, or a manifest"
                )
            try:
                plan = make_plan("zeros", held.shape, 0, held.name, held.tensor.dtype, None, {})
            except InputError:
                raise InputError(
                    f"{held.name}: a digest has no place for {held.tensor.dtype}; give a manifest "
                    "that calls it computed, or leave it out with only="
                ) from None
            matches.append(Match(held, ties, plan, 0))
            listing.append(([each.name for each in (held, *ties)], plan.shape))
        hashed.extend(_hashed(matches))
        return listing

    listings = [entry for listing in ranks.gather_distinct(look) for entry in listing]
    names: dict[str, tuple[str, Sequence[int]]] = {}
    for tied, shape in sorted(listings, key=lambda entry: -len(entry[0])):
        for name in tied:
            if names.setdefault(name, (tied[0], shape))[1] != shape:
                raise MismatchError(f"{name}: the ranks disagree on its shape")
    if not names:
        raise InputError(f"only: no tensor matches {only!r}" if only else "model: has no tensors")
    rows = [Sum(name, shape, first, first, shape) for name, (first, shape) in names.items()]
    return summarize(ranks, rows, _in_rows(rows, hashed))


def _share(probe: Probe, shard: LocalSlice) -> int:
    view, box = shard.view, shard.task.box
    if not view.numel():
        return 0
    shard.check_memory(writing=False)
    steps = row_major(shard.task.shape)
    start = sum(begin * step for (begin, _), step in zip(box, steps, strict=True))
    view = view.contiguous() if 0 in view.stride() else view
    memory = IndexMap(start, 0, list(zip(view.shape, steps, view.stride(), strict=True)))
    whole = make_plan("zeros", probe.source.shape, 0, "", view.dtype, None, {})
    (task,) = whole.tasks(whole.box(""))
    share = 0
    for where in probe.maps:
        for piece in cut(where, memory, probe.holder)[0]:
            share ^= strided_share(task, piece, view)
    return share


def _arranged(chosen: Chosen, matches: Sequence[Match]) -> tuple[list[Sum], list[Term]]:
    names = defaultdict(list)
    shards: dict[str, list[LocalSlice]] = defaultdict(list)
    for name, plan in sorted(chosen.plans.items()):
        names[plan.name].append(name)
    for match in matches:
        if match.plan.scaled:
            raise InputError(f"{match.held.name}: a scaled tensor cannot be traced to its sources")
        shards[match.held.name] += match.shards()
    plans = {target: chosen.plans[tied[0]] for target, tied in names.items()}
    rows: list[Sum] = []
    terms = []
    for key, probe in enumerate(probes_of(plans.values())):
        for each in filter(None, (probe.repeats, probe)):
            for name in names[each.holder]:
                terms += [
                    Term(len(rows), shard.task.dtype, shard.task.box, _share(each, shard))
                    for shard in shards[name]
                ]
                holder, source = plans[each.holder], each.source
                place = name, holder.shape, holder.name, source.name, source.shape
                rows.append(Sum(*place, key, counts=probe.repeats is None))
    return rows, terms


def digest(
    model: Weights,
    manifest: ManifestLike | None = None,
    layout: LayoutLike | None = None,
    only: str | Sequence[str] | None = None,
    *,
    group: Group = None,
) -> str:
    """The digest of any weights, trained ones too. It is the same however they are sharded.

    Every rank of `group` (by default all of them) must call it. It generates nothing. For weights
    that pass `check`, it is what that returns.

    Args:
        model: This rank's part of the model, or its state dict.
        manifest: Says which tensors are ties or computed buffers. Without it, every tensor counts,
            and those that share their memory count once, under the first name.
        layout: If the tensors are not arranged as the manifest's are. Padding is ignored.
        only: Globs of the names that count.
        group: The ranks that together hold the model.

    Raises:
        MismatchError: On every rank, if replicas, ties or repeats differ, or a shard is missing.
    """
    ranks = ranks_of(group)
    if manifest is None:
        if layout is not None:
            raise InputError("layout: needs the manifest that it arranges")
        return _alone(model, only, ranks)
    ours: list[tuple[list[Sum], list[Term]]] = []

    def look() -> int:
        chosen = Chosen(manifest, 0, layout, only)
        matches = matches_in(root := _root(model, list(chosen.stored)), chosen)
        for each, first in broken_ties(root, matches):
            raise MismatchError(f"{each.held.name}: not tied to {first.held.name}")
        if chosen.is_arranged:
            ours.append(_arranged(chosen, matches))
        else:
            rows = _rows(chosen)
            ours.append((rows, _in_rows(rows, _hashed(matches))))
        return chosen.fingerprint()

    if len(set(ranks.gather(look))) > 1:
        raise MismatchError("the ranks were given different manifests or layouts")
    return summarize(ranks, *ours[0])

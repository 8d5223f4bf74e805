"""trace: a model's own init code as a manifest."""

import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import nn

from sameseed._choice import globs_of
from sameseed._manifest import Manifest, Unsaved
from sameseed._tracing.listing import UNSTEADY, Listing, Override, check_scope
from sameseed.errors import InputError
from sameseed.torch._group import Group, ranks_of
from sameseed.torch._model import Chunks, Model
from sameseed.torch._trace.caches import Caches
from sameseed.torch._trace.run import Init, Request, Run, run
from sameseed.torch._trace.several_ranks import has_several_ranks
from sameseed.torch._trace.unshard import merged


@dataclass(frozen=True)
class Traced:
    """All that a trace found, before it is written as a manifest.

    Attributes:
        unlisted: The random tensors that are in no state dict.
        buffers: The values of the computed buffers, and of the other non-persistent ones.
    """

    title: str
    listing: Listing
    unlisted: Listing = field(default_factory=Listing)
    buffers: Mapping[str, torch.Tensor] = field(default_factory=dict)
    unsaved: Unsaved = field(default_factory=Unsaved)

    def manifest(self, seed: int | None) -> Manifest:
        manifest = self.listing.manifest(self.title, seed)
        manifest.buffers = self.buffers
        drawn = {name: entry for name, entry in self.unlisted.entries.items() if entry}
        both = replace(self.listing, entries=self.listing.entries | drawn)
        source = both.manifest(self.title, seed) if drawn else None
        manifest._unsaved = replace(self.unsaved, drawn=list(drawn), source=source)
        return manifest


def _differing(first: Mapping[str, torch.Tensor], second: Mapping[str, torch.Tensor]) -> list[str]:
    def bits(values: torch.Tensor) -> torch.Tensor:
        return values.resolve_conj().contiguous().flatten().view(torch.uint8)

    return [n for n in first if n not in second or not torch.equal(bits(first[n]), bits(second[n]))]


def _compare(first: Run, second: Run) -> None:
    """Other libraries' generators are not recorded, but show as a difference between two runs."""
    ours, theirs = first.entries, second.entries
    ours.listing.failures = ours.listing.unsteady(theirs.listing) | ours.listing.failures
    for name in _differing(ours.computed, theirs.computed):
        ours.listing.failures[name] = f"part of it is never initialized, or {UNSTEADY}"
    for name in (
        *ours.unlisted.unsteady(theirs.unlisted),
        *_differing(first.buffers, second.buffers),
    ):
        first.buffers.pop(name, None)
        ours.unlisted.entries[name], ours.unlisted.failures[name] = {}, UNSTEADY


def _compare_attributes(first: Run, second: Run) -> None:
    ours, theirs = (
        {n: t for n, _, t in each.attributes if each.storages.is_real(t) and not t.is_meta}
        for each in (first, second)
    )
    keys = {name: key for name, key, _ in first.attributes}
    for name in _differing(ours, theirs) if first.use.drew else ():
        first.strays[name], first.entries.unlisted.failures[name] = keys[name], UNSTEADY


def _runs(request: Request, is_retry: bool = False) -> Run:
    """The init code runs again only if that could show something."""
    modules = len(sys.modules)
    first = run(request)
    # A module that is being imported may draw numbers for its own ends.
    is_disturbed = first.use.drew and len(sys.modules) > modules
    may_be_seeded = first.seeds.private and has_several_ranks()
    try:
        if first.is_in_doubt or may_be_seeded:
            has_arrays = first.has_inputs or "literal(" in repr(first.entries.listing)
            cached = Caches() if has_arrays and not is_retry else None
            second = run(request, again=True)
            is_disturbed |= cached is not None and cached.empty_those_used()
            if first.is_in_doubt:
                _compare(first, second)
                _compare_attributes(first, second)
            # A generator that build does not seed itself has moved on.
            first.origins = dict(first.origins.items() & second.origins.items())
    finally:
        first.seeds.rewind()
    return _runs(request, is_retry=True) if is_disturbed and not is_retry else first


def traced(request: Request, scope: str | None, group: Group) -> tuple[Traced, Run]:
    """With the run that it comes from, whose model has no values."""
    if isinstance(request.build, nn.Module) or not callable(request.build):
        raise InputError(
            "build: must be a function that builds the model, such as lambda: Model(config)"
        )
    if not (request.init is None or request.init is False or callable(request.init)):
        raise InputError(
            "init: must be a function that takes the model, such as Model.init_weights, or else "
            f"False; it is {request.init!r}"
        )
    check_scope(scope)
    done = _runs(request)
    listing, unlisted = done.entries.listing, done.entries.unlisted
    if done.is_spread:
        listing = merged(ranks_of(group).gather_distinct(lambda: done.entries.listing))
    listing.require_complete(request.overrides)
    if done.strays:
        attributes = list(dict.fromkeys(done.strays.values()))
        warnings.warn(
            f"{attributes} hold random values, but are neither parameters nor buffers, so no "
            "state dict, digest or lock has them; register them as buffers",
            stacklevel=3,
        )
    if done.derived:
        more = f" and {len(done.derived) - 3} more" if done.derived[3:] else ""
        warnings.warn(
            f"{', '.join(done.derived[:3])}{more}: made from tensors that only= does not choose, "
            "and so left as the model's own code made them",
            stacklevel=3,
        )
    unknown = {name: why for name, why in unlisted.failures.items() if name not in done.strays}
    model = done.model[0] if isinstance(done.model, Chunks) else done.model
    found = Traced(
        type(model).__name__,
        listing.scoped(scope),
        unlisted.scoped(scope),
        done.buffers | done.entries.computed,
        Unsaved(unknown=unknown, origins=done.origins, only=request.only, derived=done.derived),
    )
    return found, done


def trace(
    build: Callable[[], Model],
    *,
    init: Init = None,
    seed: int | None = None,
    scope: str | None = None,
    only: str | Sequence[str] | None = None,
    overrides: Mapping[str, Override] | None = None,
    group: Group = None,
) -> Manifest:
    """Records a model's own init code as a manifest, without giving its weights any memory.

    Args:
        build: Makes the model, such as `lambda: GPT2LMHeadModel(config)`. It may be called more
            than once.
        init: The model's second init step, such as `Model.init_weights`, which is called with
            what `build` returned. False says that there is none. By default, a model is refused
            if it has an init method that never ran.
        seed: A default seed for the manifest.
        scope: Any name. Models with different scopes are independent under one seed.
        only: Globs of the names to describe. `init_` and `check` then leave the other tensors
            alone, and also whatever the init code makes from those.
        overrides: Initializers to use instead, by name or glob: text, or a dictionary of a
            manifest's `init` or `norm`, `then`, `parts`, `zero_rows` and `normalize`.
        group: The ranks that each build a part of the model, if not all of them. Each of
            them must then call this, and gets the whole model's manifest.

    Raises:
        TraceError: For init code that a manifest cannot express. Tracing never guesses.
    """
    request = Request(build, init, overrides or {}, None if only is None else globs_of(only))
    return traced(request, scope, group)[0].manifest(seed)

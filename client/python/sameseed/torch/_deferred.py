"""The manifest that a deferred module carries, and finding such modules in what holds them."""

import uuid
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from torch import nn

from sameseed._manifest import Manifest, ManifestLike, Unsaved
from sameseed._tracing.listing import Listing
from sameseed.errors import InputError
from sameseed.torch._adapters.dtensor import local_of, place_of
from sameseed.torch._model import (
    OUTSIDE,
    StateDict,
    Weights,
    Within,
    module_to_read,
    modules_of,
    own_tensors,
    tensors_of,
)
from sameseed.torch._trace.trace import Traced

_MARK = "_sameseed_deferred"


@dataclass(frozen=True)
class Deferred:
    """What one call of `defer` found. `call` is equal in copies of it, pickled ones too."""

    traced: Traced
    seed: int | None
    manifest: Manifest
    call: uuid.UUID = field(default_factory=uuid.uuid4)

    def __deepcopy__(self, _: object) -> Self:
        return self

    def mark(self, model: nn.Module) -> None:
        """Wrappers are marked along with what they wrap, since either may be passed later."""
        for prefix, module in modules_of(model):
            if not prefix:
                vars(module)[_MARK] = self


def _found_in(model: nn.Module) -> list[tuple[str, Deferred]]:
    """Outermost first. A module that is held twice goes by its first prefix."""
    found: dict[tuple[str, uuid.UUID], Deferred] = {}
    seen: set[int] = set()
    for prefix, module in modules_of(model):
        if (deferred := vars(module).get(_MARK)) and id(module) not in seen:
            found[prefix, deferred.call] = deferred
            seen.add(id(module))
    return [(prefix, deferred) for (prefix, _), deferred in found.items()]


def _refuse_equal_streams(found: list[tuple[str, Deferred]], seed: int | None) -> None:
    users: dict[tuple[int | None, str], tuple[str, uuid.UUID]] = {}
    for prefix, deferred in found:
        for name, entry in deferred.traced.listing.entries.items():
            if "stream_name" not in entry:
                continue
            stream = deferred.seed if seed is None else seed, entry["stream_name"]
            other, call = users.setdefault(stream, (prefix + name, deferred.call))
            if call != deferred.call and other != prefix + name:
                raise InputError(
                    f"{other} and {prefix}{name} come from separate calls of defer, but would get "
                    f"the same random numbers. Give each call a scope, as in defer(build, "
                    f"scope={prefix.removesuffix('.')!r}); for equal weights, use copy.deepcopy"
                )


def _joined(title: str, found: list[tuple[str, Deferred]], seed: int | None) -> Manifest:
    """With the parent's names, and each module's own values."""
    _refuse_equal_streams(found, seed)
    seeds = {deferred.seed if seed is None else seed for _, deferred in found}
    prefixes = {prefix for prefix, _ in found}

    def union(part: Callable[[Deferred, str], Mapping[str, Any]]) -> dict[str, Any]:
        """A module that was put into a deferred one replaces whatever was there."""
        every: dict[str, Any] = {}
        for prefix, deferred in found:
            inner = tuple(p for p in prefixes if p != prefix and p.startswith(prefix))
            every |= {n: v for n, v in part(deferred, prefix).items() if not n.startswith(inner)}
        return every

    def prefixed(part: Callable[[Traced], Mapping[str, Any]]) -> dict[str, Any]:
        return union(lambda d, prefix: {prefix + n: v for n, v in part(d.traced).items()})

    def listing(part: Callable[[Traced], Listing]) -> Listing:
        def entries(deferred: Deferred, prefix: str) -> dict[str, Any]:
            own = {"seed": deferred.seed} if len(seeds) > 1 and deferred.seed is not None else {}
            renamed = part(deferred.traced).renamed(prefix).entries
            return {n: e | own if "stream_name" in e else e for n, e in renamed.items()}

        return Listing(union(entries), prefixed(lambda traced: part(traced).dtypes))

    traced = Traced(
        title,
        listing(lambda each: each.listing),
        listing(lambda each: each.unlisted),
        prefixed(lambda each: each.buffers),
        Unsaved(
            unknown=prefixed(lambda each: each.unsaved.unknown),
            origins=prefixed(lambda each: each.unsaved.origins),
        ),
    )
    return traced.manifest(None if None in seeds else min(filter(None, seeds), default=0))


def _outside(root: nn.Module) -> Iterator[tuple[str, Any]]:
    for prefix, module in modules_of(root):
        for persistent in (True, False) if prefix.startswith(OUTSIDE) else ():
            for key, tensor in own_tensors(module, persistent):
                yield prefix.removeprefix(OUTSIDE) + key, tensor


def _refuse_undeferred(root: nn.Module) -> None:
    on_meta = {name: place_of(t) for name, t in _outside(root) if local_of(t).is_meta and t.numel()}
    ours = {place_of(t) for kept in (True, False) for _, t in tensors_of(root, kept) if on_meta}
    if names := [name for name, place in on_meta.items() if place not in ours]:
        more = f" (and {len(names) - 1} more)" if names[1:] else ""
        raise InputError(
            f"{names[0]}{more}: is on the meta device, but in no module that defer made, so "
            "nothing initializes it; build it with defer too, or defer the whole parent"
        )


class Subject(NamedTuple):
    """What a call is about.

    Attributes:
        root: The model, or those of its modules that the manifest is of.
        own: The manifest that the model carries, if it is of the same modules.
    """

    root: nn.Module
    manifest: Manifest
    own: Manifest | None = None


def _carried(model: Weights, seed: int | None) -> Subject | None:
    parent = module_to_read(model, ["module."])  # A wrapper may be the module that was deferred.
    if not (found := _found_in(parent)):
        return None
    if len(found) == 1:
        prefixes, own = {found[0][0]: ""}, found[0][1].manifest
    elif len({prefix for prefix, _ in found}) == 1:  # Stages of one pipeline.
        stages = [("", deferred) for _, deferred in found]
        prefixes, own = {found[0][0]: ""}, _joined(found[0][1].traced.title, stages, seed)
    else:
        prefixes = {prefix: prefix for prefix, _ in found}
        own = _joined(type(parent).__name__, found, seed)
    return Subject(Within(parent, prefixes), own, own)


def _with_own_manifest(model: Weights, seed: int | None) -> Subject:
    if carried := _carried(model, seed):
        return carried
    if isinstance(module_to_read(model), StateDict):
        raise InputError("manifest: a state dict carries none; pass manifest_of(model)")
    raise InputError(
        "manifest: no module of this model was made by sameseed.torch.defer; build the model with "
        "defer and pass all of it, or pass a manifest, such as sameseed.torch.trace(build)"
    )


def subject_of(model: Weights, manifest: ManifestLike | None, seed: int | None) -> Subject:
    """A manifest that is given may be of the deferred modules, or of all that holds them."""
    if manifest is None:
        subject = _with_own_manifest(model, seed)
    else:
        given = Manifest._given(manifest)
        names = set(given.names())
        subject = Subject(module_to_read(model, list(names)), given)
        if carried := _carried(model, seed):
            known = [sum(n in names for n, _ in tensors_of(s.root)) for s in (carried, subject)]
            subject = carried._replace(manifest=given) if known[0] >= known[1] else subject
    _refuse_undeferred(subject.root)
    return subject


def manifest_of(model: nn.Module) -> Manifest:
    """The manifest of a model that `defer` made, to save or to lock.

    Given a parent with one deferred module inside, it is that module's own manifest. With several,
    it has all of them, under the parent's names.
    """
    return _with_own_manifest(model, None).manifest

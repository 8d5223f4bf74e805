"""What a caller asks about: a manifest's tensors, chosen and arranged."""

import difflib
from collections.abc import Iterable, Sequence

from sameseed import _core
from sameseed._choice import Choice, globs_of
from sameseed._layout import LayoutLike
from sameseed._manifest import Manifest, ManifestLike, Unsaved, open_weights
from sameseed.errors import InputError


class Chosen:
    """Its names are the layout's, if there is one, and otherwise the manifest's.

    Attributes:
        stored: The table's rows. A tie whose target is not chosen stands in for that target.
        plans: Those of the rows that are values, and not scales.
        targets: For every name, chosen or not, the one that it is tied to, or else itself.
        computed: The shapes of the computed buffers.
        traced: The buffers' values that tracing worked out.
        unsaved: What else it found. Both are those of `own`, the manifest that the model carries,
            unless the manifest that was given is a trace's result too.
    """

    def __init__(
        self,
        manifest: ManifestLike,
        seed: int | None,
        layout: LayoutLike | None,
        only: str | Sequence[str] | None,
        own: Manifest | None = None,
        trust_lock: bool = False,
    ) -> None:
        self.manifest = Manifest._given(manifest)
        self._trace = own if own is not None and not self.manifest._unsaved else self.manifest
        self.is_models_own = self._trace is own
        self.is_traced = self._trace._unsaved is not None
        self.unsaved = self._trace._unsaved or Unsaved()
        only = self._without_derived(only)
        self.choice: Choice = {"seed": seed, "only": only, "trust_lock": trust_lock}
        self.is_arranged, self.is_partial = layout is not None, only is not None
        self.weights = open_weights(self.manifest, {**self.choice, "layout": layout})
        self.stored, self.targets = self.weights.rows(), self.weights.targets()
        self.plans = {name: row.plan for name, row in self.stored.items() if not row.part}
        computed = self.weights.computed()
        self.computed = {name: buffer.shape for name, buffer in computed.items()}
        values = {**self._trace.buffers, **self.manifest.buffers}
        renamed = {name: buffer.manifest_name for name, buffer in computed.items()}
        self.traced = values | {new: values[old] for new, old in renamed.items() if old in values}

    def _without_derived(self, only: str | Sequence[str] | None) -> str | Sequence[str] | None:
        """A glob that the trace was given may match nothing but names that it then left out."""
        if only is None or not self.unsaved.derived:
            return only
        names, derived = self.manifest.names(), self.unsaved.derived
        globs = [
            glob
            for glob in globs_of(only)
            if _core.matching([glob], names) or not _core.matching([glob], derived)
        ]
        return globs or (only if names else None)

    @property
    def is_whole_model(self) -> bool:
        """Whether neither the call nor the trace was limited to some tensors."""
        return not self.is_partial and self.unsaved.only is None

    def drawn(self) -> dict[str, _core.Plan]:
        """The plans of the random tensors that are in no state dict."""
        if (source := self.unsaved.source) is None:
            return {}
        seed = self.choice["seed"]
        if seed is None and self._trace is not self.manifest:  # It is a lock's, or a file's.
            seed = next((plan.seed for plan in self.plans.values()), None)
        rows = open_weights(source, {"seed": seed}).rows()
        return {name: rows[name].plan for name in self.unsaved.drawn}

    def origins(self) -> dict[str, int]:
        """Those of the trace, for the tensors that were chosen."""
        origins = self.unsaved.origins
        names = (
            _core.matching(globs_of(self.choice["only"]), list(origins))
            if self.is_partial
            else origins
        )
        return {name: origins[name] for name in names}

    def fingerprint(self) -> int:
        """Equal on ranks that were asked the same thing."""
        plans = {name: plan.fingerprint() for name, plan in self.plans.items()}
        everything = sorted(plans.items()), sorted(self.stored), sorted(self.computed.items())
        return _core.crc64(repr(everything).encode())

    def strangers(self, names: Iterable[str]) -> list[str]:
        """Of a model's names that have no entry, those that should have one."""
        names = [name for name in names if name not in self.computed]
        if self.unsaved.only is not None:
            left = set(self.unsaved.derived)
            names = [name for name in _core.matching(self.unsaved.only, names) if name not in left]
        if self.is_partial:
            names = [] if self.is_arranged else _core.matching(globs_of(self.choice["only"]), names)
        return names

    def refuse_strangers(self, names: Iterable[str]) -> None:
        """For names of a model that have no entry. Those that were not chosen are no matter."""
        if names := self.strangers(names):
            near = difflib.get_close_matches(names[0], self.stored, 1)
            more = f" (and {len(names) - 1} more)" if names[1:] else ""
            advice = f"; its nearest name is {near[0]!r}" if near else ""
            raise InputError(f"the {self.owner} has no {names[0]!r}{more}{advice}")

    @property
    def owner(self) -> str:
        """What to call the source of the names, in an error."""
        return "layout" if self.is_arranged else "manifest"

    def require_shape(self, name: str, shape: Sequence[int]) -> None:
        right = self.computed[name] if name in self.computed else self.stored[name].shape
        if list(shape) != right:
            raise InputError(
                f"{name} has shape {list(shape)} in the model, but {right} in the {self.owner}"
            )

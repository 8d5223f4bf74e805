"""What init_ and check were asked about: a manifest's tensors, chosen and arranged."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import nn

from sameseed import _core
from sameseed._choice import Choice, globs_of
from sameseed._layout import LayoutLike
from sameseed._manifest import Manifest, ManifestLike, entries_of, open_weights
from sameseed.errors import InputError
from sameseed.torch._model import Match, match_model, tensors_of


class Chosen:
    """Its names are the layout's, if there is one, and otherwise the manifest's.

    Attributes:
        entries: A tie whose target is not chosen stands in for it.
        computed: The shapes of the computed buffers.
        traced: The buffers' values that tracing worked out.
    """

    def __init__(
        self,
        manifest: ManifestLike,
        seed: int | None,
        layout: LayoutLike | None,
        only: str | Sequence[str] | None,
    ) -> None:
        self.manifest = Manifest._given(manifest)
        self.choice: Choice = {"seed": seed, "only": only}
        self.is_arranged, self.is_partial = layout is not None, only is not None
        self.weights = open_weights(self.manifest, {**self.choice, "layout": layout})
        self.entries = entries_of(self.weights)
        computed = self.weights.computed()
        if self.is_partial:
            names, every = set(self.weights.chosen()), self.entries
            plans = {every[t.plan.name].plan.name: t.plan for t in self.weights.tasks()}
            self.entries = {
                name: replace(entry, plan=plans[entry.plan.name])
                for name, entry in every.items()
                if name in names
            }
            computed = [buffer for buffer in computed if buffer[0] in names]
        self.computed = {name: shape for name, shape, _, _ in computed}
        values = self.manifest.buffers
        self.traced = {**values, **{new: values[old] for new, *_, old in computed if old in values}}

    def matches(self, model: nn.Module) -> list[Match]:
        """For the model's chosen tensors, but for its computed buffers."""
        names = [name for name, _ in tensors_of(model)]
        if self.is_partial:
            globs = globs_of(self.choice["only"])
            names = [] if self.is_arranged else _core.matching(globs, names)
        return match_model(model, self.entries, set(names) - self.computed.keys())

    def computed_in(self, model: nn.Module) -> dict[str, torch.Tensor]:
        buffers = {name: tensor for name, tensor in tensors_of(model) if name in self.computed}
        for name, buffer in buffers.items():
            if list(buffer.shape) != self.computed[name]:
                raise InputError(
                    f"{name} has shape {list(buffer.shape)} in the model, but "
                    f"{self.computed[name]} in the manifest"
                )
        return buffers

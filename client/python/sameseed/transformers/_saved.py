"""Tracing a config's model, and the layout in which Transformers would save it."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from sameseed._chosen import Chosen
from sameseed._layout import Layout
from sameseed._manifest import Manifest
from sameseed._tracing.listing import Override
from sameseed.transformers._config import quantization_of


def traced(
    build: Callable[[], Any], seed: int | None, overrides: Mapping[str, Override] | None
) -> tuple[Manifest, Any]:
    """The manifest, and the traced model, whose weights have no memory."""
    from sameseed.torch import trace

    built: list[Any] = []

    def build_and_keep() -> Any:
        built[:] = [build()]
        return built[0]

    return trace(build_and_keep, seed=seed, overrides=overrides), built[0]


def _as_saved(model: Any, chosen: Chosen, state: dict[str, Any]) -> Mapping[str, Any]:
    """The names and arrangement of save_pretrained. A layout must place every weight, though."""
    import transformers

    patterns = transformers.modeling_utils._get_tied_weight_keys(model)
    ties: dict[str, list[str]] = {}
    for name, target in sorted(chosen.targets.items()):
        ties.setdefault(target, []).append(name)
    for names in ties.values():
        copies = [name for name in names if any(re.search(each, name) for each in patterns)]
        for name in copies[: len(names) - 1]:
            del state[name]
    for name in chosen.computed.keys() & (model._keys_to_ignore_on_save or ()):
        del state[name]
    if transformers.__version__.startswith("4."):
        return state
    from transformers.core_model_loading import revert_weight_conversion

    return revert_weight_conversion(model, state)


def saved_layout(model: Any, manifest: Manifest) -> Layout:
    """With any quantization, which it also spells out in the model's config."""
    from sameseed.torch._convert.trace_layout import layout_of, traced_entries
    from sameseed.transformers._quantization import quantize

    chosen = Chosen(manifest, 0, None, None)
    entries = traced_entries(lambda state: _as_saved(model, chosen, state), manifest)
    if settings := quantization_of(model.config):
        entries, model.config.quantization_config = quantize(entries, model, settings)
    return layout_of(entries, manifest)

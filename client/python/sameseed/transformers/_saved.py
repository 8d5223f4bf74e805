"""Tracing a config's model, and the layout in which Transformers would save it."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sameseed._chosen import Chosen
from sameseed._layout import Layout
from sameseed._manifest import Manifest
from sameseed._tracing.listing import Override
from sameseed.errors import InputError
from sameseed.transformers._building import builder

VALUES = ("own", "sensitive")


def traced(
    config: Any, seed: int | None, values: str, overrides: Mapping[str, Override] | None
) -> tuple[Manifest, Any]:
    """The manifest, and the traced model, whose weights have no memory."""
    from sameseed.torch._trace import run, trace
    from sameseed.transformers._sensitive import sensitive

    if values not in VALUES:
        raise InputError(f"values: must be {' or '.join(map(repr, VALUES))}, not {values!r}")
    found, done = trace.traced(
        run.Request(builder(config), None, overrides or {}, None), None, None
    )
    if values == "sensitive":
        found = replace(found, listing=sensitive(found.listing, done.model, done.entries.given))
    return found.manifest(seed), done.model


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


def saved_layout(model: Any, manifest: Manifest, quantization: dict[str, Any]) -> Layout:
    """With any quantization, which it also spells out in the model's config."""
    from sameseed.torch._convert.trace_layout import layout_of, traced_entries
    from sameseed.transformers._quantization import quantize

    chosen = Chosen(manifest, 0, None, None)
    entries = traced_entries(lambda state: _as_saved(model, chosen, state), manifest)
    if quantization:
        entries, model.config.quantization_config = quantize(entries, model, quantization)
    return layout_of(entries, manifest)

"""From what the user asked for to the config that is built."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sameseed._plans import LONG_NAMES, make_plan
from sameseed.errors import InputError
from sameseed.transformers import _tiny
from sameseed.transformers._building import classes_for, quietly
from sameseed.transformers._changes import (
    QUANTIZATIONS,
    change,
    derived_from,
    places_at,
    require_read,
)
from sameseed.transformers._depths import is_depth
from sameseed.transformers._fields import (
    Fields,
    Source,
    at,
    fields_of,
    loaded,
    sections,
    source_of,
    text_place,
)
from sameseed.transformers._special_ids import fitted_ids

# Files in which quantizing tools state their scheme.
_SIDECARS = (
    "hf_quant_config.json",
    "quant_config.json",
    "quantize_config.json",
    "quantization_config.json",
)


@dataclass(frozen=True)
class Request:
    """`original` is the source's config, and `config` is loaded from the final `fields`."""

    source: Source
    original: Any
    changes: Mapping[str, Any]
    fields: Fields
    config: Any

    def quantizations(self) -> dict[str, Any]:
        """By the field or the file that states it."""
        found = {
            ".".join((*place, key)): section[key]
            for place, section in sections(self.fields)
            for key in QUANTIZATIONS
            if section.get(key)
        }
        if self.source.folder and not found and QUANTIZATIONS[0] not in self.changes:
            found = {
                str(f): True for name in _SIDECARS if (f := self.source.folder / name).exists()
            }
        return found

    def quantization(self) -> dict[str, Any]:
        """Empty for a plain model. One that is stated where we do not follow it is refused."""
        text = text_place(self.config)
        found = at(self.fields, (QUANTIZATIONS[0],)) or at(self.fields, (*text, QUANTIZATIONS[0]))
        if others := [place for place, each in self.quantizations().items() if each != found]:
            raise InputError(
                f"{others[0]}: sameseed does not write a quantization that is stated there; for "
                "the plain model, set quantization_config to null"
            )
        if not isinstance(found or {}, Mapping):
            raise InputError(f"quantization_config: must be a mapping, not {found!r}")
        return dict(found or {})


def _dtype_of(fields: Fields, given: Any) -> str | None:
    """Transformers gives a whole model one dtype, whatever its sections say."""

    def parsed(name: object) -> str:
        return LONG_NAMES[make_plan("ones", (), 0, "", name, None, {}).dtype]

    if given is not None:
        return parsed(given)
    stated = {}
    for place, section in sections(fields):
        key = "dtype" if section.get("dtype") else "torch_dtype"
        if section.get(key) and (not place or place[-1].endswith(("config", "coder"))):
            stated[".".join((*place, key))] = parsed(section[key])
    if len({*stated.values()}) > 1:
        claims = " but ".join({v: f"{k} is {v}" for k, v in reversed(stated.items())}.values())
        raise InputError(f"{claims}, and a model has one dtype; choose it with --dtype or dtype=")
    return next(iter(stated.values()), None)


def request_for(
    config: Any,
    changes: Mapping[str, Any] | None = None,
    *,
    tiny: bool = False,
    dtype: Any = None,
    class_name: str | None = None,
    token_ids: Mapping[str, int] | None = None,
    least_vocabulary: int = 0,
    output: Path | None = None,
) -> Request:
    """`token_ids` says that a tokenizer comes with the model, and gives any ids that it has.

    `least_vocabulary` is the size of that tokenizer, which a tiny model makes room for.
    """
    source, changes = source_of(config, output if tiny else None), dict(changes or {})
    fields = copy.deepcopy(source.fields)
    original = config = loaded(fields, source.label)

    def apply(chosen: Mapping[str, Any]) -> Any:
        for path, value in chosen.items():
            change(config, fields, path, value)
        with quietly():
            return loaded(fields, source.label) if chosen else config

    if source.is_type and not tiny:
        fields["architectures"] = classes_for(config)[:1] or None
    if depths := {k: v for k, v in changes.items() if is_depth(k.rpartition(".")[2])}:
        config = apply(depths | {k: v for k, v in changes.items() if isinstance(v, list)})
        _tiny.warn_of_lost_layers(original, config, class_name)
    if tiny:
        fixed = {place for path in depths for place in places_at(config, path)}
        derived = derived_from(changes, fields, config)
        fields = _tiny.tiny(fields, config, class_name, fixed, least_vocabulary, token_ids)
        with quietly():
            config = loaded(fields, source.label)
        for *outer, key in derived:
            at(fields, tuple(outer), {}).pop(key, None)
    config = apply(changes)

    moved = fitted_ids(fields_of(original), fields_of(config), text_place(config), token_ids)
    ids = {".".join((*place, key)): new for place, each in moved for key, new in each.items()}
    dtype = dtype or changes.get("dtype") or changes.get("torch_dtype")
    dtype = _dtype_of(fields, dtype)
    config = apply(ids | ({"dtype": dtype} if dtype else {}))
    for path, value in changes.items():
        require_read(config, path, value)
    if class_name or fields.get("architectures"):
        config.architectures = [class_name] if class_name else fields["architectures"]
    if tiny and changes.keys() - depths.keys():
        try:
            with quietly():
                _tiny.require_model_runs(fields, class_name)
        except Exception as error:  # Each architecture has its own ways to fail.
            raise InputError(f"set: with these changes, the model does not run: {error}") from None
    return Request(source, original, changes, fields, config)

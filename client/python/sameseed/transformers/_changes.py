"""`set`: changing a config's fields, and proving that the model reads them."""

import copy
import json
from collections.abc import Mapping
from typing import Any

from sameseed.errors import InputError
from sameseed.transformers._depths import is_depth, keep_layers
from sameseed.transformers._fields import (
    Fields,
    Place,
    at,
    fields_of,
    loaded,
    plain,
    sections,
)
from sameseed.transformers._spellings import ABSENT, places_of, put, value_of

# Where a config can ask for quantized weights.
QUANTIZATIONS = ("quantization_config", "compression_config", "quantization")


def change(config: Any, fields: Fields, path: str, value: Any) -> None:
    """`config` was loaded from the fields before any change, and so knows every name."""
    *outer, key = path.split(".")
    value = json.loads(json.dumps(value, default=plain))
    if key == QUANTIZATIONS[0] and value is None:
        for _, section in sections(at(fields, tuple(outer)) or {}):
            for name in QUANTIZATIONS:
                section.pop(name, None)
        return
    for name in outer:
        holder, config = config, at(config, (name,))
        known = fields_of(config) if hasattr(config, "to_json_string") else config
        if not isinstance(known, dict):
            raise InputError(f"set: the config has no section {name!r}")
        if name == "text_config" and key in fields and places_of(holder, key)[0] == (name, key):
            fields[key] = value  # An older config states it outside too.
        own = fields.get(name) if isinstance(fields.get(name), dict) else None
        if own is None or name == "rope_parameters":
            put(holder, fields, name, known | (own or {}))
        elif name == "rope_scaling":
            put(holder, fields, name, own)
        fields = fields[name]
    old = value_of(config, key)
    if old is ABSENT and not (isinstance(config, dict) or key in (*fields, QUANTIZATIONS[0])):
        raise InputError(f"set: the config has no field {path!r}")
    if is_depth(key) and type(value) is type(old) is int and 0 <= value < old:
        keep_layers(fields, old, range(value))
    put(config, fields, key, value)


def places_at(config: Any, path: str) -> list[Place]:
    """Where the whole config may state a setting."""
    *outer, key = path.split(".")
    places = [(*outer, *place) for place in places_of(at(config, tuple(outer)), key)]
    outside = places_of(config, key)
    return outside if places[0] in outside else places


def derived_from(changes: Mapping[str, Any], fields: Fields, config: Any) -> list[Place]:
    """The fields that are not stated, and that the loader works out from those that are changed."""
    changed = copy.deepcopy(fields)
    try:
        for path, value in changes.items():
            change(config, changed, path, value)
        before, after = fields_of(config), fields_of(loaded(changed) if changes else config)
    except InputError:  # They may fit only the tiny model.
        return []
    return [
        (*place, key)
        for place, section in sections(after)
        for key, value in section.items()
        if not isinstance(value, dict) and value != at(before, (*place, key))
        if at(changed, (*place, key), ABSENT) is ABSENT
    ]


def _holds(found: Any, wanted: Any) -> bool:
    """A loader may fill in a dictionary."""
    if isinstance(wanted, Mapping):
        found = {str(key): value for key, value in found.items()} if isinstance(found, dict) else {}
        return all(_holds(found[key], wanted[key]) for key in wanted.keys() & found.keys())
    return bool(found == wanted)


def require_read(config: Any, path: str, value: Any) -> None:
    *outer, key = path.split(".")
    found = value_of(at(config, tuple(outer)), key)
    if found is ABSENT or value is None or key.endswith("dtype"):  # None asks for the default.
        return
    found, wanted = json.loads(json.dumps([found, value], default=plain))
    is_renamed = key.endswith(("layer_types", "block_type")) and len(found or ()) == len(wanted)
    if not (is_renamed or _holds(found, wanted)):
        raise InputError(
            f"set: {path} is to be {wanted!r}, but the config's other fields make it {found!r}"
        )

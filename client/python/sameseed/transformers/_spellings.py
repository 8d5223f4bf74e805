"""The several names that one setting has in a config, and keeping them in agreement."""

import inspect
import json
from typing import Any

from sameseed.transformers._fields import Fields, Place, at, fields_of, loaded, merged, sections

_DTYPES = ("dtype", "torch_dtype")
_ROPES = ("rope_parameters", "rope_scaling")
# Older fields, and where Transformers 5 keeps them among the rope_parameters.
_IN_ROPE = {
    "rope_theta": (("rope_theta",), ("full_attention", "rope_theta")),
    "rotary_emb_base": (("rope_theta",),),
    "global_rope_theta": (("full_attention", "rope_theta"),),
    "local_rope_theta": (("sliding_attention", "rope_theta"),),
    "rope_local_base_freq": (("sliding_attention", "rope_theta"),),
    "partial_rotary_factor": (("partial_rotary_factor",),),
    "rotary_pct": (("partial_rotary_factor",),),
}
# They speak of files or of a process that a checkpoint does not come with.
_UNTRUE = (
    "auto_map",
    "custom_pipelines",
    "transformers_weights",
    "_name_or_path",
    "_commit_hash",
    "_attn_implementation_autoset",
)
ABSENT = object()


def _is_mirror(config: Any, key: str) -> bool:
    """Whether a field of the whole model only repeats that of its text_config."""
    declared = hasattr(type(config), key) or key in inspect.signature(type(config)).parameters
    inner = at(config, ("text_config", key), ABSENT)
    is_own = key in ("architectures", *_DTYPES) or declared
    return not is_own and inner is not ABSENT and at(config, (key,), inner) == inner


def _aliases_of(config: Any) -> dict[str, str]:
    """Transformers 4 copies an encoder's depth to a second name, without declaring an alias."""
    aliases = dict(getattr(config, "attribute_map", {}))
    if {"encoder_layers", "num_hidden_layers"} <= getattr(config, "__dict__", {}).keys():
        declared = inspect.signature(type(config).__init__).parameters
        if "num_hidden_layers" not in declared:
            aliases.setdefault("num_hidden_layers", "encoder_layers")
    return aliases


def places_of(config: Any, key: str) -> list[Place]:
    """Where a section may state this setting. The place that the model reads comes first."""
    if key in _DTYPES:
        return [(name,) for name in _DTYPES]
    if not hasattr(config, "attribute_map"):
        return [(key,)]
    aliases = _aliases_of(config)
    own = aliases.get(key, key)
    places: list[Place] = [(own,), *((name,) for name in aliases if aliases[name] == own)]
    ropes = [(name, *inner) for inner in _IN_ROPE.get(key, ()) for name in _ROPES]
    if any(at(config, each, ABSENT) is not ABSENT for each in ropes):
        return ropes + places
    if _is_mirror(config, key) or (key in _IN_ROPE and hasattr(config, "text_config")):
        return [("text_config", *each) for each in places_of(config.text_config, key)] + places
    return places


def value_of(config: Any, key: str) -> Any:
    """As the model reads it, or ABSENT."""
    values = (at(config, place, ABSENT) for place in places_of(config, key))
    return next((value for value in values if value is not ABSENT), ABSENT)


def put(config: Any, section: Fields, key: str, value: Any) -> None:
    """Changes a setting under each name that the section has for it."""
    for *outer, name in places_of(config, key):
        if name in (holder := at(section, tuple(outer)) or {}):
            holder[name] = value
    by_kind = at(section, ("rope_parameters", "full_attention"))
    if key == "rope_scaling" and by_kind:  # Which then speaks of that kind of layer alone.
        kept = {name: by_kind[name] for name in _IN_ROPE if name in by_kind}
        section["rope_parameters"]["full_attention"] = {"rope_type": "default", **kept}
    elif key in _ROPES:  # The other would hide it, but may be all that states the base.
        other = section.pop(_ROPES[key == _ROPES[0]], None) or {}
        section.update({name: other[name] for name in _IN_ROPE if name in other})
    if key == "num_labels" and len(section.get("id2label") or ()) != value:
        section.pop("id2label", None)
        section.pop("label2id", None)
    section[_aliases_of(config).get(key, key)] = value


def _scaling_of(config: Any) -> Any:
    """rope_scaling, as those who know only that field would read it."""
    config = config if hasattr(config, "rope_parameters") else at(config, ("text_config",))
    rope = at(config, ("rope_parameters",))
    if not isinstance(rope, dict):
        return ABSENT
    rope = rope.get("full_attention") or rope
    if "rope_type" not in rope:
        return ABSENT
    # Transformers reads this in place of rope_parameters, so it must lack nothing but the base.
    scaling = {name: value for name, value in rope.items() if name != "rope_theta"}
    return scaling if scaling.keys() - {"rope_type", "type", *_IN_ROPE} else None


def canonical(fields: Fields, config: Any) -> Fields:
    """Every setting, under the one name that the model reads."""
    own = fields_of(config)
    result = merged(fields, own)
    for place, section in sections(result):
        part = at(config, place)
        for key in section.keys() - at(own, place, {}).keys():
            if places_of(part, key)[0] != (key,) or key in _ROPES:
                del section[key]
    return result


def saved(stated: Fields, fields: Fields, config: Any) -> Fields:
    """A checkpoint's config.json.

    Args:
        stated: As the user wrote them, for their names.
        fields: What the model was built from.
        config: The model's own, with whatever building it changed.
    """
    before, after = fields_of(loaded(fields)), fields_of(config)
    result = merged(json.loads(config.to_json_string()), fields)
    for place, section in sections(result):
        part, now = at(config, place), at(after, place, {})
        given = at(stated, place) or {}
        for key in section.keys() & now.keys():
            is_section = isinstance(now[key], dict) and "model_type" in now[key]
            if not is_section and (key in _ROPES or now[key] != at(before, (*place, key))):
                section[key] = now[key]
        # Other engines read the older names alone, and take a default where those are absent.
        older = _IN_ROPE.keys() & (now.get("rope_parameters") or {}).keys()
        counts = [name for name in getattr(part, "attribute_map", ()) if name == "num_experts"]
        for key in {*given, *section, *older, *counts}:
            is_alias = places_of(part, key)[0] != (key,)
            if is_alias and key not in _DTYPES and (value := value_of(part, key)) is not ABSENT:
                section[key] = value
        scaling = _scaling_of(part) if "rope_scaling" in given or older else ABSENT
        if scaling is not ABSENT and (scaling or "rope_scaling" in given):
            theirs = given.get("rope_scaling")
            is_same = theirs == at(fields, (*place, "rope_scaling"))
            section["rope_scaling"] = theirs if theirs and is_same else scaling
        for key in {*given, *section} & {*_DTYPES}:
            section[key] = after.get("dtype") or after.get("torch_dtype")
        for key in _UNTRUE:
            section.pop(key, None)
    return result

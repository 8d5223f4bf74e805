"""A config as the fields of its JSON file. Transformers is imported only when it is needed."""

import contextlib
import copy
import json
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeAlias

from sameseed._safe_open import LOCK
from sameseed.errors import InputError
from sameseed.transformers._defaults import COMPLETIONS

Fields: TypeAlias = dict[str, Any]
Place: TypeAlias = tuple[str, ...]

# Dictionaries that are the value of one field, and not a part of the model.
_VALUES = re.compile(r"id2label|label2id|.*rope_.*|.*quantization.*|per_layer_config|task_spec.*")


@dataclass(frozen=True)
class Source:
    """What the user named. `folder` is a model's folder, whose other files belong to the config."""

    label: str
    fields: Fields
    folder: Path | None = None
    is_type: bool = False


def json_in(file: Path) -> Fields:
    try:
        fields = json.loads(file.read_bytes())
    except ValueError as error:
        raise InputError(f"{file}: is not a Transformers config: {error}") from None
    return fields if isinstance(fields, dict) else {}


def fields_of(config: Any) -> Fields:
    """Every field of a config object, defaults included."""
    return dict(json.loads(config.to_json_string(use_diff=False)))


def _type_named(name: str) -> Source:
    import transformers

    types = {
        each.lower().replace("-", "_"): each for each in list(transformers.CONFIG_MAPPING.keys())
    }
    key = name.strip().lower().replace("-", "_")
    if kind := types.get(key):
        return Source(kind, merged({"model_type": kind}, COMPLETIONS.get(kind, {})), is_type=True)
    close = [types[each] for each in get_close_matches(key, types)]
    raise InputError(
        f"{name}: is neither a file, a folder nor a model type of Transformers "
        f"{transformers.__version__}" + (f"; the closest types are {', '.join(close)}" * any(close))
    )


def source_of(config: Any, output: Path | None = None) -> Source:
    """It is a path, a model type, a dictionary or a config object.

    A type's name stays one even if an earlier run has made `output` under that name.
    """
    if isinstance(config, Mapping):
        return Source("config", copy.deepcopy(dict(config)))
    if hasattr(config, "to_json_string"):
        return Source("config", fields_of(config))
    if not isinstance(config, str | os.PathLike):
        raise InputError(f"config: must be a path or a config, not {type(config).__name__}")
    file = Path(config, "config.json") if Path(config).is_dir() else Path(config)
    if isinstance(config, str) and re.fullmatch(r"[\w -]+(\.\d)?", config):
        if not file.exists():
            return _type_named(config)
        if output and output.resolve() == file.parent.resolve() and (output / LOCK).exists():
            with contextlib.suppress(InputError):
                return _type_named(config)
    return Source(str(file), json_in(file), file.parent if file.name == "config.json" else None)


def loaded(fields: Fields, label: str = "config") -> Any:
    import transformers

    if str(fields.get("model_type")) not in transformers.CONFIG_MAPPING:
        why = "it has no model_type that this release of Transformers knows"
        remote = ", and sameseed does not run its remote code" if "auto_map" in fields else ""
        raise InputError(f"{label}: is not a Transformers config: {why}{remote}")
    # Only its own loader knows how it spells infinity, and that takes only a file, in UTF-8.
    with tempfile.TemporaryDirectory() as folder:
        try:
            Path(folder, "config.json").write_text(json.dumps(fields, default=plain))
            return transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        except Exception as error:  # Each release has its own classes for a bad field.
            reason = " ".join(str(error).split(". Should")[0].split())
            raise InputError(f"{label}: is not a Transformers config: {reason}") from None


def plain(value: Any) -> Any:
    """What JSON holds for a section's object or a dtype."""
    if hasattr(value, "to_json_string"):
        return fields_of(value)
    if type(value).__name__ == "dtype":
        return str(value).removeprefix("torch.")
    raise InputError(f"a config cannot hold {value!r}")


def sections(fields: Fields, place: Place = ()) -> Iterator[tuple[Place, Fields]]:
    """The config itself, and then each section within it, such as text_config."""
    yield place, fields
    for name, value in list(fields.items()):
        if isinstance(value, dict) and not _VALUES.fullmatch(str(name)):
            yield from sections(value, (*place, name))


def at(holder: Any, place: Place, default: Any = None) -> Any:
    """The value at a place in a config object, or in its fields."""
    for name in place:
        if isinstance(holder, Mapping) and name in holder:
            holder = holder[name]
        elif not isinstance(holder, Mapping) and hasattr(holder, name):
            holder = getattr(holder, name)
        else:
            return default
    return holder


def text_place(config: Any) -> Place:
    """Where the section that describes the model's text is."""
    try:
        text = config.get_text_config()
    except ValueError:  # It has several.
        text = config.get_text_config(decoder=True)
    places = (place for place, _ in sections(config.to_dict()))
    return next((place for place in places if at(config, place) is text), ())


def merged(base: Fields, over: Fields) -> Fields:
    """Section by section."""
    result = copy.deepcopy(base)
    for name, value in over.items():
        both = isinstance(value, dict) and isinstance(result.get(name), dict)
        is_section = both and not _VALUES.fullmatch(str(name))
        result[name] = merged(result[name], value) if is_section else copy.deepcopy(value)
    return result

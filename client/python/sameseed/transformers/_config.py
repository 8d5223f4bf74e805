"""Reading a config, and building its model. Transformers is imported only when it is needed."""

import copy
import json
import os
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from sameseed._plans import LONG_NAMES, make_plan
from sameseed.errors import InputError

_DEPTHS = ("num_hidden_layers", "num_layers", "n_layer", "n_layers")


def fields_of(config: Any) -> tuple[str, dict[str, Any]]:
    """What to call a config in errors, and its JSON. It is a path, a dictionary or an object."""
    if isinstance(config, Mapping):
        return "config", copy.deepcopy(dict(config))
    if hasattr(config, "to_json_string"):
        return "config", json.loads(config.to_json_string(use_diff=False))
    if not isinstance(config, str | os.PathLike):
        raise InputError(f"config: must be a path or a config, not {type(config).__name__}")
    file = Path(config, "config.json") if Path(config).is_dir() else Path(config)
    try:
        fields = json.loads(file.read_bytes())
    except ValueError as error:
        raise InputError(f"{file}: is not a Transformers config: {error}") from None
    return str(file), fields if isinstance(fields, dict) else {}


def _loaded(label: str, fields: Mapping[str, Any]) -> Any:
    import transformers

    if str(fields.get("model_type")) not in transformers.CONFIG_MAPPING:
        why = "it has no model_type that this release of Transformers knows"
        remote = ", and sameseed does not run its remote code" if "auto_map" in fields else ""
        raise InputError(f"{label}: is not a Transformers config: {why}{remote}")
    # Only its own loader knows how it spells infinity, and that takes only a file, in UTF-8.
    with tempfile.TemporaryDirectory() as folder:
        try:
            Path(folder, "config.json").write_text(json.dumps(fields))
            return transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        except Exception as error:  # Each release has its own classes for a bad field.
            reason = " ".join(str(error).split(". Should")[0].split())
            raise InputError(f"{label}: is not a Transformers config: {reason}") from None


def _set(config: Any, fields: dict[str, Any], path: str, value: Any) -> None:
    """`config` was loaded from the fields before any change, and so knows every name."""
    *outer, key = path.split(".")
    for name in outer:
        config = config.get(name) if isinstance(config, dict) else getattr(config, name, None)
        if not isinstance(fields.get(name), dict):
            known = config.to_dict() if hasattr(config, "to_dict") else config
            if not isinstance(known, dict):
                raise InputError(f"set: the config has no section {name!r}")
            fields[name] = dict(known)
        fields = fields[name]
    key = getattr(config, "attribute_map", {}).get(key, key)
    if not (
        isinstance(config, dict)
        or hasattr(config, key)
        or key in fields
        or key == "quantization_config"
    ):
        raise InputError(f"set: the config has no field {path!r}")
    if key in _DEPTHS and isinstance(value, int):
        for name, items in fields.items():
            if (
                isinstance(items, list)
                and "layer" in name
                and len(items) == getattr(config, key, -1)
            ):
                fields[name] = items[:value]
    if key in ("dtype", "torch_dtype"):
        fields.update({name: value for name in ("dtype", "torch_dtype") if name in fields})
    fields[key] = value
    if value is None and key == "quantization_config":
        del fields[key]


def read_config(config: Any, changes: Mapping[str, Any] | None = None) -> Any:
    """A new config object. `changes` go through the loader too, so derived fields follow them."""
    label, fields = fields_of(config)
    loaded = _loaded(label, fields)
    for path, value in (changes or {}).items():
        _set(loaded, fields, path, value)
    return _loaded(label, fields) if changes else loaded


def quantization_of(config: Any) -> dict[str, Any]:
    """Empty for a plain model."""
    places = config, config.get_text_config(decoder=True)
    found: Any = next(
        filter(None, (getattr(each, "quantization_config", None) for each in places)), {}
    )
    if not isinstance(found, Mapping):
        raise InputError(f"quantization_config: must be a mapping, not {found!r}")
    return dict(found)


def builder(config: Any, class_name: str | None, dtype: Any) -> Callable[[], Any]:
    import torch
    import transformers

    def parsed(name: object) -> torch.dtype:
        return getattr(torch, LONG_NAMES[make_plan("ones", (), 0, "", name, None, {}).dtype])

    if dtype is not None:
        config.dtype = parsed(dtype)
    options = {}
    if transformers.__version__.startswith("4."):  # Which does not read a dtype from the config.
        given = vars(config).pop("dtype", None) or config.torch_dtype
        options = {"torch_dtype": given and parsed(given)}
    class_name = class_name or (config.architectures or [None])[0]
    if class_name is None:
        causal = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
        make = (transformers.AutoModelForCausalLM if causal else transformers.AutoModel).from_config
    elif hasattr(transformers, class_name):
        make = getattr(transformers, class_name)._from_config
    else:
        remote = ", and sameseed does not run remote code" if hasattr(config, "auto_map") else ""
        raise InputError(f"Transformers has no class {class_name!r}{remote}; name one with --class")

    def build() -> Any:
        try:
            return make(config, **options)
        except (InputError, ImportError):
            raise
        except Exception as error:  # Each architecture has its own ways to refuse a config.
            raise InputError(f"Transformers cannot build this config: {error!r}") from error

    return build

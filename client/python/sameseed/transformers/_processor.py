"""A processor for a model's pictures or sounds: Transformers' default one, fitted to the config."""

import inspect
import re
from typing import Any

from sameseed.transformers._building import quietly
from sameseed.transformers._tokenizer import byte_level, vocabulary_size
from sameseed.transformers._trial import sides_of, stated

# A processor's settings, and the fields of a config that they must equal.
_FITTED = {
    "patch_size": ("patch_size",),
    "temporal_patch_size": ("temporal_patch_size",),
    "merge_size": ("spatial_merge_size",),
    "spatial_merge_size": ("spatial_merge_size",),
    "vision_feature_select_strategy": ("vision_feature_select_strategy",),
    "image_seq_length": ("mm_tokens_per_image", "image_seq_length"),
    "image_grid_pinpoints": ("image_grid_pinpoints",),
    "num_query_tokens": ("num_query_tokens",),
    "num_mel_bins": ("num_mel_bins",),
    "feature_size": ("num_mel_bins",),
}
GEOMETRY = {"image_size", *(key for keys in _FITTED.values() for key in keys)}
_MAPPINGS = {
    "image_processor": "IMAGE_PROCESSOR_MAPPING",
    "video_processor": "VIDEO_PROCESSOR_MAPPING",
    "feature_extractor": "FEATURE_EXTRACTOR_MAPPING",
    "audio_processor": "FEATURE_EXTRACTOR_MAPPING",
}


def _class_for(config: Any, mapping: str) -> Any:
    """That of the model, or else of one of its towers."""
    import transformers

    classes = getattr(transformers, mapping, {})
    towers = () if mapping == "PROCESSOR_MAPPING" else ("vision_config", "audio_config")
    for kind in (type(config), *(type(getattr(config, name, None)) for name in towers)):
        if kind in classes:
            found = classes[kind]
            found = [*found.values()] if isinstance(found, dict) else found
            return next(filter(None, found)) if isinstance(found, list | tuple) else found
    return None


def _fitting(config: Any, names: Any) -> dict[str, Any]:
    found = {name: stated(config, "vision", *_FITTED[name]) for name in _FITTED if name in names}
    return {name: value for name, value in found.items() if value is not None}


def _part(config: Any, attribute: str) -> Any:
    if (make := _class_for(config, _MAPPINGS[attribute])) is None:
        return None
    defaults = make().to_dict()
    settings = {
        name: value
        for name, value in _fitting(config, defaults).items()
        if type(value) is type(defaults[name]) and defaults[name] != 1
    }
    size = stated(config, "vision", "image_size")
    height, width = sides_of(size)
    for name in ("size", "crop_size") if size else ():
        keys = {key for key, value in dict(defaults.get(name) or {}).items() if value}
        if keys == {"height", "width"}:
            settings[name] = {"height": height, "width": width}
        elif keys == {"shortest_edge"}:
            settings[name] = {"shortest_edge": min(height, width)}
    return make(**settings)


def processor_for(config: Any, tokenizer: Any) -> Any:
    """None for a model that takes only text. Without a tokenizer, it is the part for the rest."""
    parts = {name: part for name in _MAPPINGS if (part := _part(config, name)) is not None}
    make = _class_for(config, "PROCESSOR_MAPPING")
    if not parts or tokenizer is None or not hasattr(make, "apply_chat_template"):
        return next(iter(parts.values()), None)
    names = inspect.signature(make).parameters
    given = {
        name: tokenizer for name in names if name.endswith("tokenizer") and "audio" not in name
    }
    given |= {name: part for name, part in parts.items() if name in names} | _fitting(config, names)
    if "num_image_tokens" in names and (side := stated(config, "vision", "image_size")):
        given["num_image_tokens"] = (side // stated(config, "vision", "patch_size")) ** 2
    if "num_additional_image_tokens" in names:
        given["num_additional_image_tokens"] = int("clip" in config.vision_config.model_type)
    if "chat_template" in names:
        given["chat_template"] = tokenizer.chat_template
    if config.model_type == "paligemma":
        vision = config.vision_config
        parts["image_processor"].image_seq_length = (vision.image_size // vision.patch_size) ** 2
    return make(**given)


def inputs_from(processor: Any, model: Any) -> dict[str, Any]:
    """For one picture or one sound, with some words if the model takes any."""
    import numpy as np
    import torch

    names = inspect.signature(model.forward).parameters
    sound = getattr(
        processor, "feature_extractor", getattr(processor, "audio_processor", processor)
    )
    if not hasattr(sound, "sampling_rate") or hasattr(processor, "image_processor"):
        kind, media = "image", {"images": [np.full((96, 128, 3), 128, np.uint8)]}
        if stated(model.config, "", "num_frames") and not hasattr(processor, "tokenizer"):
            media = {"": [media["images"] * stated(model.config, "", "num_frames")]}
    else:
        kind, media = "audio", {"audio": [np.sin(np.arange(sound.sampling_rate, dtype=np.float32))]}
    if not hasattr(processor, "tokenizer") or "input_ids" not in names:
        part = getattr(processor, "image_processor", processor) if kind == "image" else sound
        inputs = dict(part(*media.values(), return_tensors="pt"))
    else:
        chat = [{"role": "user", "content": [{"type": kind}, {"type": "text", "text": "Hello"}]}]
        text = processor.tokenizer.apply_chat_template(chat, tokenize=False)
        inputs = dict(processor(text=[text], **media, return_tensors="pt"))
    if model.config.is_encoder_decoder and "decoder_input_ids" in names:
        inputs.setdefault("decoder_input_ids", torch.ones(1, 2, dtype=torch.long))
    inputs |= {k: v.float() for k, v in inputs.items() if getattr(v, "dtype", 0) == torch.bfloat16}
    takes_any = any(each.kind is each.VAR_KEYWORD for each in names.values())
    return {name: value for name, value in inputs.items() if takes_any or name in names}


def tokenizer_with_processor(config: Any) -> Any:
    """Ours, with the tokens that the model's processor asks for, spelled as that spells them."""
    make = _class_for(config, "PROCESSOR_MAPPING")
    is_real = make is not None and "Placeholder" not in make.__qualname__  # For a missing package.
    asked = re.findall(
        r"tokenizer\.(\w+?)_token(?:_id)?\b", inspect.getsource(make) if is_real else ""
    )
    texts = {role: f"<|{role}|>" for role in asked if not re.match("bos|pad|unk|add_", role)}
    tokenizer = byte_level(config, texts)
    size = len(tokenizer)
    try:
        with quietly():
            processor = processor_for(config, tokenizer)
    except Exception:  # Writing the processor will say why.
        return byte_level(config, texts)
    if not hasattr(processor, "tokenizer"):
        return tokenizer
    for key, value in vars(processor).items():
        text = getattr(value, "content", value)
        is_new = isinstance(text, str) and len(text) > 1 and text not in texts.values()
        if key in ("image_token", "video_token", "audio_token") and is_new:
            texts[key.removesuffix("_token")] = text
    added = tokenizer.convert_ids_to_tokens(range(size, len(tokenizer)))
    texts |= {f"added_{n}": text for n, text in enumerate(added[:64]) if text not in texts.values()}
    return byte_level(config, texts)


def processed_inputs(model: Any) -> dict[str, Any]:
    tokenizer = tokenizer_with_processor(model.config) if vocabulary_size(model.config) else None
    return inputs_from(processor_for(model.config, tokenizer), model)

"""Running a model once on made-up inputs, to show that its sizes fit together."""

import inspect
import itertools
import math
from collections.abc import Iterator
from typing import Any

from sameseed.transformers._building import names_for
from sameseed.transformers._fields import fields_of, sections

_TOKENS = 8
_GRID = 4  # The side of a picture, in patches, for a tower that takes them in a row.
_TEXTS = ("input_ids", "decoder_input_ids", "qformer_input_ids")
_SOUNDS = ("input_features", "audio_features", "audio_mel", "spectrogram")
_STATES = ("hidden_states", "inputs_embeds", "query_embeds", "image_features", "latents")


def stated(config: Any, part: str, *keys: str) -> Any:
    """The first of some fields in the section for a part, such as "vision", or else in any."""
    found = sorted(sections(fields_of(config)), key=lambda each: part not in "".join(each[0]))
    return next((each[key] for _, each in found for key in keys if each.get(key)), None)


def sides_of(size: Any) -> tuple[int, ...]:
    """The height and width that a field such as image_size states."""
    return tuple(size[-2:]) if isinstance(size, list) else (size, size)


def _shapes(config: Any, name: str, has_grid: bool) -> list[tuple[int, ...]]:
    """Those that a model's main input may have, the likeliest first."""
    channels = stated(config, "vision", "num_channels") or 3
    if has_grid:
        patch = sides_of(stated(config, "vision", "patch_size") or 14)
        frames, count = stated(config, "vision", "temporal_patch_size") or 1, _GRID**2
        flat = channels * frames * patch[0] * patch[1]
        return [
            (count, flat),
            (count, channels, *patch),
            (1, count, channels, *patch),
            (count, 2 * flat),
        ]
    if name.startswith("pixel_values"):
        image = (channels, *sides_of(stated(config, "vision", "image_size", "img_size") or 256))
        frames = stated(config, "vision", "num_frames", "frames_per_clip") or 2
        side = sides_of(stated(config, "vision", "patch_size") or 16)[0]
        patches = (1, (image[-1] // side) ** 2, channels * side**2)
        return [(1, *image), (1, frames, *image), (frames, *image), patches]
    if name == "flattened_patches":
        return [(1, _TOKENS, 2 + (stated(config, "", "patch_embed_hidden_size") or 0))]
    bins = ("num_mel_bins", "feature_projection_input_dim", "input_dim", "input_feat_size")
    mel = stated(config, "audio", *bins, "input_size", "model_in_dim") or 80
    if name in _SOUNDS:
        frames = 2 * (stated(config, "audio", "max_source_positions") or 64)
        return [(1, mel, frames), (1, 128, mel), (1, 128, 4 * mel), (1, 1, 128, mel), (1, mel, 200)]
    if name == "input_values":
        return [(1, 8000), (1, 1, 7680), (1, stated(config, "audio", "max_length") or 128, mel)]
    if name == "past_values":
        length = stated(config, "", "context_length") or 32
        return [(1, length, stated(config, "", "num_input_channels") or 1), (1, length)]
    width = stated(config, "", "hidden_size") or 1
    sizes = [(1, _TOKENS, width), (1, width, _TOKENS), (1, _TOKENS, mel), (1, 1, 7680)]
    return [*sizes, (1, channels, 64, 64)] if name in _STATES else []


def _sides(names: Any, main: Any) -> dict[str, Any]:
    """The inputs that say where the main one's items are."""
    import torch

    sides = {name: torch.tensor([[1, _GRID, _GRID]]) for name in names if "grid_thw" in name}
    sides |= {"merge_sizes": torch.tensor([2]), "target_sizes": torch.tensor([[_GRID, _GRID]])}
    frames = torch.ones(1, max(main.shape[1:]), dtype=torch.long)
    sides |= {"input_features_mask": frames, "audio_mel_mask": frames == 0, "mask": None}
    if main.dim() == 3:
        side = math.isqrt(main.shape[1])
        sides["pixel_attention_mask"] = torch.ones(main.shape[:2], dtype=torch.long)
        sides["spatial_shapes"] = torch.tensor([[side, side]])
        sides["pixel_position_ids"] = torch.cartesian_prod(*[torch.arange(side)] * 2)[None]
    return {name: value for name, value in sides.items() if name in names}


def made_up_inputs(model: Any) -> Iterator[dict[str, Any]]:
    """Guesses at what the model takes. Those that use more of it come first."""
    import torch

    names = inspect.signature(model.forward).parameters
    size = stated(model.config, "text", "vocab_size") or _TOKENS
    tokens = torch.arange(40, 40 + _TOKENS)[None] % size
    text = {name: tokens for name in _TEXTS if name in names}
    if "input_ids" in text and "attention_mask" in names:
        text["attention_mask"] = torch.ones_like(tokens)
    if "bbox" in names:
        text["bbox"] = torch.zeros(1, _TOKENS, 4, dtype=torch.long)
    fewer = {key: text[key] for key in text if key != "decoder_input_ids"}
    texts = list({len(each): each for each in (text, fewer, {})}.values())
    has_grid = not text and any("grid_thw" in name or name == "target_sizes" for name in names)
    mains = [name for name in names if not (text and name in _STATES)][: 1 if has_grid else None]
    media = [(name, shape) for name in mains for shape in _shapes(model.config, name, has_grid)]
    # A model that puts pictures in place of some tokens can do without them.
    is_text_first = stated(
        model.config, "", "image_token_id", "image_token_index", "audio_token_id"
    )
    if text and is_text_first:
        yield text
    for (name, shape), words in itertools.product(media, texts):
        main = torch.ones(shape, dtype=model.dtype)
        yield words | {name: main} | ({} if words else _sides(names, main))
    if text and not is_text_first:
        yield from texts[:-1]
    if "input_ids" in text and (rows := stated(model.config, "", "num_codebooks")):
        codes = "decoder_input_ids" if "decoder_input_ids" in text else "input_ids"
        yield {"input_ids": tokens, codes: tokens.repeat(rows, 1)}


def run(model: Any, inputs: dict[str, Any]) -> None:
    """A language model must also generate, since its cache has sizes of its own."""
    import torch

    with torch.no_grad():
        model(**inputs)
        if type(model).__name__ == names_for("CAUSAL_LM").get(model.config.model_type):
            model.generate(**inputs, min_new_tokens=2, max_new_tokens=2, do_sample=False)


def require_runs(model: Any, guesses: Iterator[dict[str, Any]]) -> dict[str, Any]:
    """Returns the first of the inputs that it runs on."""
    failure: Exception = TypeError("sameseed cannot make up inputs for it")
    for index, inputs in enumerate(guesses):
        try:
            run(model, inputs)
        except Exception as error:  # Each architecture has its own ways to fail.
            failure = failure if index else error
        else:
            return inputs
    raise failure

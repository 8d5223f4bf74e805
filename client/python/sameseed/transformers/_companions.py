"""The files beside a checkpoint's weights: its config, generation config and processor."""

import json
import shutil
import warnings
from pathlib import Path
from typing import Any

from sameseed.transformers._building import quietly
from sameseed.transformers._config import Request
from sameseed.transformers._fields import Fields, fields_of, json_in, sections, text_place
from sameseed.transformers._processor import GEOMETRY, inputs_from, processor_for
from sameseed.transformers._special_ids import ids_in, move_ids, moves_for, role_of
from sameseed.transformers._spellings import saved
from sameseed.transformers._tiny import blank_model
from sameseed.transformers._tokenizer import vocabulary_size
from sameseed.transformers._trial import run

_GENERATION = "generation_config.json"
_PROCESSORS = (
    "preprocessor_config.json",
    "processor_config.json",
    "video_preprocessor_config.json",
)


def _write(file: Path, fields: Fields) -> None:
    file.write_text(json.dumps(fields, indent=2, sort_keys=True) + "\n")


def write_config(folder: Path, request: Request, model: Any) -> None:
    config = model.config
    config.architectures = [type(model).__name__]
    field = "dtype" if hasattr(config, "dtype") else "torch_dtype"
    setattr(config, field, str(model.dtype).removeprefix("torch."))
    fields = saved(request.source.fields, request.fields, config)
    for _, section in sections(fields):
        if "quantization_config" in section:
            section["quantization_config"] = fields.get("quantization_config")
    _write(folder / "config.json", fields)


def _largest_id(value: Any) -> int:
    items = value.values() if isinstance(value, dict) else value
    if isinstance(value, dict | list):
        return max(map(_largest_id, items), default=0)
    return value if type(value) is int else 0


def _with_ids_of(request: Request, fields: Fields) -> Fields:
    """A source's generation config, for the vocabulary and the ids that the model now has."""
    if (size := vocabulary_size(request.config)) is None:
        return fields
    text = text_place(request.config)
    old, new = (list(ids_in(fields_of(c), text, text)) for c in (request.original, request.config))
    olds, news = dict(reversed(old)), dict(reversed(new))
    stated = list(ids_in(fields, (), ()))
    moves = {olds[role]: news[role] for role in sorted(olds.keys() & news.keys())}
    moves = {before: after for before, after in moves.items() if before >= size}
    moves |= moves_for([*new, *(each for each in stated if each[1] not in moves)], size, {})
    result = fields | move_ids(fields, moves, size)
    for key, value in fields.items():
        if (role := role_of(key)) in news and value == olds.get(role):
            result[key] = news[role]
    fields = result
    # Tables such as Whisper's lang_to_id, and lists of heads, speak of the larger model.
    return {
        key: value
        for key, value in fields.items()
        if not (isinstance(value, dict | list) and not role_of(key) and _largest_id(value) >= size)
    }


def write_generation_config(folder: Path, request: Request, model: Any, tokenizer: Any) -> None:
    if not model.can_generate():
        return
    fields = json.loads(model.generation_config.to_json_string())
    if request.source.folder and (file := request.source.folder / _GENERATION).exists():
        fields = _with_ids_of(request, json_in(file))
    if tokenizer is not None and fields.get("eos_token_id") is None:
        fields["eos_token_id"] = tokenizer.eos_token_id
    _write(folder / _GENERATION, fields)


def copy_processor(folder: Path, request: Request, has_own_tokenizer: bool) -> bool:
    """Returns whether the source had one that still fits."""
    source = request.source.folder
    if source is None or GEOMETRY & {path.rpartition(".")[2] for path in request.changes}:
        return False
    names = [name for name in _PROCESSORS if (source / name).exists()]
    for name in names:
        _write(folder / name, {k: v for k, v in json_in(source / name).items() if k != "auto_map"})
    if names and not has_own_tokenizer and (template := source / "chat_template.json").exists():
        shutil.copyfile(template, folder / template.name)
    return bool(names)


def write_processor(folder: Path, request: Request, tokenizer: Any) -> None:
    """For a tiny model, and only one that the model has been seen to take inputs from."""
    try:
        with quietly():
            if (processor := processor_for(request.config, tokenizer)) is None:
                return
            model = blank_model(request.fields, request.config.architectures[0])
            run(model, inputs_from(processor, model))
    except Exception as error:  # Each processor has its own ways to fail.
        reason = " ".join(str(error).split())
        warnings.warn(
            f"{request.config.model_type}: the folder has no processor, since the default one does "
            f"not fit this model: {reason:.200}",
            stacklevel=3,
        )
    else:
        processor.save_pretrained(folder)

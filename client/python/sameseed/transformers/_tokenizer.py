"""A checkpoint's tokenizer: the user's own, or one with a token for each byte."""

import itertools
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from sameseed.errors import InputError
from sameseed.transformers._building import names_for
from sameseed.transformers._fields import at, fields_of, text_place
from sameseed.transformers._special_ids import BYTES, ids_in

_ROLES = ("eos", "bos", "pad")
_NAMED_ROLES = (*_ROLES, "unk", "sep", "cls", "mask")
# A model takes these for pictures or sounds, so no byte may have their ids.
_MEDIA = re.compile(r"(image|video|audio|vision)(_start|_end)?|[be]o[ia]")
# Whisper's pipeline needs its own class of tokenizer, which finds these by their text.
_WHISPER = {"decoder_start": "<|startoftranscript|>", "no_timestamps": "<|notimestamps|>"}
_LENGTHS = ("max_position_embeddings", "n_positions", "max_target_positions", "max_seq_len")

_CHAT = """\
{%- macro said(content) -%}
  {%- if content is string -%}{{ content }}{%- else -%}
    {%- for part in content or [] -%}
      {%- if part.type == 'text' -%}{{ part.text }}
      {%- else -%}{{ MEDIA[part.type.split('_')[0]] }}{%- endif -%}
    {%- endfor -%}
  {%- endif -%}
{%- endmacro -%}
{%- if tools -%}{{ 'tools: ' + tools | tojson + '\\n' }}{%- endif -%}
{%- for message in messages -%}
  {{ message.role + ':\\n' }}
  {%- if message.role == 'assistant' -%}
    {%- generation -%}
      {{ said(message.content) }}
      {%- if message.tool_calls -%}{{ message.tool_calls | tojson }}{%- endif -%}
      {{ eos_token }}
    {%- endgeneration -%}
  {%- else -%}{{ said(message.content) }}{%- endif -%}
  {{ '\\n' }}
{%- endfor -%}
{%- if add_generation_prompt -%}{{ 'assistant:\\n' }}{%- endif -%}
"""


def vocabulary_size(config: Any) -> int | None:
    size = at(config, (*text_place(config), "vocab_size"))
    return size if isinstance(size, int) else None


def _special_ids(config: Any, size: int, roles: Iterable[str]) -> dict[str, int]:
    """By role. Only those that a byte cannot stand in for take an id from the bytes."""
    text = text_place(config)
    stated = [each for each in ids_in(fields_of(config), text, text) if 0 <= each[1] < size]
    firsts = dict(reversed(stated))
    ids = {role: firsts[role] for role in _ROLES if role in firsts}
    ids.setdefault("eos", next(n for n in itertools.count() if n not in ids.values()))
    ids |= {role: number for role, number in firsts.items() if _MEDIA.fullmatch(role)}
    last_byte = BYTES + sum(number < BYTES + len(ids) for number in {*ids.values()}) - 1
    ids |= {role: n for role, n in firsts.items() if role not in ids and n > last_byte}
    ids |= {role: ids["image"] for role in roles if role == "context_image" and "image" in ids}
    taken = {number for _, number in stated}
    free = (number for number in range(size - 1, last_byte, -1) if number not in taken)
    needed = ["mask"] * (config.model_type in names_for("MASKED_LM")) + list(roles)
    return ids | dict(zip((role for role in needed if role not in ids), free, strict=False))


def byte_level(config: Any, texts: Mapping[str, str] | None = None) -> Any:
    """`texts` has further special tokens, or other spellings of the config's, by their roles."""
    import tokenizers
    import transformers

    if (size := vocabulary_size(config)) is None:
        raise InputError("tokenizer: this model has no vocab_size, and so takes no text")
    is_whisper = config.model_type == "whisper"
    texts = _WHISPER if is_whisper else dict(texts or {})
    tokens: dict[int, str] = {}
    specials = {
        f"{role}_token": tokens.setdefault(number, texts.get(role, f"<|{role}|>"))
        for role, number in _special_ids(config, size, texts).items()
    }
    if size < len(tokens) + BYTES:
        raise InputError(
            f"tokenizer: a token a byte needs a vocab_size of {len(tokens) + BYTES}, not {size}"
        )
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet(), reverse=True)
    # Every number that the model can give must decode to something.
    vocabulary = {
        tokens.get(index) or (alphabet.pop() if alphabet else f"<{index}>"): index
        for index in range(size)
    }
    # Some loaders refuse a vocabulary with no merge. No text leads to this one.
    spare = [text for text, index in vocabulary.items() if text == f"<{index}>"][:3]
    merges = [(spare[0], spare[1])] if spare[2:] else []
    if merges:
        vocabulary[spare[0] + spare[1]] = vocabulary.pop(spare[2])
    inner = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, merges))
    inner.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(
        add_prefix_space=False, use_regex=False
    )
    inner.decoder = tokenizers.decoders.ByteLevel()
    inner.add_special_tokens(list(tokens.values()))
    # Some models get their own tokenizer class, which would add a token for each role left empty.
    for role in (*_ROLES, "unk"):
        specials.setdefault(f"{role}_token", specials["eos_token"])
    named = {
        key: specials.pop(key) for role in _NAMED_ROLES if (key := f"{role}_token") in specials
    }
    lengths = (at(config, (*text_place(config), key)) for key in _LENGTHS)
    length = next((each for each in lengths if isinstance(each, int) and each > 0), 2048)
    # RoBERTa and its kin number their positions from just after the padding token's id.
    length -= 2 * (config.model_type in names_for("MASKED_LM") and length > 2)
    media = {kind: specials.get(f"{kind}_token", "") for kind in ("image", "video", "audio")}
    media["image"] = specials["boi_token"] if config.model_type == "gemma3" else media["image"]
    start, end = (specials.get(f"vision_{side}_token", "") for side in ("start", "end"))
    media |= {kind: start + media[kind] + end for kind in ("image", "video")}
    make = transformers.WhisperTokenizerFast if is_whisper else transformers.PreTrainedTokenizerFast
    return make(
        tokenizer_object=inner,
        model_input_names=["input_ids", "attention_mask"],
        model_max_length=length,
        add_prefix_space=False,
        chat_template=_CHAT.replace("MEDIA", repr(media)),
        **named,
        **({"extra_special_tokens": specials} if specials else {}),
    )


def tokenizer_in(folder: str | os.PathLike[str]) -> Any:
    import transformers

    if not any(Path(folder).glob("tokenizer*")):
        raise InputError(f"tokenizer: {folder} is not a folder that holds one")
    try:
        return transformers.AutoTokenizer.from_pretrained(
            folder, local_files_only=True, trust_remote_code=False
        )
    except Exception as error:  # Its loaders have many ways to refuse a file.
        raise InputError(f"tokenizer: Transformers cannot load {folder}: {error}") from None


def ids_of(tokenizer: Any) -> dict[str, int]:
    ids = {role: getattr(tokenizer, f"{role}_token_id") for role in _ROLES}
    return {role: number for role, number in ids.items() if number is not None}

"""A checkpoint's tokenizer: the user's own, or one with a token for each byte."""

import itertools
import os
from pathlib import Path
from typing import Any

from sameseed.errors import InputError

_ROLES = ("eos", "bos", "pad")


def _byte_level(text_config: Any, size: int) -> Any:
    import tokenizers
    import transformers

    tokens: dict[int, str] = {}
    specials = {}
    for role in _ROLES:
        given = getattr(text_config, f"{role}_token_id", None)
        index = given[0] if isinstance(given, list) and given else given
        if isinstance(index, int) and 0 <= index < size:
            specials[f"{role}_token"] = tokens.setdefault(index, f"<|{role}|>")
    if "eos_token" not in specials:
        free = next(index for index in itertools.count() if index not in tokens)
        specials["eos_token"] = tokens[free] = "<|eos|>"
    if size < len(tokens) + 256:
        raise InputError(
            f"tokenizer: a token a byte needs a vocab_size of {len(tokens) + 256}, not {size}"
        )
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet(), reverse=True)
    # Every number that the model can give must decode to something.
    vocabulary = {
        tokens.get(index) or (alphabet.pop() if alphabet else f"<{index}>"): index
        for index in range(size)
    }
    inner = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
    inner.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(
        add_prefix_space=False, use_regex=False
    )
    inner.decoder = tokenizers.decoders.ByteLevel()
    # Some models get their own tokenizer class, which would add a token for each role left empty.
    for role in (*_ROLES, "unk"):
        specials.setdefault(f"{role}_token", specials["eos_token"])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=inner, model_input_names=["input_ids", "attention_mask"], **specials
    )


def tokenizer_for(config: Any, source: bool | str | os.PathLike[str]) -> Any:
    import transformers

    text_config = config.get_text_config()
    if not isinstance(size := getattr(text_config, "vocab_size", None), int):
        raise InputError("tokenizer: this model has no vocab_size, and so takes no text")
    if isinstance(source, bool):
        return _byte_level(text_config, size)
    if not any(Path(source).glob("tokenizer*")):
        raise InputError(f"tokenizer: {source} is not a folder that holds one")
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            source, local_files_only=True, trust_remote_code=False
        )
    except Exception as error:  # Its loaders have many ways to refuse a file.
        raise InputError(f"tokenizer: Transformers cannot load {source}: {error}") from None
    if len(tokenizer) > size:
        raise InputError(f"tokenizer: it has {len(tokenizer)} tokens, but the vocab_size is {size}")
    return tokenizer

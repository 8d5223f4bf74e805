"""checkpoint: a folder that from_pretrained loads."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sameseed import _core
from sameseed._arguments import PathLike, number, path_bytes
from sameseed._chosen import Chosen
from sameseed._commands import lock
from sameseed._generators import place_for
from sameseed._layout import Layout
from sameseed._manifest import Manifest
from sameseed._safe_open import BUFFERS, LAYOUT, LOCK
from sameseed._server import ServerLike
from sameseed._tracing.listing import Override
from sameseed.errors import InputError
from sameseed.transformers import _companions
from sameseed.transformers._building import quietly
from sameseed.transformers._config import Request, request_for
from sameseed.transformers._folder import staging_for
from sameseed.transformers._processor import tokenizer_with_processor
from sameseed.transformers._saved import saved_layout, traced
from sameseed.transformers._sentencepiece import write_sentencepiece
from sameseed.transformers._special_ids import BYTES
from sameseed.transformers._tokenizer import byte_level, ids_of, tokenizer_in, vocabulary_size


def _write_buffers(file: Path, manifest: Manifest, layout: Layout) -> None:
    """Computed buffers are the model's own arithmetic, so they have a file of their own."""
    from safetensors.torch import save_file

    chosen = Chosen(manifest, None, layout, None)
    if buffers := {name: chosen.traced[name].contiguous().clone() for name in chosen.computed}:
        save_file(buffers, file, {"format": "pt"})


def _tokenizer_for(request: Request, wanted: object, copied: Any, tiny: bool) -> Any:
    size = vocabulary_size(request.config) or 0
    if copied is not None and len(copied) > size:
        raise InputError(f"tokenizer: it has {len(copied)} tokens, but the vocab_size is {size}")
    if copied is None and (wanted or (wanted is None and size > 1.1 * BYTES)):
        return (tokenizer_with_processor if tiny else byte_level)(request.config)
    return copied


def _require_loads(folder: Path, model: Any) -> None:
    try:
        with quietly():
            _, found = type(model).from_pretrained(folder, output_loading_info=True)
    except Exception as error:  # Each architecture has its own ways to fail.
        found = {"error": [error]}
    if faults := [f"{kind} {min(map(str, names))}" for kind, names in found.items() if names]:
        raise InputError(
            f"{model.config.model_type}: Transformers does not load a checkpoint of this type as "
            f"it saves one: {faults[0].replace('_', ' ', 1):.300}"
        )


def checkpoint(
    config: Any,
    folder: PathLike,
    seed: int,
    *,
    tiny: bool = False,
    values: str = "own",
    weights: bool = True,
    set: Mapping[str, Any] | None = None,
    dtype: Any = None,
    class_name: str | None = None,
    tokenizer: bool | PathLike | None = None,
    overrides: Mapping[str, Override] | None = None,
    max_file_size: int | str = "5GB",
    force: bool = False,
    server: ServerLike | None = None,
) -> str:
    """Writes a Transformers checkpoint without holding its model in memory, and returns its digest.

    The weights are those of `init_(model, trace(build), seed=seed)`. Beside them go the config, any
    generation config, sameseed.lock and sameseed.layout. If the config has a
    quantization_config, the weights are stored as that says; the lock and the digest are still
    those of the plain model.

    Args:
        config: A model type such as "qwen3_moe", a Transformers config, a dictionary of its
            fields, or the path of a config.json or of its folder.
        folder: It may exist. Only files that sameseed wrote, and that are unchanged, are replaced.
        seed: The model's seed.
        tiny: Shrink the config to under 10 million parameters, keeping every kind of layer.
        values: "own" is the model's own init. With "sensitive", every tensor bears on the output.
        weights: False leaves out the weight files, which `sameseed.safe_open` does without.
        set: Fields to change after any shrinking, such as {"text_config.vocab_size": 300}.
        dtype: By default, the config's.
        class_name: By default, the config's first architecture, or else what AutoModelForCausalLM
            or AutoModel would choose.
        tokenizer: True adds a tokenizer with one token for each byte. A folder's own is copied.
            By default, only a tiny model gets one.
        overrides: Initializers to use instead, as in `sameseed.torch.trace`.
        max_file_size: Of each safetensors file.
        force: Replace any files, even trained weights.
        server: Where to generate, if not in this process.
    """
    tokenizer = tokenizer if tiny or tokenizer is not None else False
    copied = None if isinstance(tokenizer, bool | None) else tokenizer_in(tokenizer)
    request = request_for(
        config,
        set,
        tiny=tiny,
        dtype=dtype,
        class_name=class_name,
        token_ids=ids_of(copied) if copied else {} if tokenizer else None,
        output=Path(os.fsdecode(path_bytes("folder", folder))),
        least_vocabulary=len(copied) if copied else 0,
    )
    quantization = request.quantization()
    words = _tokenizer_for(request, tokenizer, copied, tiny)
    with staging_for(folder, force) as staging:
        manifest, model = traced(request.config, seed, values, overrides)
        layout = saved_layout(model, manifest, quantization)
        layout.save(staging / LAYOUT)
        locked = lock(manifest, staging / LOCK, server=server)
        _write_buffers(staging / BUFFERS, manifest, layout)
        if weights:
            with place_for(server) as place:
                size = number("max_file_size", max_file_size)
                _core.complete(place, os.fsencode(staging), size)
            (staging / BUFFERS).unlink(missing_ok=True)

        _companions.write_config(staging, request, model)
        _companions.write_generation_config(staging, request, model, words)
        if words is not None:
            words.save_pretrained(staging)
            write_sentencepiece(staging, words, tokenizer if copied else None)
        if not _companions.copy_processor(staging, request, copied is None) and tiny:
            _companions.write_processor(staging, request, words)
        if tiny and weights and not quantization:
            _require_loads(staging, model)
    return locked._parsed.digest

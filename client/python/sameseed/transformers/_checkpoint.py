"""checkpoint: a folder that from_pretrained loads."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sameseed._arguments import PathLike
from sameseed._chosen import Chosen
from sameseed._commands import lock, write
from sameseed._server import ServerLike
from sameseed._tracing.listing import Override
from sameseed.transformers._config import builder, read_config
from sameseed.transformers._folder import INDEX, LAYOUT, LOCK, staging_for
from sameseed.transformers._saved import saved_layout, traced
from sameseed.transformers._tokenizer import tokenizer_for


def _add_buffers(folder: Path, buffers: Mapping[str, Any]) -> None:
    """Computed buffers are the model's own arithmetic, so they have a file of their own."""
    from safetensors import safe_open
    from safetensors.torch import save_file

    if (lone := folder / "model.safetensors").exists():
        lone.rename(folder / "model-00001-of-00001.safetensors")
    copies = {name: value.contiguous().clone() for name, value in buffers.items()}
    save_file(copies, folder / "model-buffers.safetensors", {"format": "pt"})
    files = sorted(folder.glob("*.safetensors"))
    names = {name: file.name for file in files for name in [*safe_open(file, "pt").keys()]}
    index = {"metadata": {"total_size": sum(f.stat().st_size for f in files)}, "weight_map": names}
    (folder / INDEX).write_text(json.dumps(index, indent=2))


def checkpoint(
    config: Any,
    folder: PathLike,
    seed: int,
    *,
    set: Mapping[str, Any] | None = None,
    dtype: Any = None,
    class_name: str | None = None,
    tokenizer: bool | PathLike = False,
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
        config: A Transformers config, a dictionary of its fields, or the path of a config.json or
            of its folder.
        folder: It may exist. Only files that sameseed wrote, and that are unchanged, are replaced.
        seed: The model's seed.
        set: Fields to change, such as {"text_config.num_hidden_layers": 2}.
        dtype: By default, the config's.
        class_name: By default, the config's first architecture, or else what AutoModelForCausalLM
            or AutoModel would choose.
        tokenizer: True adds a tokenizer with one token for each byte. A folder's own is copied.
        overrides: Initializers to use instead, as in `sameseed.torch.trace`.
        max_file_size: Of each safetensors file.
        force: Replace any files, even trained weights.
        server: Where to generate, if not in this process.
    """
    config = read_config(config, set)
    build = builder(config, class_name, dtype)
    words = tokenizer_for(config, tokenizer) if tokenizer else None
    with staging_for(folder, force) as staging:
        manifest, model = traced(build, seed, overrides)
        layout = saved_layout(model, manifest)
        layout.save(staging / LAYOUT)
        locked = lock(manifest, staging / LOCK, server=server)
        written = write(
            manifest, staging, max_file_size=max_file_size, layout=layout, server=server
        )
        if written.left_out:
            values = Chosen(manifest, None, layout, None).traced
            _add_buffers(staging, {name: values[name] for name in written.left_out})

        model.config.architectures = [type(model).__name__]
        field = "dtype" if hasattr(model.config, "dtype") else "torch_dtype"
        setattr(model.config, field, str(model.dtype).removeprefix("torch."))
        generation = model.generation_config if model.can_generate() else None
        for each in (model.config, generation, words):
            if each is not None:
                each.save_pretrained(staging)
    return locked._parsed.digest

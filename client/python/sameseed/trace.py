"""Writes a Transformers model's manifest: python -m sameseed.trace config.json -o model.yaml"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import sameseed


def _read_config(path: Path) -> Any:
    import transformers

    file = path / "config.json" if path.is_dir() else path
    try:
        fields = json.loads(file.read_bytes())
        if (
            not isinstance(fields, dict)
            or fields.get("model_type") not in transformers.CONFIG_MAPPING
        ):
            raise ValueError("it has no model_type that this release of Transformers knows")
        # Only its own loader knows how it spells infinity, and that takes only a file, in UTF-8.
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "config.json").write_text(json.dumps(fields))
            return transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    except (ValueError, TypeError) as error:
        reason = str(error).split(". Should")[0]
        raise sameseed.InputError(f"{file}: is not a Transformers config: {reason}") from None


def _build(config: Any, class_name: str | None, dtype: str | None) -> Any:
    import torch
    import transformers

    from sameseed._plans import LONG_NAMES, make_plan

    def parsed(name: object) -> torch.dtype:
        return getattr(torch, LONG_NAMES[make_plan("ones", (), 0, "", name, None, {}).dtype])

    if dtype is not None:
        config.dtype = parsed(dtype)
    options = {}
    if transformers.__version__.startswith("4."):  # Which does not read a dtype from the config.
        given = getattr(config, "dtype", None) or config.torch_dtype
        options = {"torch_dtype": given and parsed(given)}
    class_name = class_name or (config.architectures or [None])[0]
    if class_name is None:
        causal = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
        auto = transformers.AutoModelForCausalLM if causal else transformers.AutoModel
        return lambda: auto.from_config(config, **options)
    if not hasattr(transformers, class_name):
        raise sameseed.InputError(
            f"Transformers has no class {class_name!r}; name one with --class"
        )
    return lambda: getattr(transformers, class_name)._from_config(config, **options)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m sameseed.trace", description=__doc__)
    parser.add_argument("config", type=Path, help="a config.json, or the folder that holds one")
    parser.add_argument("-o", "--output", default="-", help="the manifest; by default, stdout")
    parser.add_argument("--class", dest="class_name", help="by default, the config's architecture")
    parser.add_argument("--seed", help="a default seed for the manifest")
    parser.add_argument("--dtype", help="by default, the config's")
    parser.add_argument(
        "--override",
        action="append",
        default=[],
        metavar="GLOB=INIT",
        help="an initializer for tensors that cannot be traced; may be repeated",
    )
    arguments = parser.parse_args()
    overrides = dict(text.partition("=")[::2] for text in arguments.override)
    try:
        build = _build(_read_config(arguments.config), arguments.class_name, arguments.dtype)
        sameseed.torch.trace(build, seed=arguments.seed, overrides=overrides).save(arguments.output)
    except (sameseed.InputError, OSError, ImportError) as error:
        print(f"sameseed.trace: {error}", file=sys.stderr)
        return 2 if isinstance(error, ValueError | FileNotFoundError) else 3
    return 0


if __name__ == "__main__":
    sys.exit(main())

"""What the two commands that take a config have in common."""

import argparse
import json
import sys
from collections.abc import Callable
from typing import Any

from sameseed.errors import SameseedError
from sameseed.transformers._saved import VALUES


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} has no =")
    return key.strip(), value.strip()


def _setting(text: str) -> tuple[str, Any]:
    key, value = _pair(text)
    try:
        return key, json.loads({"True": "true", "False": "false", "None": "null"}.get(value, value))
    except ValueError:
        return key, value


def parser_for(module: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"python -m {module}", description=description)
    parser.add_argument("config", help="a model type, a config.json, or the folder that holds one")
    parser.add_argument("--tiny", action="store_true", help="shrink it, keeping each kind of layer")
    parser.add_argument(
        "--values",
        default="own",
        type=str.lower,
        choices=VALUES,
        help="the model's own init, which is the default, or one that makes every tensor matter",
    )
    parser.add_argument("--class", dest="class_name", help="by default, the config's architecture")
    parser.add_argument("--dtype", help="by default, the config's")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        type=_setting,
        metavar="FIELD=VALUE",
        help="change the config, as in text_config.num_hidden_layers=2; may be repeated",
    )
    parser.add_argument(
        "--override",
        action="append",
        default=[],
        type=_pair,
        metavar="GLOB=INIT",
        help="an initializer for tensors that cannot be traced; may be repeated",
    )
    return parser


def status_of(module: str, work: Callable[[], object]) -> int:
    try:
        work()
    except (SameseedError, OSError, ImportError) as error:
        print(f"{module}: {error}", file=sys.stderr)
        return 2 if isinstance(error, ValueError | FileNotFoundError) else 3
    return 0

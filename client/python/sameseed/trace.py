"""Writes a Transformers model's manifest: python -m sameseed.trace config.json -o model.yaml"""

import os
import sys
from pathlib import Path

from sameseed import _core
from sameseed.transformers._command import parser_for, status_of
from sameseed.transformers._config import request_for
from sameseed.transformers._saved import saved_layout, traced


def main() -> int:
    parser = parser_for("sameseed.trace", __doc__)
    parser.add_argument("-o", "--output", default="-", help="the manifest; by default, stdout")
    parser.add_argument("--seed", help="a default seed for the manifest")
    parser.add_argument(
        "--layout",
        metavar="FILE",
        help="also write how a checkpoint names and quantizes the tensors",
    )
    arguments = parser.parse_args()

    def work() -> None:
        path = Path(arguments.config)
        path = path / "config.json" if path.is_dir() else path
        for kind, output in (("manifest", arguments.output), ("layout", arguments.layout)):
            if output is not None:
                _core.check_may_replace(os.fsencode(output), kind, [("config", os.fsencode(path))])
        request = request_for(
            arguments.config,
            dict(arguments.set),
            tiny=arguments.tiny,
            dtype=arguments.dtype,
            class_name=arguments.class_name,
        )
        overrides = dict(arguments.override)
        manifest, model = traced(request.config, arguments.seed, arguments.values, overrides)
        if arguments.layout is not None:
            saved_layout(model, manifest, request.quantization()).save(arguments.layout)
        elif places := list(request.quantizations()):
            print(
                f"sameseed.trace: {places[0]} asks for quantization, but a manifest is of the "
                "plain model; --layout FILE writes the quantized tensors",
                file=sys.stderr,
            )
        manifest.save(arguments.output)

    return status_of("sameseed.trace", work)


if __name__ == "__main__":
    sys.exit(main())

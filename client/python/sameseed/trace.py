"""Writes a Transformers model's manifest: python -m sameseed.trace config.json -o model.yaml"""

import os
import sys

from sameseed import _core
from sameseed.transformers._command import parser_for, status_of
from sameseed.transformers._config import builder, quantization_of, read_config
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
        path = arguments.config / "config.json" if arguments.config.is_dir() else arguments.config
        for kind, output in (("manifest", arguments.output), ("layout", arguments.layout)):
            if output is not None:
                _core.check_may_replace(os.fsencode(output), kind, [("config", os.fsencode(path))])
        config = read_config(arguments.config, dict(arguments.set))
        build = builder(config, arguments.class_name, arguments.dtype)
        manifest, model = traced(build, arguments.seed, dict(arguments.override))
        if arguments.layout is not None:
            saved_layout(model, manifest).save(arguments.layout)
        elif settings := quantization_of(config):
            print(
                f"sameseed.trace: the config asks for {settings.get('quant_method')} quantization, "
                "but a manifest is of the plain model; --layout FILE writes the quantized tensors",
                file=sys.stderr,
            )
        manifest.save(arguments.output)

    return status_of("sameseed.trace", work)


if __name__ == "__main__":
    sys.exit(main())

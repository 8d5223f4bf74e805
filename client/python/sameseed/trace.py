"""Writes a Transformers model's manifest: python -m sameseed.trace config.json -o model.yaml"""

import sys

import sameseed
from sameseed.transformers._command import parser_for, status_of
from sameseed.transformers._config import builder, quantization_of, read_config


def main() -> int:
    parser = parser_for("sameseed.trace", __doc__)
    parser.add_argument("-o", "--output", default="-", help="the manifest; by default, stdout")
    parser.add_argument("--seed", help="a default seed for the manifest")
    arguments = parser.parse_args()

    def work() -> None:
        config = read_config(arguments.config, dict(arguments.set))
        build = builder(config, arguments.class_name, arguments.dtype)
        manifest = sameseed.torch.trace(
            build, seed=arguments.seed, overrides=dict(arguments.override)
        )
        manifest.save(arguments.output)
        if method := quantization_of(config):
            print(
                f"sameseed.trace: the config asks for {method} quantization, but this manifest "
                "is of the plain model",
                file=sys.stderr,
            )

    return status_of("sameseed.trace", work)


if __name__ == "__main__":
    sys.exit(main())

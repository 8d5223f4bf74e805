"""Writes a checkpoint: python -m sameseed.transformers llama --tiny -o FOLDER --seed 42"""

import sys

from sameseed.transformers._checkpoint import checkpoint
from sameseed.transformers._command import parser_for, status_of


def main() -> int:
    parser = parser_for("sameseed.transformers", __doc__)
    parser.add_argument("-o", "--output", required=True, metavar="FOLDER")
    parser.add_argument("--seed", required=True)
    parser.add_argument(
        "--tokenizer",
        nargs="?",
        const=True,
        metavar="FOLDER",
        help="add a byte-level tokenizer, or copy the one in a folder",
    )
    parser.add_argument("--no-weights", action="store_true", help="write all but the weight files")
    parser.add_argument("--max-file-size", default="5GB", metavar="SIZE", help="by default, 5GB")
    parser.add_argument("--force", action="store_true", help="replace even files that are not ours")
    parser.add_argument("--server", metavar="ADDRESS", help="generate there, and not here")
    arguments = parser.parse_args()

    def work() -> None:
        digest = checkpoint(
            arguments.config,
            arguments.output,
            seed=arguments.seed,
            tiny=arguments.tiny,
            values=arguments.values,
            weights=not arguments.no_weights,
            set=dict(arguments.set),
            dtype=arguments.dtype,
            class_name=arguments.class_name,
            tokenizer=arguments.tokenizer,
            overrides=dict(arguments.override),
            max_file_size=arguments.max_file_size,
            force=arguments.force,
            server=arguments.server,
        )
        print(digest)

    return status_of("sameseed.transformers", work)


if __name__ == "__main__":
    sys.exit(main())

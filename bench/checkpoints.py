"""From a config to a checkpoint folder, beside from_config and save_pretrained."""

import shutil
import tempfile
from pathlib import Path

import torch
import transformers

from measure import extra_mib, heading, interleave, judge, ratio, timed
from sameseed.transformers import checkpoint

TINY = transformers.LlamaConfig(
    vocab_size=300, hidden_size=64, intermediate_size=96, num_hidden_layers=2, num_attention_heads=4
)
# The sizes of Llama 3.2 1B.
LARGE = transformers.LlamaConfig(
    vocab_size=128256,
    hidden_size=2048,
    intermediate_size=8192,
    num_hidden_layers=16,
    num_key_value_heads=8,
    tie_word_embeddings=True,
    dtype=torch.bfloat16,
)


def main(folder: Path) -> None:
    def ours(config: object) -> None:
        checkpoint(config, folder, seed=1)
        shutil.rmtree(folder)

    def theirs() -> None:
        transformers.AutoModelForCausalLM.from_config(LARGE).save_pretrained(folder)
        shutil.rmtree(folder)

    heading("Checkpoints")
    judge("a tiny model", interleave({"": timed(lambda: ours(TINY))}, 9)[""], "s", most=1)
    judge("memory for 1.2 B parameters", [extra_mib(lambda: ours(LARGE))], "MiB", most=256)
    samples = interleave({"ours": timed(lambda: ours(LARGE)), "theirs": timed(theirs)}, 3, False)
    judge("their time", samples["ours"], "s")
    judge("against from_config and save_pretrained", ratio(samples, "theirs", "ours"), "x", least=5)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch, "model"))

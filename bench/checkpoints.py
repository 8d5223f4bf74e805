"""From a config to a checkpoint folder, beside from_config and save_pretrained."""

import contextlib
import shutil
import statistics
import tempfile
from functools import partial
from pathlib import Path

import torch
import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from measure import extra_mib, heading, interleave, judge, ratio, timed
from sameseed import InputError
from sameseed.transformers import checkpoint

TYPES = sorted(MODEL_FOR_CAUSAL_LM_MAPPING_NAMES)[::8]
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
    def ours(config: object, tiny: bool = False) -> None:
        with contextlib.suppress(InputError):  # A refusal takes its time too.
            checkpoint(config, folder, seed=1, tiny=tiny)
            shutil.rmtree(folder)

    def theirs() -> None:
        transformers.AutoModelForCausalLM.from_config(LARGE).save_pretrained(folder)
        shutil.rmtree(folder)

    heading("Checkpoints")
    trials = {kind: timed(partial(ours, kind, tiny=True)) for kind in TYPES}
    times = [statistics.median(each) for each in interleave(trials, 3).values()]
    judge("a tiny model by name, over every eighth causal type", times, "s", most=0.3)
    judge("memory for 1.2 B parameters", [extra_mib(lambda: ours(LARGE))], "MiB", most=256)
    samples = interleave({"ours": timed(lambda: ours(LARGE)), "theirs": timed(theirs)}, 3, False)
    judge("their time", samples["ours"], "s")
    judge("against from_config and save_pretrained", ratio(samples, "theirs", "ours"), "x", least=5)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch, "model"))

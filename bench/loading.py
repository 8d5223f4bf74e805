"""vLLM's loading of a lock, beside its dummy weights, each on one thread."""

import os
import re
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import sameseed
from measure import heading, interleave, judge, ratio

from engines import VLLM_ENVIRONMENT, vllm_serving  # isort: skip

# The sizes of Llama 3.2 1B.
LARGE = {
    "model_type": "llama",
    "vocab_size": 128256,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_key_value_heads": 8,
    "tie_word_embeddings": True,
}


def load_and_exit(folder: str, kind: str) -> None:
    import vllm
    from vllm.model_executor.model_loader.dummy_loader import DummyModelLoader

    from sameseed._vllm import Loader

    loader = Loader if kind == "sameseed" else DummyModelLoader
    load = loader.load_weights

    def timed_load(*arguments: Any) -> None:
        start = time.perf_counter()
        load(*arguments)
        print(f"seconds {time.perf_counter() - start}", flush=True)
        os._exit(0)

    loader.load_weights = timed_load  # type: ignore[method-assign]
    sameseed.set_threads(1)
    options = {"max_model_len": 128, "gpu_memory_utilization": 0.1, "enforce_eager": True}
    vllm.LLM(folder, load_format=kind, skip_tokenizer_init=True, **options)


def seconds(folder: Path, kind: str) -> float:
    environment = os.environ | VLLM_ENVIRONMENT | {"VLLM_ENABLE_V1_MULTIPROCESSING": "0"}
    output = subprocess.check_output([sys.executable, __file__, folder, kind], env=environment)
    return float(output.split()[-1])


def main(folder: Path) -> None:
    heading("vLLM")
    sameseed.transformers.checkpoint(LARGE, folder, 1, dtype="bf16", weights=False)
    trials = {kind: partial(seconds, folder, kind) for kind in ("sameseed", "dummy")}
    samples = interleave(trials, 2, False)
    judge("loading 1.2 B parameters", samples["sameseed"], "s")
    judge("against dummy weights", ratio(samples, "dummy", "sameseed"), "x the speed", least=1)

    sameseed.transformers.checkpoint("llama", folder, 1, tiny=True, dtype="bf16", weights=False)
    with vllm_serving(folder, "--load-format", "sameseed", "-tp", 2, log=folder / "log"):
        counts = re.findall(r"made (\d+) of the model's (\d+)", (folder / "log").read_text())
    shares = [int(made) / int(total) for made, total in counts]
    judge("what each of two ranks makes", shares, "of the model", most=0.6)


if __name__ == "__main__":
    if sys.argv[1:]:
        load_and_exit(*sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch, "model"))

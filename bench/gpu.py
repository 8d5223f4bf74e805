"""The wheel beside PyTorch on a GPU. scripts/gpu-check runs this."""

import time
from collections.abc import Callable

import torch
import transformers

import sameseed
from measure import ROOT, SAMESEED, command, heading, interleave, judge, ratio


def finished(work: Callable[[], object]) -> Callable[[], float]:
    """The seconds from an idle GPU to an idle GPU, the host's time included."""

    def run() -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        work()
        torch.cuda.synchronize()
        return time.perf_counter() - start

    return run


def one_tensor(dtype: torch.dtype, least: float) -> None:
    tensor = torch.empty(2**31 - 2**20, dtype=dtype, device="cuda")
    ours = finished(lambda: sameseed.torch.fill_(tensor, "normal", seed=1))
    samples = interleave({"ours": ours, "theirs": finished(tensor.normal_)}, 21)
    judge(f"`fill_` with a normal, {dtype}", ratio(samples, "theirs", "ours"), "x `normal_`", least)


def llama() -> None:
    config = transformers.LlamaConfig(
        vocab_size=128256, intermediate_size=14336, num_key_value_heads=8, dtype="bfloat16"
    )
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config)
    manifest = sameseed.Manifest.load(ROOT / "examples/llama3-8b.yaml")
    lock = sameseed.Manifest.load(ROOT / "tests/compatibility/locks/llama3-8b.lock")
    sameseed.torch.init_(model, manifest, device="cuda")
    trials = {
        "`init_` of Llama 3 8B in bf16": lambda: sameseed.torch.init_(model, manifest),
        "`check` of it, against a lock": lambda: sameseed.torch.check(model, lock),
        "`check` of it, against the manifest": lambda: sameseed.torch.check(model, manifest),
    }
    samples = interleave({name: finished(work) for name, work in trials.items()}, 7)
    for name, seconds in samples.items():
        judge(name, [1000 * s for s in seconds], "ms", most=50 if "init_" in name else 0)


def main() -> None:
    heading(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}; targets are an H100's")
    one_tensor(torch.bfloat16, 1.4)
    one_tensor(torch.float32, 0)
    llama()
    whole = command(SAMESEED, "hash", ROOT / "examples/deepseek-v3.yaml", "--device", "cuda:0")
    judge("`sameseed hash` of DeepSeek-V3", interleave({"": whole}, 3)[""], "s", most=2)


if __name__ == "__main__":
    main()

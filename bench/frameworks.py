"""The Python package beside a model's own init code, on one thread each."""

import ctypes
import gc

import torch
import transformers

import sameseed
from measure import extra_mib, heading, interleave, judge, ratio, timed


def gpt2(dtype: torch.dtype, least: float) -> None:
    def build() -> torch.nn.Module:
        return transformers.AutoModelForCausalLM.from_config(transformers.GPT2Config(), dtype=dtype)

    def with_sameseed() -> torch.nn.Module:
        with torch.device("meta"):
            model = build()
        return sameseed.torch.init_(model, manifest, seed=42)

    manifest = sameseed.torch.trace(build)
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # Or memory that was freed would hide what is used.
    with torch.device("meta"):
        parameters = sum(parameter.nbytes for parameter in build().parameters()) / 2**20
    extra = extra_mib(with_sameseed) - parameters
    samples = interleave({"ours": timed(with_sameseed), "theirs": timed(build)}, 5, warm_up=False)
    judge(
        f"GPT-2 built on meta and `init_`, {dtype}",
        ratio(samples, "theirs", "ours"),
        "x its own init",
        least,
    )
    judge("its memory beyond the parameters", [extra], "MiB", most=64)


def llama() -> None:
    config = transformers.LlamaConfig(
        vocab_size=128256, intermediate_size=14336, num_key_value_heads=8
    )

    def on_meta() -> None:
        with torch.device("meta"):
            transformers.LlamaForCausalLM(config)

    trace = timed(lambda: sameseed.torch.trace(lambda: transformers.LlamaForCausalLM(config)))
    defer = timed(lambda: sameseed.torch.defer(lambda: transformers.LlamaForCausalLM(config)))
    samples = interleave({"trace": trace, "defer": defer, "meta": timed(on_meta)}, 15)
    judge("`defer` of Llama 3 8B", samples["defer"], "s", most=0.5)
    judge("`trace` of Llama 3 8B", samples["trace"], "s")
    judge("that, against building it on meta", ratio(samples, "trace", "meta"), "x", most=3)


def main() -> None:
    torch.set_num_threads(1)
    sameseed.set_threads(1)
    heading("Python")
    gpt2(torch.float32, 6)
    gpt2(torch.bfloat16, 15)
    llama()


if __name__ == "__main__":
    main()

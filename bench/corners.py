"""One thread: `fill_` beside PyTorch, and `hash` beside release 1.1.

A busy host slows the two sides unequally, so each ratio is of each side's best round. The time
that a program takes to start is left out. Flags such as --cpu-target avx2 go to the commands.
"""

import os
import sys
from collections.abc import Callable
from pathlib import Path

from measure import SAMESEED, command, cpu_target, heading, interleave, judge, timed

HASHED = {
    "a normal": "--init normal",
    "a normal in bf16": "--init normal --dtype bf16",
    "a truncated normal": "--init trunc_normal",
    "MXFP4": "--init normal --dtype f4_e2m1fn --scaling mx",
    "NVFP4": "--init normal --dtype f4_e2m1fn --scaling nvfp4",
}
LARGE = ["--shape", "16384,16384"]
ROUNDS = 25


def fills(dtype: str) -> tuple[Callable[[], float], Callable[[], float]]:
    import torch

    import sameseed

    torch.set_num_threads(1)
    sameseed.set_threads(1)
    memory = torch.zeros(4096, 4096, dtype=getattr(torch, dtype))
    return timed(lambda: sameseed.torch.fill_(memory, "normal", seed=42)), timed(memory.normal_)


def main() -> None:
    released = Path(os.environ["SAMESEED_RELEASED_1_1"], "sameseed")
    common = ["hash", "--seed", 42, "--threads", 1, *sys.argv[1:]]
    wide = cpu_target(*sys.argv[1:]) == "avx512"
    trials, targets = {}, {}
    for dtype, least in (("float32", 8.5), ("bfloat16", 12)):
        what = f"fill_ with a normal, {dtype}"
        trials[what], trials[f"peer {what}"] = fills(dtype)
        targets[what] = ("x PyTorch", least if wide else 0)
    for name, flags in HASHED.items():
        what = f"hash of {name}"
        trials[what] = command(SAMESEED, *common, *flags.split(), *LARGE)
        trials[f"peer {what}"] = command(released, *common, *flags.split(), *LARGE)
        targets[what] = ("x release 1.1", 1.2 if wide else 1)
    for who, program in (("", SAMESEED), ("peer ", released)):
        trials[f"{who}start"] = command(program, *common, "--init", "normal", "--shape", 1)
    best = {name: min(seconds) for name, seconds in interleave(trials, ROUNDS).items()}
    for who in ("", "peer "):
        for name in HASHED:
            best[f"{who}hash of {name}"] -= best[f"{who}start"]
    heading(f"Best of {ROUNDS} rounds")
    for what, (unit, least) in targets.items():
        judge(what, [best[f"peer {what}"] / best[what]], unit, least)


if __name__ == "__main__":
    main()

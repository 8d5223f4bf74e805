"""One thread: `fill_` beside PyTorch, and the slow corners of the CPU beside release 1.0.

A busy host slows the two sides unequally, so each ratio is of each side's best round. Flags such
as --cpu-target avx2 are passed to the commands.
"""

import os
import sys
from collections.abc import Callable
from pathlib import Path

import torch

import sameseed
from measure import SAMESEED, command, heading, interleave, judge, timed

RELEASED = Path(os.environ["SAMESEED_RELEASED"], "sameseed")
COMMANDS: dict[str, tuple[list[object], float]] = {  # Each with the speed-up that is wanted.
    "hash of a normal": (["hash", "--shape", 200_000_000], 1.2),
    "--then 'exp(x)'": (["hash", "--shape", 16_000_000, "--then", "exp(x)"], 8),
    "one column of a wide matrix": (["hash", "--shape", "16000000,4096", "--slice", ":,7"], 4),
    "stats": (["stats", "--shape", 60_000_000], 2),
}


def fills(dtype: torch.dtype) -> tuple[Callable[[], float], Callable[[], float]]:
    memory = torch.zeros(4096, 4096, dtype=dtype)
    return timed(lambda: sameseed.torch.fill_(memory, "normal", seed=42)), timed(memory.normal_)


def main() -> None:
    torch.set_num_threads(1)
    sameseed.set_threads(1)
    common = ["--init", "normal", "--seed", 42, "--threads", 1, *sys.argv[1:]]
    trials, targets = {}, {}
    for dtype, least in ((torch.float32, 3.7), (torch.bfloat16, 4.7)):
        what = f"fill_ with a normal, {dtype}"
        trials[what], trials[f"peer {what}"] = fills(dtype)
        targets[what] = ("x PyTorch", least)
    for what, (words, least) in COMMANDS.items():
        trials[what] = command(SAMESEED, *words, *common)
        trials[f"peer {what}"] = command(RELEASED, *words, *common)
        targets[what] = ("x release 1.0", least)
    best = {name: min(seconds) for name, seconds in interleave(trials, 25).items()}
    heading(f"Best of 25 rounds, beside PyTorch {torch.__version__}")
    for what, (unit, least) in targets.items():
        judge(what, [best[f"peer {what}"] / best[what]], unit, least)


if __name__ == "__main__":
    main()

"""The engine beside PyTorch, JAX, NumPy, oneMKL and memset, on one thread, in one process.

Our times include the checksum. With --chart FILE it also draws the README's chart.
"""

import argparse
import ctypes
import os
import statistics
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from measure import SAMESEED, Samples, heading, interleave, judge, processor, ratio, spread, timed

MACHINE = processor()
PROCESSORS = os.sched_getaffinity(0)
os.sched_setaffinity(0, {max(PROCESSORS)})  # JAX has no other way to be held to one thread.

import numpy as np  # noqa: E402
import torch  # noqa: E402

SIDE = 4096
ENGINE = ctypes.CDLL(str(Path(SAMESEED).parents[1] / "lib/libbench_engine.so"))
ENGINE.SameseedTime.restype = ctypes.c_double
MEMORY = torch.zeros(SIDE, SIDE)  # Everyone but JAX fills this, with its pages already there.
HALF = MEMORY.view(torch.bfloat16).view(-1)[: SIDE * SIDE].view(SIDE, SIDE)
OUT = ctypes.c_void_p(MEMORY.data_ptr())
Trials = dict[str, Callable[[], float]]


def ours(
    init: str,
    dtype: str = "f32",
    *,
    scaling: str = "none",
    shape: str = f"[{SIDE},{SIDE}] []",
    target: str = "",
    threads: int = 1,
    checksum: bool = True,
) -> Callable[[], float]:
    request = f"42 0 0 {dtype} {scaling} {shape} [] {init}".encode()

    def run() -> float:
        seconds: float = ENGINE.SameseedTime(request, target.encode(), threads, checksum, OUT)
        if seconds < 0:
            raise RuntimeError(request)
        return seconds

    return run


def mkl() -> Trials:
    """oneMKL's Philox4x32-10, through its C interface."""
    found = sorted(Path(sys.prefix, "lib").glob("libmkl_rt.so*"))
    if not found:
        return {}
    library = ctypes.CDLL(str(found[0]), ctypes.DEFAULT_MODE | os.RTLD_DEEPBIND)
    library.MKL_Set_Threading_Layer(1)  # Sequential.
    stream, count, real = ctypes.c_void_p(), SIDE * SIDE, ctypes.c_float
    if library.vslNewStream(ctypes.byref(stream), 16 << 20, 42) != 0:
        raise RuntimeError("oneMKL has no Philox")
    return {
        "oneMKL bits": timed(lambda: library.viRngUniformBits32(0, stream, count, OUT)),
        "oneMKL uniform": timed(
            lambda: library.vsRngUniform(0, stream, count, OUT, real(0), real(1))
        ),
        "oneMKL normal": timed(
            lambda: library.vsRngGaussian(2, stream, count, OUT, real(0), real(1))
        ),
    }


def peers() -> Trials:
    import jax

    key, generator = jax.random.key(0), np.random.default_rng(0)
    return {
        "memset": timed(lambda: ctypes.memset(OUT, 1, 4 * SIDE * SIDE)),
        "PyTorch normal": timed(MEMORY.normal_),
        "PyTorch normal bf16": timed(HALF.normal_),
        "PyTorch truncated": timed(lambda: torch.nn.init.trunc_normal_(MEMORY)),
        "PyTorch truncated bf16": timed(lambda: torch.nn.init.trunc_normal_(HALF)),
        "JAX normal": timed(lambda: jax.random.normal(key, (SIDE, SIDE)).block_until_ready()),
        "NumPy normal": timed(
            lambda: generator.standard_normal(dtype=np.float32, out=MEMORY.numpy())
        ),
        **mkl(),
    }


def instructions() -> str:
    return str(torch.backends.cpu.get_cpu_capability())


def chart(samples: Samples, path: str) -> None:
    import matplotlib.pyplot as plt

    names = [f"{who} normal" for who in ("NumPy", "JAX", "PyTorch", "oneMKL", "sameseed")]
    rates = {
        n.split()[0]: SIDE**2 / statistics.median(samples[n]) / 1e9 for n in names if n in samples
    }
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "sameseed"})
    figure, axes = plt.subplots(figsize=(7, 1.9), layout="constrained")
    colours = ["#1f6feb" if who == "sameseed" else "#9aa4af" for who in rates]
    axes.bar_label(
        axes.barh(list(rates), list(rates.values()), color=colours), fmt="%.2f", padding=3
    )
    axes.set_title(
        f"normal f32 on one {instructions()} thread, in billions of elements a second",
        fontsize=10,
        loc="left",
    )
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    axes.set_xticks([])
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def held_to_avx2() -> None:
    samples = interleave(
        {"ours": ours("normal", target="avx2"), "theirs": timed(MEMORY.normal_)}, 15
    )
    judge("normal f32, both held to AVX2", ratio(samples, "theirs", "ours"), "x PyTorch", 3)
    for dtype, memory, least in (("f32", MEMORY, 3.7), ("bf16", HALF, 4.7)):
        fill = ours("normal", dtype, target="avx2", checksum=False)
        samples = interleave({"ours": fill, "theirs": timed(memory.normal_)}, 100)
        best = min(samples["theirs"]) / min(samples["ours"])
        judge(f"{dtype} likewise, as fill_ makes it: best of 100", [best], "x PyTorch", least)


def on_two_threads() -> None:
    os.sched_setaffinity(0, PROCESSORS)
    samples = interleave({"one": ours("normal"), "two": ours("normal", threads=2)}, 25)
    judge("two threads", ratio(samples, "one", "two"), "x one thread", 1.8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chart", metavar="FILE")
    parser.add_argument("--part", choices=["avx2", "threads"], help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    if arguments.part:
        return held_to_avx2() if arguments.part == "avx2" else on_two_threads()

    square = torch.empty(2048, 2048)
    trials = {
        "sameseed bits": ours("bits", "u32"),
        "sameseed uniform": ours("uniform"),
        "sameseed normal": ours("normal"),
        "sameseed normal, no checksum": ours("normal", checksum=False),
        "sameseed normal bf16": ours("normal", "bf16"),
        "sameseed truncated": ours("trunc_normal"),
        "sameseed truncated bf16": ours("trunc_normal", "bf16"),
        "sameseed row shard": ours("normal", shape="[32768,4096] [4096:8192]"),
        "sameseed column shard": ours("normal", shape="[32768,4096] [:,512:1024]"),
    }
    samples = interleave(trials | peers(), 11)
    print(f"One thread, {SIDE} x {SIDE}: {MACHINE}")
    print(f"PyTorch {torch.__version__}, with {instructions()}\n")
    print("| f32 unless stated | G elements/s: median (range) |\n|---|---|")
    for name, seconds in samples.items():
        print(f"| {name} | {spread([SIDE**2 / s / 1e9 for s in seconds])} |")

    intel = "Intel" in MACHINE
    os.sched_setaffinity(0, PROCESSORS)
    heading("Engine (the targets against peers are for AVX-512, unless stated)")
    for what, peer, least in [
        ("normal", "PyTorch", 6 if intel else 9),
        ("normal bf16", "PyTorch", 30),
        ("truncated", "PyTorch", 6),
        ("truncated bf16", "PyTorch", 30),
        ("normal", "oneMKL", 1.6),
        ("bits", "oneMKL", 1.1),
        ("uniform", "oneMKL", 1.1),
    ]:
        if f"{peer} {what}" in samples:
            judge(what, ratio(samples, f"{peer} {what}", f"sameseed {what}"), f"x {peer}", least)
    costs = ratio(samples, "sameseed normal", "sameseed normal, no checksum")
    judge("the checksum's cost", [100 * (cost - 1) for cost in costs], "%", most=10)
    columns = ratio(samples, "sameseed column shard", "sameseed row shard")
    judge("a column shard 512 wide", columns, "x a row shard's time", most=1.25)
    orthogonal = {
        "ours": ours("orthogonal", shape="[2048,2048] []"),
        "theirs": timed(lambda: torch.nn.init.orthogonal_(square)),
    }
    times = ratio(interleave(orthogonal, 3), "ours", "theirs")
    judge("orthogonal 2048 x 2048", times, "x PyTorch's time", most=3)
    # PyTorch picks its instruction set, and oneTBB counts processors, once in a process.
    for part in (
        ("avx2", "threads") if "avx2" in Path("/proc/cpuinfo").read_text() else ("threads",)
    ):
        environment = {**os.environ, "ATEN_CPU_CAPABILITY": "avx2"}
        subprocess.run([sys.executable, __file__, "--part", part], check=True, env=environment)
    if arguments.chart:
        chart(samples, arguments.chart)


if __name__ == "__main__":
    main()

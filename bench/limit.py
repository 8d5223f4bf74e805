"""How close filling with a normal comes to the limit that the processor's vector ports set.

The limit is measured, not looked up. The vector instructions of the two inner loops are read from
the machine code, given operands that do not depend on each other, and timed without their loads,
stores and branches.
"""

import ctypes
import itertools
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from measure import SAMESEED, cpu_target, heading, interleave, judge, timed

# For each target: Highway's name for it, and the elements that a turn of each inner loop makes.
TARGETS = {"avx2": ("N_AVX2", 64, 32), "avx512": ("N_AVX3", 192, 96)}
FUNCTIONS = (r"Words\(", r"QuantileValues<[^,]*2, [^,]*AsF32>::Make\(")
ELEMENTS = 1 << 24
MOVES = re.compile(r"vmov(dq|[au]p)|v?p?broadcast|vzeroupper")


def inner_loop(code: str, function: str) -> list[str]:
    """The vector instructions of a function's longest loop that has no other inside it."""
    (body,) = re.findall(rf"(?ms)^\w+ <[^\n]*{function}[^\n]*(?<!cold\])>:\n(.*?)^$", code)
    lines = [(int(at, 16), text) for at, text in re.findall(r"(?m)^ *(\w+):\t(.*)", body)]
    jumps = [(int(to[1], 16), at) for at, text in lines if (to := re.match(r"j\w+ +(\w+) <", text))]
    loops = [(start, end) for start, end in jumps if lines[0][0] <= start < end]
    plain = [(s, e) for s, e in loops if not any(s <= at < e for _, at in jumps)]
    start, end = max(plain, key=lambda loop: loop[1] - loop[0])
    inside = [text.split("#")[0] for at, text in lines if start <= at <= end]
    return [text for text in inside if text.startswith("v") and not MOVES.match(text)]


def independent(instructions: list[str]) -> str:
    """Every input becomes register 0, and the outputs take turns."""
    outputs = itertools.cycle(range(1, 16))
    lines = []
    for text in instructions:
        kind = re.findall(r"%([xyz])mm", text)[-1]
        text = re.sub(r"(-?0x\w+)?\([^)]*\)(\{1to\d+\})?", f"%{kind}mm0", text)
        text = re.sub(r"%([xyz])mm\d+", r"%\1mm0", text).replace("xor ", "or ")  # No zeroing idiom.
        text = re.sub(r"%[er]\w+ *$", "%eax", text)
        lines.append(re.sub(r"mm0(?=(\{\S*)? *$)", f"mm{next(outputs)}", text))
    return "\n".join(lines)


def compiled(instructions: list[str], folder: Path) -> ctypes.CDLL:
    """Its function `turns` runs the instructions as often as its argument says."""
    source = folder / f"{len(instructions)}.s"
    loop = f"1: {independent(instructions)}\ndec %edi\njnz 1b"
    stack = '.section .note.GNU-stack,"",@progbits'
    source.write_text(f".globl turns\nturns: vzeroall\n{loop}\nvzeroupper\nret\n{stack}\n")
    subprocess.run(["cc", "-shared", source, "-o", source.with_suffix(".so")], check=True)
    return ctypes.CDLL(str(source.with_suffix(".so")))


def main() -> None:
    target = cpu_target()
    namespace, *sizes = TARGETS[target]
    code = subprocess.check_output(["objdump", "-dC", "--no-show-raw-insn", SAMESEED], text=True)
    loops = [inner_loop(code, f"{namespace}::{function}") for function in FUNCTIONS]
    probe = ctypes.CDLL(str(Path(SAMESEED).parents[1] / "lib/libbench_engine.so")).SameseedTime
    probe.restype = ctypes.c_double
    memory = np.ones(ELEMENTS, np.float32)
    request = f"1 0 0 f32 none [{ELEMENTS}] [] [] normal".encode()
    with tempfile.TemporaryDirectory() as folder:
        words, values = (compiled(loop, Path(folder)) for loop in loops)
    trials = {
        "words": timed(lambda: words.turns(ELEMENTS // sizes[0])),
        "values": timed(lambda: values.turns(ELEMENTS // sizes[1])),
        "ours": lambda: probe(request, b"", 1, 0, ctypes.c_void_p(memory.ctypes.data)),
    }
    best = {name: min(seconds) for name, seconds in interleave(trials, 60).items()}
    heading(f"A normal in f32 with {target}, best of 60 rounds")
    for name, loop, size in zip(("words", "values"), loops, sizes, strict=True):
        judge(f"vector instructions for the {name}", [len(loop) / size], "an element")
        judge("their least time", [1e9 * best[name] / ELEMENTS], "ns an element")
    judge("our speed", [(best["words"] + best["values"]) / best["ours"]], "of the limit")


if __name__ == "__main__":
    main()

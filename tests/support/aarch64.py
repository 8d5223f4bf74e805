"""Running the aarch64 build under qemu, on the glibc 2.28 of conda-forge's sysroot."""

import collections
import os
import re
import subprocess
import tempfile
from pathlib import Path

from programs import ROOT

TOOLS = Path(os.environ.get("SAMESEED_TOOLS", ROOT / "build/tools"))
SYSROOT = TOOLS / "arm-tools/aarch64-conda-linux-gnu/sysroot"
PYTHON = TOOLS / "python3.12-aarch64"
# That Python's environment has what manylinux leaves to the system: libgcc_s and libz.
QEMU = [
    *("qemu-aarch64", "-cpu", "neoverse-n1", "-L", str(SYSROOT)),
    *("-E", f"LD_LIBRARY_PATH={SYSROOT}/lib64:{PYTHON}/lib"),
]
_ROWS, _COLUMNS = 256, 4096


def _executed(*arguments):
    """How often `sameseed` runs each instruction, from qemu's log of the blocks that it enters."""
    program = ROOT / "build/release-wheel-aarch64/bin/sameseed"
    blocks, entered = {}, collections.Counter()
    with tempfile.NamedTemporaryFile("r") as log:
        logging = ["-d", "in_asm,exec,nochain", "-D", log.name]
        subprocess.run([*QEMU, *logging, program, *arguments], check=True, capture_output=True)
        for line in log:
            if line.startswith("Trace"):
                entered[int(line.split("/")[1], 16)] += 1
            elif line.startswith("IN:"):
                block = []
            elif found := re.match(r"0x(\w+):\s+\w{8}\s+(.*)", line):
                if not block:
                    blocks[int(found[1], 16)] = block
                block.append(found[2])
    counts = collections.Counter()
    for address, times in entered.items():
        for text in blocks[address]:
            counts[text.split()[0], bool(re.search(r"\b[vq]\d+\b", text))] += times
    return counts


def instructions_an_element(flags):
    """Of `hash` with these flags, by (mnemonic, whether it works on vectors), without start-up."""
    small, large = (
        _executed("hash", f"--shape={rows},{_COLUMNS}", "--seed=1", "--threads=1", *flags.split())
        for rows in (1, 1 + _ROWS)
    )
    return {key: count / (_ROWS * _COLUMNS) for key, count in (large - small).items()}

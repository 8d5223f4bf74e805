"""The instructions that `hash` takes for each element with AVX-512, beside release 1.1's.

They are counted under an emulator, so any x86-64 machine will do. The emulated processor has only
the 128-bit carry-less multiplier, so the CRC takes more instructions than on recent ones.
"""

import os
import re
import subprocess
from pathlib import Path

from corners import HASHED
from measure import ROOT, SAMESEED

PROGRAMS = [SAMESEED, str(Path(os.environ["SAMESEED_RELEASED_1_1"], "sameseed"))]
ROWS, COLUMNS = 1024, 4096
CLOCK = "/busybox adjtimex | /busybox grep tv_"


def main() -> None:
    def timed(program: str, rows: int, flags: str) -> str:
        common = f"--shape {rows},{COLUMNS} --seed 1 --cpu-target avx512"
        return f"{CLOCK}; '{program}' hash {common} {flags} 2>&1 | /busybox grep digest; {CLOCK}"

    # The first two show what starting up takes.
    cases = [(0, "--init normal"), *((ROWS, flags) for flags in HASHED.values())]
    commands = [timed(program, *case) for case in cases for program in PROGRAMS]
    script = "\n".join(["/busybox dmesg | /busybox grep 'tsc: Detected'", *commands])
    emulator = [str(ROOT / "scripts/emulate-avx512"), script, *PROGRAMS]
    console = subprocess.check_output(emulator, text=True)
    digests = re.findall(r"digest (\w{64})", console)
    assert len(digests) == len(commands) and digests[::2] == digests[1::2], console
    megahertz = float(re.findall(r"Detected ([\d.]+) MHz", console)[-1])
    clock = re.findall(r"tv_sec: +(\d+)\s+time.tv_usec: +(\d+)", console)
    ticks = [(int(seconds) * 10**6 + int(micros)) * megahertz for seconds, micros in clock]
    counts = [end - start for start, end in zip(ticks[::2], ticks[1::2], strict=True)]
    print("| instructions an element | today | release 1.1 | ratio |\n|---|---|---|---|")
    for row, what in enumerate(HASHED, 1):
        today, before = ((counts[2 * row + k] - counts[k]) / (ROWS * COLUMNS) for k in (0, 1))
        print(f"| {what} | {today:.2f} | {before:.2f} | {before / today:.2f} |")


if __name__ == "__main__":
    main()

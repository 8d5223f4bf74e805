"""What would hold a real GPU back: launches and waits, counted on the emulated GPUs."""

import contextlib
import sys
import tempfile

from measure import ROOT, heading, judge

sys.path.append(str(ROOT / "tests/gpu"))

# isort: split
from emulated import counts, environment

from programs import Server, one, raw, run

MIB = 128
TENSOR = one("uniform", [MIB, 1 << 17], "--dtype", "f64")
FLAGS = ["--device", "cuda:0", "--strict-device", "--threads", 1]


def main() -> None:
    heading("On an emulated GPU")
    run("info", "--device", "cuda:0", env=environment())
    first_use = counts()
    judge("first use", [first_use["launches"]], "launches", most=100)
    judge("first use", [first_use["waits"]], "waits", most=10)
    with Server(*FLAGS, env=environment()) as server:
        raw(*TENSOR, "--server", server.address)
    waits = counts()["waits"] - first_use["waits"]
    judge("a server's stream", [16 * waits / MIB], "waits for each 16 MiB", most=1)
    judge("of those waits", [counts()["overlapped_waits"] / waits], "overlap other work")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        main()

"""Runs dieharder on the words: of one stream, and interleaved across neighbouring seeds and names.

A weak result is tested again with more samples until it passes or fails. `--all` runs every test,
which takes hours; by default it runs a selection of the tests that dieharder rates as good.
"""

import collections
import contextlib
import itertools
import subprocess
import sys
from collections.abc import Iterator

import numpy as np

import sameseed

BLOCK = 1 << 18
SELECTION = (
    0,
    1,
    3,
    4,
    8,
    9,
    10,
    11,
    12,
    13,
    15,
    16,
    100,
    101,
    102,
    202,
    203,
    204,
    205,
    206,
    208,
    209,
)
SOURCES = {
    "one stream": [(42, "w")],
    "seeds 0 to 15, interleaved": [(seed, "w") for seed in range(16)],
    "names layers.0.w to layers.15.w, interleaved": [(42, f"layers.{i}.w") for i in range(16)],
}


def words(streams: list[tuple[int, str]]) -> Iterator[bytes]:
    size = BLOCK // len(streams)
    for offset in itertools.count(0, size):
        columns = [sameseed.tensor("bits", size, seed=s, name=n, offset=offset) for s, n in streams]
        yield np.stack(columns, axis=1).tobytes()


def verdicts(streams: list[tuple[int, str]], test: list[str]) -> list[str]:
    command = ["dieharder", "-g", "200", "-Y", "1", "-k", "2", *test]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as process:
        assert process.stdin is not None and process.stdout is not None
        with contextlib.suppress(BrokenPipeError):
            for block in words(streams):
                process.stdin.write(block)
        rows = [line.split("|") for line in process.stdout.read().decode().splitlines()]
    rows = [row for row in rows if len(row) == 6 and row[3].strip().isdecimal()]
    final = {(row[0], row[1]): row[3] for row in rows}  # The last round of each test counts.
    return [row[5].strip() for row in rows if final[row[0], row[1]] == row[3]]


def main() -> int:
    sameseed.set_threads(1)
    tests = [["-a"]] if "--all" in sys.argv else [["-d", str(test)] for test in SELECTION]
    failed = False
    for name, streams in SOURCES.items():
        counts = collections.Counter(
            verdict for test in tests for verdict in verdicts(streams, test)
        )
        print(f"{name}: {dict(counts)}", flush=True)
        failed |= counts["FAILED"] > 0 or counts["PASSED"] == 0
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

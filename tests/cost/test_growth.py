"""Cost grows no faster than the job, work follows cost, and every turn is short.

Valgrind counts the instructions, so a busy machine changes nothing. COST_SEEDS says how many random
cases to try, such as "0:300".
"""

import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

from cost_cases import KNOWN, PLAIN, random_case
from programs import BIN

SMALL, LARGE = 320, 1600
# The last three once grew as the square of n.
SEEDS = [*range(*map(int, os.environ.get("COST_SEEDS", "0:6").split(":"))), 70, 80, 189]


class Cost(NamedTuple):
    work: int
    planning: int
    turns: list[int]

    @property
    def total(self):
        return self.planning + sum(self.turns)


def costs(folder, *cases):
    """Of each case, or None if it is refused."""
    arguments = [word for i, case in enumerate(cases) for word in case.write(folder / str(i))]
    counts = folder / "counts"
    options = ["--dump-after=CostMark", "--combine-dumps=yes", f"--callgrind-out-file={counts}"]
    lines = subprocess.check_output(
        ["valgrind", "-q", "--tool=callgrind", *options, BIN / "cost_probe", *arguments], text=True
    )
    between_marks = map(int, re.findall(r"^totals: (\d+)", counts.read_text(), re.M))
    counts.unlink()
    for line in lines.splitlines():
        _, planning = next(between_marks), next(between_marks)
        if line.startswith("refused"):
            assert "limit" not in line
            yield None
        else:
            work, turns = map(int, line.split()[:2])
            yield Cost(work, planning, [next(between_marks) for _ in range(turns)])


@pytest.fixture(scope="module")
def unit(tmp_path_factory):
    """The instructions of one plain element."""
    (plain,) = costs(tmp_path_factory.mktemp("plain"), PLAIN)
    return sum(plain.turns) / plain.work


@pytest.mark.parametrize("which", [*KNOWN, *SEEDS])
def test_five_times_the_input_costs_about_five_times_as_much(which, unit):
    make = KNOWN.get(which) or (lambda n: random_case(which, n))
    small, large = costs(Path.cwd(), make(SMALL), make(LARGE))
    if which not in KNOWN and None in (small, large):
        pytest.skip("the scaling or the slice does not fit this shape")
    # Sorting and searching add a logarithm.
    assert large.total / small.total < 7.5
    assert max(large.turns) < 100e6
    # A request has some cost of its own, which is not counted.
    real = sum(large.turns) / unit
    assert 1 / 3 < (large.work + 20_000) / (real + 20_000) < 3

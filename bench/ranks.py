"""What check costs one of 10,000 ranks that each hold a row of 1,000 tensors.

This rank does all of its real work. What the others would add to each sum is worked out beforehand,
so the network's time is left out.
"""

import pickle
from collections.abc import Iterator
from typing import Any

import numpy as np

import sameseed
from measure import extra_mib, heading, judge, timed
from sameseed._chosen import Chosen
from sameseed._engine import engine
from sameseed._judging import judge as judging
from sameseed._judging.ranks import Counts, Ranks
from sameseed._judging.tally import Term, count

RANKS, TENSORS, BAD_RANK, BAD_TENSOR = 10_000, 1_000, 7_777, "w.123"

# The tensors have one stream, so that the other ranks' counts are quick to work out.
LOCK = sameseed.lock(
    sameseed.Manifest(f"""
seed: 1
tensors:
  w.{{0..{TENSORS - 1}}}: {{shape: [{RANKS}, 64], init: normal, stream_name: w}}
""")
)
CHOSEN = Chosen(LOCK, None, None, None)
BOXES = [[(rank, rank + 1), (0, 64)] for rank in range(RANKS)]


def shares_in(name: str, ranks: int) -> list[int]:
    tasks = [CHOSEN.plans[name].tasks(box)[0] for box in BOXES[:ranks]]
    return [share for _, share in engine().checksums(tasks)]


def gathered(results: list[Any]) -> Iterator[Counts]:
    """The other ranks' part of the two sums of a gather. This one is the first."""
    pickles = [pickle.dumps((None, result)) for result in results]
    words = [np.frombuffer(data + bytes(-len(data) % 4), np.int32) for data in pickles]
    yield np.array([0, *map(len, words[1:])], np.int32)
    yield np.concatenate([0 * words[0], *words[1:], np.zeros(1, np.int32)])


def others(is_faulty: bool) -> list[Counts]:
    def row(shares: list[int]) -> Counts:
        return count(1, [Term(0, "f32", *pair) for pair in zip(BOXES, shares, strict=True)][1:])

    shares = shares_in("w.0", RANKS)
    counts = row(shares).repeat(TENSORS, 0)
    shares[BAD_RANK] ^= is_faulty
    counts[sorted(CHOSEN.stored).index(BAD_TENSOR)] = row(shares)
    fingerprint = CHOSEN.fingerprint()
    basis = judging._Judge(judging.Report(CHOSEN, []), Ranks(), None, trusts_lock=True).basis()
    return [
        *gathered([(rank, fingerprint, basis, [], 0) for rank in range(RANKS)]),
        counts,
        *gathered(
            [(r, "wrong values" * (r == BAD_RANK), [(BOXES[r], shares[r])]) for r in range(RANKS)]
        ),
    ]


def check(sums: list[Counts]) -> str:
    def look() -> judging.Report:
        chosen = Chosen(LOCK, None, None, None)
        tasks = {name: plan.tasks(BOXES[0])[0] for name, plan in chosen.plans.items()}
        holdings = [
            judging.Holding(name, task, shares_in(name, 1)[0]) for name, task in tasks.items()
        ]
        return judging.Report(chosen, holdings)

    theirs = iter(sums)
    try:
        return judging.judge(look, Ranks(0, 0, RANKS, lambda ours: ours + next(theirs)), None)
    except sameseed.MismatchError as error:
        return str(error)


def measure(what: str, sums: list[Counts], answer: str) -> None:
    judge(f"{what}: memory", [extra_mib(lambda: check(sums))], "MiB", most=100)
    judge(f"{what}: time", [timed(lambda: check(sums))() for _ in range(5)], "s", most=3)
    if not check(sums).endswith(answer):
        raise SystemExit(f"expected {answer!r}, but got {check(sums)!r}")


if __name__ == "__main__":
    heading(f"check on {RANKS:,} ranks of {TENSORS:,} tensors")
    measure("one wrong shard", others(True), f"{BAD_TENSOR}: wrong values on rank {BAD_RANK}")
    measure("all right", others(False), LOCK.digest())

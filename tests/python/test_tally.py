"""Judging shards by one sum, on ranks that are threads."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from checksums import crc64, share
from sameseed._judging.ranks import Ranks
from sameseed._judging.tally import Term, add_up, count, inspect
from sameseed.errors import InputError


def on_ranks(size, work):
    barrier, arrays = threading.Barrier(size, timeout=60), [None] * size

    def run(position):
        def total(counts):
            arrays[position] = counts
            barrier.wait()
            result = np.sum(arrays, 0, np.int32)
            barrier.wait()
            return result

        return work(Ranks(position, position, size, total))

    with ThreadPoolExecutor(size) as pool:
        return list(pool.map(run, range(size)))


def tiling(box, dice):
    axes = [axis for axis, (begin, end) in enumerate(box) if end - begin > 1]
    if not axes or dice.random() < 0.3:
        return [box]
    axis = dice.choice(axes)
    middle = dice.randrange(box[axis][0] + 1, box[axis][1])
    halves = (box[axis][0], middle), (middle, box[axis][1])
    return [b for half in halves for b in tiling([*box[:axis], half, *box[axis + 1 :]], dice)]


def term(values, box):
    index = tuple(slice(*ends) for ends in box)
    places = np.arange(values.size).reshape(values.shape)[index].ravel()
    return Term(0, "f32", box, share(values[index].ravel(), places, values.size))


def total_of(values, terms):
    return add_up(Ranks(), [values.shape], terms)[0].crc64


@pytest.mark.parametrize("seed", range(300))
def test_a_sum_proves_the_right_checksum_or_none(seed):
    dice = random.Random(seed)
    values = np.random.default_rng(seed).random([dice.randint(2, 6) for _ in range(3)], "f4")
    whole, replicas = [(0, size) for size in values.shape], dice.randint(1, 6)
    tiles = [term(values, box) for box in tiling(whole, dice)]
    right = crc64(values.tobytes())
    assert total_of(values, tiles * replicas) == right

    others = [term(values, box) for box in tiling(whole, dice)]
    assert total_of(values, (tiles + others) * replicas) in (None, right)
    assert total_of(values, tiles * replicas + tiles[:1]) in (None, right)
    assert total_of(values, tiles[1:] * replicas) is None
    changed = [tiles[0]._replace(share=tiles[0].share ^ 1), *tiles[1:]]
    assert total_of(values, tiles * replicas + changed * dice.choice([1, replicas])) is None


def test_a_doubled_shard_does_not_make_up_for_a_missing_one():
    values = np.zeros((3, 2), "f4")
    first, second, _ = (term(values, [(row, row + 1), (0, 2)]) for row in range(3))
    assert total_of(values, [first, second, second]) is None


def test_ranks_that_differ_in_dtype_are_noticed():
    terms = [Term(0, dtype, [(0, 1)], 0) for dtype in ("f32", "bf16", "f16")]
    assert add_up(Ranks(), [[1], [1]], terms) == [("", None), (None, None)]


def test_ten_thousand_ranks_add_up_to_one_row():
    values = np.random.default_rng(0).random((100, 4), "f4")
    tiles = [term(values, [(row, row + 1), (0, 4)]) for row in range(100)]
    total = sum(count(1, [tiles[rank % 100]]) for rank in range(10_000))
    assert add_up(Ranks(sum=lambda _: total), [values.shape], [])[0].crc64 == crc64(
        values.tobytes()
    )


def test_an_inspection_names_the_rank_that_differs():
    def work(ranks):
        return inspect(ranks, [4], [Term(0, "f32", [(0, 4)], 7 + (ranks.rank == 23))]).problem

    assert set(on_ranks(40, work)) == {"the replica in rank 23 differs from that in rank 0"}


def test_gathering_sends_each_distinct_result_once_and_shares_a_failure():
    def work(ranks):
        with pytest.raises(InputError, match=r"rank 2: .*zero"):
            ranks.gather(lambda: 1 / (ranks.rank - 2))
        return ranks.gather_distinct(lambda: "x" * (ranks.rank % 3))

    assert on_ranks(7, work) == [["", "x", "xx"]] * 7

"""Reading known_answers.txt."""

import itertools
import json
from pathlib import Path

from tensors import Request

KNOWN_ANSWERS = Path(__file__).resolve().parents[2] / "core" / "format" / "known_answers.txt"


def known_answers():
    lines = [line for line in KNOWN_ANSWERS.read_text().splitlines() if line and line[0] != "#"]
    assert lines  # pytest would skip an empty list, and so pass.
    return lines


def items(text):
    return [item for item in text.strip("[]").split(",") if item]


def parse_box(text, shape):
    box = []
    for span, size in itertools.zip_longest(items(text), shape, fillvalue=":"):
        begin, end = span.split(":")
        box.append(range(int(begin or "0", 0), int(end, 0) if end else size))
    return tuple(box)


def parse_request(text):
    seed, stream, offset, dtype, scaling, shape, box, zero_rows, program = text.split(maxsplit=8)
    shape = tuple(int(size, 0) for size in items(shape))
    stages = [stage.strip() for stage in program.split(";")]
    plain = [stage for stage in stages if not stage.startswith("{")]
    fields = {k: v for stage in stages if stage not in plain for k, v in json.loads(stage).items()}
    initializer, *steps = [None, *plain] if "norm" in fields else plain
    return Request(
        seed=int(seed, 0),
        stream=int(stream, 0),
        offset=int(offset, 0),
        dtype=dtype,
        scaling=scaling,
        shape=shape,
        box=parse_box(box, shape),
        zero_rows=tuple(int(row, 0) for row in items(zero_rows)),
        initializer=initializer,
        steps=tuple(steps),
        **fields,
    )

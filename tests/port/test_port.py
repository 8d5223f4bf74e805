"""A port that shares no code with the library must reproduce every known answer."""

import itertools
from pathlib import Path

import pytest

from tensors import Request, generate

KNOWN_ANSWERS = Path(__file__).resolve().parents[2] / "core" / "format" / "known_answers.txt"


def known_answers():
    lines = KNOWN_ANSWERS.read_text().splitlines()
    cases = [
        pytest.param(line, id=f"line{number}")
        for number, line in enumerate(lines, 1)
        if line.strip() and not line.startswith("#")
    ]
    # pytest would skip an empty list, and so pass.
    assert cases
    return cases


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
    initializer, *steps = program.split(";")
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
    )


@pytest.mark.parametrize("line", known_answers())
def test_known_answer(line):
    request, expected = line.split("->")
    parts = generate(parse_request(request))
    actual = [f"{checksum:016x}" for part in parts for checksum in (part.crc64(), part.share())]
    assert actual == expected.split()

"""A port that shares no code with the library must reproduce every known answer."""

import pytest

from known_answers import known_answers, parse_request
from tensors import generate


@pytest.mark.parametrize("line", known_answers(), ids=lambda line: line.split("->")[0])
def test_known_answer(line):
    request, expected = line.split("->")
    parts = generate(parse_request(request))
    actual = [f"{checksum:016x}" for part in parts for checksum in (part.crc64(), part.share())]
    assert actual == expected.split()

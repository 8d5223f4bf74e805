"""Programs that were written for a release keep working, and get the same weights."""

import json

import pytest
from released_interface import TRACES, signatures

from programs import STORED

RELEASE = STORED.with_name("1.1")


@pytest.mark.parametrize("release", ["1.1", "1.2"])
def test_every_released_call_is_still_accepted(release):
    current = signatures()
    for name, released in json.loads(
        (STORED.with_name(release) / "python.json").read_text()
    ).items():
        positional = [p for p in released if not p.startswith("*")]
        # A parameter may have gained a default, which is marked by an equals sign.
        now = [p if p in released else p.removesuffix("=") for p in current[name]]
        assert now[: len(positional)] == positional, name
        assert set(released) <= set(now), name
        assert all(p.endswith("=") for p in set(current[name]) - set(released)), name


@pytest.mark.parametrize("name", TRACES)
def test_tracing_gives_the_released_digest(name):
    released = json.loads((RELEASE / "traced.json").read_text())
    assert TRACES[name]().digest(seed=42) == released[name]

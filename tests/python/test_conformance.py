"""The conformance suite, through the Python client, with the port as the oracle."""

import functools
import json
import operator
import random

import pytest

import sameseed
from known_answers import known_answers, parse_request
from programs import Server
from tensors import Request, generate


@pytest.fixture(scope="module", params=[1, 3], ids=["one server", "three servers"])
def servers(request, server):
    with Server("--threads", 1) as second, Server("--threads", 3) as third:
        yield [server.address, second.address, third.address][: request.param]


def manifest_of(request):
    fields = {key: str(getattr(request, key)) for key in ("seed", "stream", "offset")}
    fields |= {"dtype": request.dtype, "scaling": request.scaling, "init": request.initializer}
    fields |= {"shape": request.shape, "then": request.steps, "zero_rows": request.zero_rows}
    fields |= {"parts": request.parts, "norm": request.norm, "normalize": request.normalize}
    given = {key: value for key, value in fields.items() if value is not None}
    return sameseed.Manifest(json.dumps({"tensors": {"w": given}}))


def checksums(request, servers):
    """Of the bytes that arrived, which the client has compared with the server's."""
    box = [slice(axis.start, axis.stop) for axis in request.box]
    written = sameseed.write(manifest_of(request), "w.safetensors", slice=box, server=servers)
    return [number for c in written.checksums.values() for number in (c.crc64, c.share)]


def any_request(dice):
    shape = tuple(dice.choice([1, 3, 17, 140]) for _ in range(2))
    dtype, scaling = dice.choice(
        [
            ("f32", "none"),
            ("bf16", "none"),
            ("f64", "none"),
            ("f8_e5m2", "dynamic"),
            ("f8_e4m3fn", "dynamic:row"),
            ("f8_e4m3fnuz", "dynamic:block"),
        ]
    )
    return Request(
        seed=dice.getrandbits(64),
        stream=dice.getrandbits(64),
        offset=dice.choice([0, 3, 2**64 - 50]),
        dtype=dtype,
        scaling=scaling,
        shape=shape,
        box=tuple(range(*sorted(dice.randint(0, size) for _ in range(2))) for size in shape),
        zero_rows=dice.choice([(), (0,)]),
        initializer=dice.choice(["normal", "uniform(-2, 5)", "he_normal", "eye", "constant(-3)"]),
        steps=dice.choice([(), (), ("min(x, 1) / 3",)]),
    )


def test_it_gives_the_known_answers(servers):
    for line in known_answers():
        request, expected = line.split("->")
        numbers = [int(text, 16) for text in expected.split()]
        assert checksums(parse_request(request), servers) == numbers, line


def test_random_slices_equal_the_ports(servers):
    dice = random.Random(len(servers))
    for request in (any_request(dice) for _ in range(60)):
        expected = [number for part in generate(request) for number in (part.crc64(), part.share())]
        assert checksums(request, servers) == expected, request


def test_shares_of_shards_add_up_and_statistics_are_bit_identical(servers):
    dice = random.Random(len(servers))
    for _ in range(15):
        manifest, axis = manifest_of(any_request(dice)), dice.randrange(3)
        write = functools.partial(sameseed.write, manifest, "w.safetensors")
        shards = [write(shard=(rank, 3, axis), server=servers).checksums for rank in range(3)]
        for name, whole in write().checksums.items():
            assert functools.reduce(operator.xor, (s[name].share for s in shards)) == whole.crc64
        assert sameseed.stats(manifest, server=servers) == sameseed.stats(manifest)

"""Load and failure trials with real processes. The tests run them small; bench/ runs them whole."""

import asyncio
import collections
import contextlib
import filecmp
import random
import signal
import time
import zlib

import grpc

from faults import connect, proxy
from programs import Server, one, raw, run, start, stubs, wait_until

# Without these a Python client buffers megabytes of each stream, and so does not stall.
SMALL_WINDOW = [("grpc.http2.bdp_probe", 0), ("grpc.http2.lookahead_bytes", 1 << 16)]


def tensor(elements, seed=42, **fields):
    spec = {"shape": [elements], "seed": seed, "init": {"normal": {}}, **fields}
    return {"format": 1, "tensors": [{"spec": spec}]}


def concurrent_streams(server, count, elements):
    """Opens `count` streams at once, and checks the bytes of each."""
    messages, services = stubs()
    expected = [zlib.crc32(raw(*one("normal", [elements], seed=seed))) for seed in range(4)]

    async def read(stub, index):
        crc = 0
        async for response in stub.Generate(
            messages.GenerateRequest(**tensor(elements, index % 4))
        ):
            crc = zlib.crc32(response.data, crc)
        assert crc == expected[index % 4]

    async def read_all():
        options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
        channels = [grpc.aio.insecure_channel(server.address, options) for _ in range(count)]
        await asyncio.gather(*(read(services.SameseedStub(c), i) for i, c in enumerate(channels)))
        await asyncio.gather(*(channel.close() for channel in channels))

    asyncio.run(read_all())


@contextlib.contextmanager
def stalled_readers(server, count):
    """Streams that are opened and never read."""
    messages, services = stubs()
    with connect(server.address, *SMALL_WINDOW) as channel:
        stub = services.SameseedStub(channel)
        calls = [stub.Generate(messages.GenerateRequest(**tensor(1 << 36))) for _ in range(count)]
        for call in calls:
            call.initial_metadata()
        yield calls


def interrupted_download(folder, interrupt, flags=(), elements=40_000_000):
    """Downloads from two replicas, calls `interrupt` with them in mid-stream, and checks the file.

    Returns whether the first replica had a stream under way at that moment.
    """
    request = one("normal", [elements])
    expected, actual = folder / "expected.bin", folder / "actual.bin"
    if not expected.exists():
        run("gen", *request, "-o", expected)
    with Server(*flags) as first, Server(*flags) as second:
        client = start(
            "gen", *request, "--server", f"{first.address},{second.address}", "-o", actual
        )
        wait_until(lambda: first.metric("sent_bytes_total") > 0 or client.poll() is not None)
        under_way = client.poll() is None
        interrupt(first, second)
        _, errors = client.communicate(timeout=60)
    assert client.returncode == 0, errors
    assert filecmp.cmp(expected, actual, shallow=False)
    actual.unlink()
    return under_way


def frozen_behind(proxy_for, elements=20_000_000):
    """Freezes the replica that serves a stream through a proxy, and checks the bytes.

    `proxy_for` takes the two replicas' addresses. Returns the seconds from then to the end.
    """
    request = one("normal", [elements])
    with Server() as first, Server() as second, proxy_for(first.address, second.address) as address:
        client = start("gen", *request, "--server", address, "-o", "-")
        head = client.stdout.raw.read(4096)
        busy = max(first, second, key=lambda server: server.metric("sent_bytes_total"))
        busy.process.send_signal(signal.SIGSTOP)
        frozen = time.monotonic()
        rest, errors = client.communicate(timeout=120)
        seconds = time.monotonic() - frozen
        busy.kill()
    assert client.returncode == 0, errors
    assert head + rest == raw(*request)
    return seconds


def damaged_download(server, folder, fault, at, upstream=False):
    """Returns the exit status: 0 with the right file, or else there must be no file."""
    request = one("normal", [300_000], "--name", "weight")
    path = folder / f"{fault}-{at}-{upstream}.bin"
    with proxy(server.address, fault, at, upstream and b"weight") as (address, struck):
        result = run("gen", *request, "--server", address, "-o", path, status=None)
    assert struck.is_set()
    if result.returncode == 0:
        assert path.read_bytes() == raw(*request)
    else:
        assert result.returncode == 3 and not path.exists(), result.stderr
    return result.returncode


def _scramble(message, dice):
    """Sets some fields to awkward values, at any depth."""
    awkward = {
        "integer": [0, 1, 2, 3, 17, 2**31 - 1],
        "wide": [0, 1, 2, 3, 129, 2**31, 2**32, 2**60, 2**63, 2**64 - 1],
        "real": [0.0, -0.0, 1.0, -1.0, 1e-320, 1e38, 1e308, float("inf"), float("nan")],
        "text": ["", "x", "log(x)", "normal(", "eye", "(" * 99, "a\n\x1b[2J", "\u202e" * 2000],
    }
    for field in dice.sample(
        list(message.DESCRIPTOR.fields), min(len(message.DESCRIPTOR.fields), 1)
    ):
        value = getattr(message, field.name)
        if field.message_type:
            child = value if not field.is_repeated else value[0] if value else value.add()
            child.SetInParent()
            _scramble(child, dice)
            continue
        kinds = {
            field.CPPTYPE_UINT64: "wide",
            field.CPPTYPE_DOUBLE: "real",
            field.CPPTYPE_STRING: "text",
        }
        choice = dice.choice(awkward[kinds.get(field.cpp_type, "integer")])
        if field.is_repeated:
            value.append(choice)
        else:
            setattr(message, field.name, choice)


def malformed_requests(server, count, seed=1):
    """Sends scrambled and corrupted requests to a server with a low work limit; counts statuses."""
    messages, _ = stubs()
    dice = random.Random(seed)
    statuses = collections.Counter()
    with connect(server.address) as channel:
        for _ in range(count):
            name = dice.choice(["Generate", "Checksum", "Stats"])
            request = getattr(messages, f"{name}Request")(
                **tensor(6, dtype=dice.choice([1, 2, 10]))
            )
            request.tensors[0].spec.shape.append(5)
            for _ in range(dice.randint(1, 4)):
                _scramble(dice.choice([request, request.tensors[0], request.tensors[0].spec]), dice)
            data = bytearray(request.SerializeToString())
            for _ in range(dice.choice([0, 0, 1, 3])):
                data[dice.randrange(len(data))] = dice.randrange(256)
            try:
                list(channel.unary_stream(f"/sameseed.v1.Sameseed/{name}")(bytes(data), timeout=60))
                statuses["OK"] += 1
            except grpc.RpcError as error:
                assert error.details(), data
                statuses[error.code().name] += 1
    assert statuses.keys() == {"OK", "INVALID_ARGUMENT"}, statuses
    return statuses

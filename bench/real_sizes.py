"""The service at real sizes: 10,000 ranks, and small requests beside the costliest ones."""

import contextlib
import itertools
import json
import threading
from collections.abc import Iterator
from typing import Any

from measure import ROOT, heading, judge, timed

# isort: split
import trials
from cost_cases import KNOWN, random_case
from faults import connect
from large_models import reports_of
from programs import Server, peak_memory, stubs

RANKS = 10_000
# The random cases of tests/cost that had the longest turns.
WORST_SEEDS: tuple[int, ...] = (19, 153, 168)

messages, services = stubs()


def check_many_ranks() -> None:
    model = {"manifest": (ROOT / "examples/llama3-8b.yaml").read_text()}
    first = messages.CheckRequest(model=model).SerializeToString()
    for what, axis, field in (("rows", 0, "crc64"), ("columns", 1, "share")):
        with Server() as server, connect(server.address) as channel:
            stub = services.SameseedStub(channel)
            reports = [r.SerializeToString() for r in reports_of(stub, model, RANKS, axis, field)]
        with Server() as server, connect(server.address) as channel:
            services.SameseedStub(channel).Checksum(messages.ChecksumRequest(model=model))
            call = channel.stream_stream("/sameseed.v1.Sameseed/StreamCheck")

            def check(call: Any = call, reports: list[bytes] = reports) -> None:
                *_, last = call(iter([first, *reports]))
                assert messages.CheckResponse.FromString(last).ok

            seconds = [timed(check)() for _ in range(3)]
            judge(f"Llama 3 8B on 10,000 ranks, by {what}", seconds, "s", most=10)
            judge(
                "the server's memory", [peak_memory(server.process.pid) / 2**20], "MiB", most=2048
            )


@contextlib.contextmanager
def kept_busy(address: str, model: dict[str, str]) -> Iterator[None]:
    """Two clients ask for a model's checksums again and again, each time with another seed."""
    stop, seeds = threading.Event(), itertools.count()

    def ask() -> None:
        with connect(address) as channel:
            while not stop.is_set():
                request = messages.ChecksumRequest(model={**model, "seed": next(seeds)})
                services.SameseedStub(channel).Checksum(request)

    threads = [threading.Thread(target=ask) for _ in range(2)]
    for thread in threads:
        thread.start()
    yield
    stop.set()
    for thread in threads:
        thread.join()


def beside_the_costliest() -> None:
    cases = {what: make(4096) for what, make in KNOWN.items()}
    cases |= {f"random case {seed}": random_case(seed, 4096) for seed in WORST_SEEDS}
    small = messages.GenerateRequest(**trials.tensor(1000))
    with Server() as server, connect(server.address) as channel:
        call = timed(lambda: list(services.SameseedStub(channel).Generate(small)))
        for what, case in cases.items():
            model = {"manifest": json.dumps({"tensors": case.tensors})}
            if case.layout:
                model["layout"] = json.dumps({"layout": 1, "tensors": case.layout})
            with kept_busy(server.address, model):
                p99 = 1e3 * sorted(call() for _ in range(500))[494]
            judge(f"a small request's p99 beside {what}", [p99], "ms", most=50)


def main() -> None:
    heading("The service at real sizes")
    beside_the_costliest()
    check_many_ranks()


if __name__ == "__main__":
    main()

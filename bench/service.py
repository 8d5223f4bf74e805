"""The server on loopback: throughput, memory, latency under load, and the failure trials."""

import collections
import contextlib
import functools
import json
import subprocess
import tempfile
from pathlib import Path

from files import many_tensors
from measure import ROOT, SAMESEED, command, heading, interleave, judge, peak_mib, ratio, timed

# isort: split
import proxies
import trials
from faults import connect
from programs import Server, free_port, one, peak_memory, start, stubs

MIB = 1 << 20


def iperf3(size: int) -> float:
    port = str(free_port())
    serve = ["iperf3", "-s", "-1", "-B", "127.0.0.1", "-p", port, "--forceflush"]
    with subprocess.Popen(serve, stdout=subprocess.PIPE) as server:
        assert server.stdout is not None
        server.stdout.readline()
        output = subprocess.check_output(
            ["iperf3", "-c", "127.0.0.1", "-p", port, "-n", str(size), "-J"]
        )
        server.communicate()
    return 8 * size / float(json.loads(output)["end"]["sum_received"]["bits_per_second"])


def throughput(folder: Path) -> None:
    with Server() as server:
        remote = ["--server", server.address]
        size = 2 << 30
        stream = command(SAMESEED, "gen", *one("normal", [size // 4]), *remote, "-o", "/dev/null")
        samples = interleave({"ours": stream, "iperf3": lambda: iperf3(size)}, 5)
        judge("streaming normal f32", [size / s / 1e9 for s in samples["ours"]], "GB/s")
        judge("that, against iperf3", ratio(samples, "iperf3", "ours"), "x", 0.7)

        (folder / "null.safetensors").symlink_to("/dev/null")
        small = [
            SAMESEED,
            "gen",
            many_tensors(folder / "m.yaml", 10_000, 1000),
            "-o",
            folder / "null.safetensors",
        ]
        samples = interleave({"local": command(*small), "remote": command(*small, *remote)}, 7)
        judge(
            "10,000 tensors of 1,000 elements",
            ratio(samples, "remote", "local"),
            "x local time",
            most=2,
        )

        llama = [
            SAMESEED,
            "gen",
            ROOT / "examples/llama3-8b.yaml",
            "-o",
            folder / "null.safetensors",
        ]
        judge("Llama 3 8B (16 GB), client", [peak_mib(*llama, *remote)], "MiB", most=256)
        judge("Llama 3 8B, server", [peak_memory(server.process.pid) / MIB], "MiB", most=256)


def heavy_work(folder: Path) -> dict[str, list[object]]:
    """Requests of each kind that keep a server busy for as long as they are measured."""
    return {
        "a huge hash": ["hash", *one("normal", [1 << 40])],
        "steps": ["hash", *one("normal", [1 << 36], "--then", "log(exp(x))")],
        "one column": ["hash", *one("normal", [1 << 34, 4096], "--slice", ":,7")],
        "a tall orthogonal": ["hash", *one("orthogonal", [1 << 20, 64])],
        "a square orthogonal": ["hash", *one("orthogonal", [6000, 6000])],
        "statistics": ["stats", *one("normal", [1 << 38])],
        "100,000 tensors": ["hash", many_tensors(folder / "many.yaml", 100_000, 1 << 20)],
    }


def latency(folder: Path) -> None:
    messages, services = stubs()
    request = messages.GenerateRequest(**trials.tensor(1000))
    with Server() as server, connect(server.address) as channel:
        stub = services.SameseedStub(channel)
        call = timed(lambda: list(stub.Generate(request)))

        def p99() -> float:
            return 1e3 * sorted(call() for _ in range(500))[494]

        judge("a small request's p99 on an idle server", [p99()], "ms")
        for what, words in heavy_work(folder).items():
            with contextlib.ExitStack() as stack:
                for seed in (1, 2):
                    client = start(*words, "--seed", seed, "--server", server.address)
                    stack.callback(client.communicate)
                    stack.callback(client.kill)
                trials.wait_until(lambda: server.metric("active_requests") > 1)
                judge(f"that, beside two of {what}", [p99()], "ms", most=100)
            trials.wait_until(lambda: server.metric("active_requests") == 0)

        llama = {"manifest": (ROOT / "examples/llama3-8b.yaml").read_text()}
        digest = timed(lambda: stub.Checksum(messages.ChecksumRequest(model=llama)))
        judge("the digest of Llama 3 8B", [digest()], "s")
        judge("that, from the cache", [1e3 * digest() for _ in range(21)], "ms", most=50)


def behind_proxies() -> None:
    for program in filter(proxies.installed, proxies.DEFAULTS):
        configs = {"default": proxies.DEFAULTS[program], "deployed": proxies.deployed(program)}
        for kind, config in configs.items():
            behind = functools.partial(proxies.behind, program, config)
            seconds = [trials.frozen_behind(behind) for _ in range(3)]
            judge(f"leaving a frozen replica behind {program}, {kind}", seconds, "s", most=15)


def load() -> None:
    with Server() as server:
        trials.concurrent_streams(server, 1000, 1 << 20)
        judge(
            "1,000 streams of 4 MiB at once, all correct",
            [peak_memory(server.process.pid) / MIB],
            "MiB",
            most=512,
        )
    with Server("--drain-timeout", 0) as server, trials.stalled_readers(server, 200):
        trials.concurrent_streams(server, 10, 1 << 22)
        judge(
            "200 stalled readers, with others served",
            [peak_memory(server.process.pid) / MIB],
            "MiB",
            most=512,
        )
    with Server("--max-work", 100_000) as server:
        trials.malformed_requests(server, 10_000, seed=0)
        before = peak_memory(server.process.pid)
        statuses = dict(trials.malformed_requests(server, 100_000))
        growth = (peak_memory(server.process.pid) - before) / MIB
        judge(f"100,000 malformed requests: {statuses}", [growth], "MiB of growth", most=16)


def failures(folder: Path) -> None:
    struck = 0
    while struck < 50:
        struck += trials.interrupted_download(folder, lambda first, _: first.kill())
    judge(
        "the same file after SIGKILL of one of two replicas in mid-stream",
        [struck],
        "times of 50",
        50,
    )
    with Server() as server:
        statuses = collections.Counter(
            trials.damaged_download(server, folder, fault, at)
            for fault in ("flip", "drop", "repeat")
            for at in range(1000, 1_200_000, 60_001)
        )
    # The trial itself fails on a wrong file.
    judge(f"a damaging proxy: {statuses[3]} clean failures, and", [statuses[0]], "right files")


def main() -> None:
    heading("Service")
    with tempfile.TemporaryDirectory() as folder:
        throughput(Path(folder))
        latency(Path(folder))
        behind_proxies()
        load()
        failures(Path(folder))


if __name__ == "__main__":
    main()

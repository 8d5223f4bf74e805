"""No request that a server admits, and no flood of connections, may harm the others."""

import contextlib
import json
import socket
import subprocess

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

import trials
from faults import connect
from programs import BIN, Server, one, peak_memory, run, start, stubs, wait_until
from trials import tensor

messages, services = stubs()
SMALL = ["hash", *one("normal", [4])]


def test_a_server_without_descriptors_says_so_and_recovers():
    def is_healthy():
        probe = [BIN / "sameseed-server", "--probe", server.ready["health"]]
        return subprocess.run(probe, capture_output=True).returncode == 0

    limit = ["prlimit", "--nofile=64"]
    with Server("--health-listen", "127.0.0.1:0", launcher=limit) as server:
        host, port = server.address.split(":")
        with contextlib.ExitStack() as stack:
            for _ in range(100):
                stack.enter_context(socket.create_connection((host, int(port))))
            wait_until(lambda: server.log("not_serving"))
            assert not is_healthy()
            health = health_pb2_grpc.HealthStub(
                stack.enter_context(connect(server.ready["health"]))
            )
            alive = health.Check(health_pb2.HealthCheckRequest(service="liveness"))
            assert alive.status == health_pb2.HealthCheckResponse.SERVING
        wait_until(is_healthy)
        assert run(*SMALL, "--server", server.address).stdout == run(*SMALL).stdout


def many_tensors():
    scaled = {"dtype": "DTYPE_F8_E4M3FN", "scaling": "SCALING_DYNAMIC_BLOCK"}
    spec = {"shape": [1] * 16, "seed": 1, "init": {"expression": "normal"}, **scaled}
    return {"format": 1, "tensors": [{"spec": spec}] * 100_000}


def a_long_range():
    return {
        "model": {"manifest": "seed: 1\ntensors:\n  w{1..999999}:\n    {shape: [], init: ones}"}
    }


def many_aliases():
    lists = "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(7))
    return {"model": {"manifest": f"a0: &a0 [x]\n{lists}"}}


@pytest.mark.skipif("sanitize" in str(BIN), reason="the sanitizers take memory of their own")
@pytest.mark.parametrize("request_fields", [many_tensors, a_long_range, many_aliases])
def test_requests_are_expanded_within_the_memory_budget(request_fields):
    request = messages.ChecksumRequest(**request_fields())
    with (
        Server("--threads", 8, "--memory-budget", "128MiB") as server,
        connect(server.address) as channel,
    ):
        calls = [services.SameseedStub(channel).Checksum.future(request) for _ in range(8)]
        codes = {call.code().name for call in calls}
        assert codes <= {"OK", "RESOURCE_EXHAUSTED", "INVALID_ARGUMENT"}
        assert peak_memory(server.process.pid) < (128 + 96) << 20
        run(*SMALL, "--server", server.address)


def test_tall_orthogonals_let_a_small_request_by_and_hear_their_cancellation():
    with Server("--threads", 2) as server:
        tall = [one("orthogonal", [3 << 20, 16], seed=seed) for seed in (1, 2)]
        clients = [start("hash", *flags, "--server", server.address) for flags in tall]
        wait_until(lambda: server.metric("reserved_memory_bytes") > 1 << 29)
        run(*SMALL, "--server", server.address)
        for client in clients:
            assert client.poll() is None
            client.kill()
            client.communicate()
        wait_until(lambda: server.metric("active_requests") == 0)
        wait_until(lambda: [r["code"] for r in server.log("request")].count("CANCELLED") == 2)


def test_a_glob_that_takes_long_to_match_holds_up_nobody():
    manifest = "seed: 1\ntensors:\n  w{1..200}:\n    {shape: [], init: ones}"
    request = messages.ListTensorsRequest(model={"manifest": manifest, "only": ["*[{0..999999}]z"]})
    with Server("--threads", 1) as server, connect(server.address) as channel:
        call = services.SameseedStub(channel).ListTensors.future(request)
        wait_until(lambda: server.metric("active_requests") == 1)
        run(*SMALL, "--server", server.address)
        assert call.cancel()
        wait_until(lambda: server.metric("active_requests") == 0)


def test_queued_and_long_work_sends_progress():
    with Server("--max-active", 1) as server, connect(server.address) as channel:
        stub = services.SameseedStub(channel)
        running = stub.StreamChecksum(messages.ChecksumRequest(**tensor(1 << 40)))
        assert "sameseed-progress" in dict(running.initial_metadata())
        first, second = next(running).progress, next(running).progress
        assert first.done < second.done < second.total and not second.queued

        large = messages.GenerateRequest(**tensor(10**6))
        queued = stub.Generate(large, metadata=[("sameseed-progress", "1")])
        assert next(queued).progress.queued
        as_of_release_1 = stub.Generate(large)
        assert "sameseed-progress" not in dict(as_of_release_1.initial_metadata())
        assert next(queued).progress.queued and next(queued).progress.queued
        running.cancel()
        queued.cancel()
        assert all(response.segments for response in as_of_release_1)


def test_a_stock_retry_policy_tries_a_refused_call_again():
    policy = {
        "maxAttempts": 3,
        "initialBackoff": "0.01s",
        "maxBackoff": "0.01s",
        "backoffMultiplier": 1,
        "retryableStatusCodes": ["RESOURCE_EXHAUSTED"],
    }
    config = json.dumps({"methodConfig": [{"name": [{}], "retryPolicy": policy}]})
    with (
        Server("--max-active", 1, "--max-queue", 0, "--drain-timeout", 0) as server,
        trials.stalled_readers(server, 1),
        connect(server.address, ("grpc.service_config", config)) as channel,
    ):
        with pytest.raises(grpc.RpcError, match="full"):
            list(services.SameseedStub(channel).Generate(messages.GenerateRequest(**tensor(10**6))))
        wait_until(lambda: len(server.log("request")) == 3)


@pytest.mark.parametrize("width", [1, 16, 17, 33, 100])
def test_narrow_slices_count_for_more_against_the_work_limit(width):
    with Server("--max-work", 1000 * width) as server:
        remote = ["--server", server.address]
        run("hash", *one("normal", [1000, width]), *remote)
        columns = one("normal", [1000, 4096], "--slice", f":,7:{7 + width}")
        assert "raise its --max-work" in run("hash", *columns, *remote, status=2).stderr

"""Through real proxies, at their default settings and with those under deploy/."""

import functools
import signal
from pathlib import Path

import grpc
import pytest

import proxies
import trials
from faults import connect
from programs import EXAMPLES, Server, one, report, run, stubs


@pytest.fixture(params=proxies.DEFAULTS)
def program(request):
    if not proxies.installed(request.param):
        pytest.skip(f"no {request.param}")
    return request.param


@pytest.fixture(params=["default", "deployed"])
def behind(request, program):
    config = proxies.DEFAULTS[program] if request.param == "default" else proxies.deployed(program)
    return functools.partial(proxies.behind, program, config)


def test_a_model_of_many_tensors_fits_the_proxys_limits(behind, server):
    Path("m.yaml").write_text(
        f"seed: 1\ntensors:\n  {'w' * 99}.{{1..20000}}: {{shape: [3], init: normal}}"
    )
    with behind(server.address, server.address) as address:
        run("gen", "m.yaml", "--server", address, "-o", "m.safetensors")
        assert report("hash", "m.yaml", "--server", address) == report("hash", "m.yaml")
    run("verify", "m.safetensors", "--manifest", "m.yaml")


def test_a_stream_leaves_a_frozen_replica(behind):
    trials.frozen_behind(behind)


def test_a_replica_that_was_frozen_from_the_start_is_passed_over(behind, server):
    request = ["hash", EXAMPLES / "tiny-llama.yaml"]
    with Server() as frozen, behind(frozen.address, server.address) as address:
        frozen.process.send_signal(signal.SIGSTOP)
        assert report(*request, "--server", address) == report(*request)


@pytest.mark.parametrize("command", ["hash", "stats"])
def test_long_work_outlasts_the_proxys_timeout(program, command):
    request = [command, *one("normal", [10**8 if command == "hash" else 4 * 10**7])]
    with (
        Server("--cpu-target", "scalar", "--threads", 1) as slow,
        proxies.behind(program, proxies.impatient(program), slow.address, slow.address) as address,
    ):
        assert report(*request, "--server", address) == report(*request)
        slow.stop()
        assert {line["code"] for line in slow.log("request")} == {"OK"}


@pytest.mark.skipif(not proxies.installed("nginx"), reason="no nginx")
def test_a_request_over_the_proxys_limit_is_named_and_fits_the_deployed_one(server):
    values = ", ".join(["0.1"] * 200_000)
    Path("m.yaml").write_text(
        f"seed: 1\ntensors:\n  w:\n    shape: [200000]\n    init: literal([{values}])"
    )
    with proxies.behind("nginx", proxies.DEFAULTS["nginx"], *[server.address] * 2) as address:
        assert "client_max_body_size" in run("hash", "m.yaml", "--server", address, status=3).stderr
    with proxies.behind("nginx", proxies.deployed("nginx"), *[server.address] * 2) as address:
        assert report("hash", "m.yaml", "--server", address) == report("hash", "m.yaml")


def test_a_stock_client_gets_a_refusals_own_status(behind, server):
    messages, services = stubs()
    request = messages.ChecksumRequest(**trials.tensor(1, None))
    with (
        behind(server.address, server.address) as address,
        connect(address) as channel,
        pytest.raises(grpc.RpcError, match="seed: is required"),
    ):
        services.SameseedStub(channel).Checksum(request)

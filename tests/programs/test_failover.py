"""Whatever happens to replicas or to the network, the file is right or there is none."""

import contextlib
import os
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import trials
from faults import odd_replica
from programs import Server, free_port, one, raw, report, run, start

REQUEST = one("normal", [3000, 4000])


def free_address():
    return f"127.0.0.1:{free_port()}"


def restart_in_turn(*servers):
    for server in servers:
        server.stop()
        server.__init__("--drain-timeout", 0, listen=server.address)


@pytest.mark.parametrize(
    "interrupt",
    [
        lambda first, _: first.kill(),
        lambda first, _: first.process.send_signal(signal.SIGSTOP),
        restart_in_turn,
    ],
    ids=["killed", "frozen", "rolling restart"],
)
def test_losing_a_replica_in_mid_stream_changes_nothing(tmp_path, interrupt):
    slow = ["--cpu-target", "scalar", "--threads", 1, "--drain-timeout", 0]
    assert trials.interrupted_download(tmp_path, interrupt, slow, 20_000_000)


def test_frozen_replicas_do_not_keep_a_healthy_one_from_being_used():
    with contextlib.ExitStack() as stack:
        healthy, *frozen = (stack.enter_context(Server()) for _ in range(6))
        for server in frozen:
            server.process.send_signal(signal.SIGSTOP)
        addresses = ",".join(server.address for server in (*frozen, healthy))
        assert report("hash", *REQUEST, "--server", addresses) == report("hash", *REQUEST)


def test_time_spent_working_does_not_use_up_the_clients_patience():
    with contextlib.ExitStack() as stack:
        alive = [stack.enter_context(Server("--threads", 1)) for _ in range(3)]
        # One scale for the whole tensor, so that the request is one call.
        endless = one("normal", [1 << 39], "--dtype", "f8_e5m2", "--scaling", "dynamic")
        client = start("hash", *endless, "--server", ",".join(s.address for s in alive))
        try:
            for seconds in (0, 17, 0):
                trials.wait_until(lambda: any(s.metric("active_requests") for s in alive))
                (busy,) = (s for s in alive if s.metric("active_requests"))
                time.sleep(seconds)
                busy.kill()
                alive.remove(busy)
        finally:
            client.kill()
            client.communicate()


def test_a_lone_server_that_drains_finishes_the_command():
    request = one("normal", [40_000_000])
    with Server("--cpu-target", "scalar", "--threads", 1) as server:
        client = start("hash", *request, "--server", server.address)
        trials.wait_until(lambda: server.metric("active_requests") == 2)
        server.stop()
        assert client.communicate(timeout=30)[0].decode() == run("hash", *request).stdout


def test_one_request_is_spread_over_all_replicas():
    with Server() as first, Server() as second:
        both = f"{first.address},{second.address}"
        request = one("normal", [30_000, 10_000], "--slice", ":,7:")
        assert report("hash", *request, "--server", both) == report("hash", *request)
        assert first.metric("work_total") > 0 and second.metric("work_total") > 0


def test_a_server_that_is_still_starting_is_waited_for():
    address = free_address()
    client = start("gen", *one("normal", [9]), "--server", address, "-o", "-")
    with Server(listen=address):
        assert client.communicate(timeout=30)[0] == raw(*one("normal", [9]))


def test_losing_every_replica_exits_3_and_leaves_no_file():
    with Server("--cpu-target", "scalar") as server:
        servers = f"{server.address},{free_address()}"
        client = start("gen", *one("normal", [10**8]), "--server", servers, "-o", "w.npy")
        trials.wait_until(lambda: server.metric("sent_bytes_total") > 0)
        server.kill()
        _, errors = client.communicate(timeout=30)
    assert client.returncode == 3 and server.address.encode() in errors
    assert not os.listdir()


def test_a_replica_without_the_format_is_skipped(server):
    with odd_replica(server.address, formats=[2], seed_error=1) as later:
        assert raw(*REQUEST, "--server", f"{later},{server.address}") == raw(*REQUEST)
        assert (
            "does not serve format 1" in run("hash", *REQUEST, "--server", later, status=3).stderr
        )


def test_damaged_bytes_are_data_loss_with_both_values(server):
    with odd_replica(server.address, flip_data=True) as damaged:
        errors = run(
            "gen", *one("normal", [99]), "--server", damaged, "-o", "w.npy", status=3
        ).stderr
    values = re.findall(r"\b[0-9a-f]{16}\b", errors)
    assert "DATA_LOSS" in errors and len(set(values)) == 2 and not os.listdir()
    assert report("hash", *one("normal", [99]))["tensors"][0]["crc64"] in values


@pytest.mark.parametrize("where", ["local", "replica"])
def test_confirming_catches_a_faulty_machine(server, where):
    with odd_replica(server.address, seed_error=1) as faulty, Server() as healthy:
        servers = faulty if where == "local" else f"{faulty},{server.address}"
        arguments = ["gen", *one("normal", [99]), "--confirm", where, "-o", "w.npy", "--server"]
        assert "one machine is faulty" in run(*arguments, servers, status=3).stderr
        assert not os.listdir()
        run(*arguments, f"{healthy.address},{server.address}")


def test_a_proxy_that_damages_bytes_never_yields_a_wrong_file(server, tmp_path):
    cases = [
        (fault, at, False) for fault in ("flip", "drop", "repeat", "cut") for at in (20, 700_000)
    ]
    cases += [("flip", at, True) for at in range(-15, 15, 3)]  # Round the name.
    with ThreadPoolExecutor(len(cases)) as pool:
        statuses = pool.map(lambda case: trials.damaged_download(server, tmp_path, *case), cases)
    outcome = dict(zip(cases, statuses, strict=True))
    assert outcome["cut", 700_000, False] == 0
    assert outcome["flip", 700_000, False] == 3


def test_a_server_of_release_1_0_is_passed_over_and_its_user_told_to_upgrade(server):
    arguments = ["hash", *one("normal", [4]), "--server"]
    with odd_replica(server.address, version="1.0.0") as old:
        assert "upgrade it to 1.1 or later" in run(*arguments, old, status=3).stderr
        run(*arguments, f"{old},{server.address}")

"""Release 1.0's clients with today's server, and today's clients with its server."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

import trials
from programs import (
    BIN,
    ENVIRONMENT,
    EXAMPLES,
    STORED,
    Server,
    one,
    output,
    run,
    start,
    unsealed,
    wait_until,
)

RELEASED = Path(os.environ.get("SAMESEED_RELEASED", "/nowhere"))
pytestmark = pytest.mark.skipif(not RELEASED.exists(), reason="release 1.0 has not been built")
MODEL = STORED / "model.yaml"
PAIRS = {"old client": (RELEASED, BIN), "old server": (BIN, RELEASED)}
both_ways = pytest.mark.parametrize(("client", "served_by"), PAIRS.values(), ids=PAIRS)


def ask(client, *arguments):
    return output(client / "sameseed", *arguments, env=ENVIRONMENT)


@both_ways
def test_every_command_gives_the_local_answer(client, served_by):
    with Server(folder=served_by) as server:
        remote = ["--server", server.address]
        for command in (["hash", MODEL], ["hash", MODEL, "--shard", "1/2"], ["stats", MODEL]):
            assert ask(client, *command, *remote, "--json") == ask(client, *command, "--json")
        ask(client, "gen", MODEL, *remote, "--confirm", "local", "-o", "m.safetensors")
        ask(client, "lock", MODEL, *remote, "-o", "m.lock")
    assert Path("m.safetensors").read_bytes() == (STORED / "model.safetensors").read_bytes()
    assert unsealed(Path("m.lock").read_text()) == (STORED / "model.lock").read_text()


@pytest.mark.parametrize(
    ("python", "served_by"), [(RELEASED / "python", BIN), (sys.executable, RELEASED)], ids=PAIRS
)
def test_the_python_clients_work(python, served_by):
    script = """if True:
        import sameseed, sys
        model = sameseed.Manifest.load(sys.argv[1])
        assert model.digest(server=sys.argv[2]) == model.digest()
        here, there = model.arrays(), model.arrays(server=sys.argv[2])
        assert all(here[name].tobytes() == there[name].tobytes() for name in here)"""
    with Server(folder=served_by) as server:
        subprocess.run([python, "-c", script, MODEL, server.address], check=True)


@both_ways
def test_a_long_wait_in_the_queue_is_not_death(client, served_by):
    """Release 1.0 waits 10 s for headers, pings every 2 s, and sends nothing while it works."""
    request = ["hash", *one("normal", [10**6])]
    with Server("--max-active", 1, folder=served_by) as server:
        with trials.stalled_readers(server, 1):
            words = map(str, [client / "sameseed", *request, "--server", server.address])
            waiting = subprocess.Popen(list(words), stdout=subprocess.PIPE, text=True)
            wait_until(lambda: server.metric("queued_requests") == 1)
            time.sleep(20)
        assert waiting.communicate(timeout=30)[0] == ask(client, *request)
        server.stop()
        assert [r["code"] for r in server.log("request") if "Checksum" in r["method"]] == ["OK"]


def test_old_and_new_replicas_share_a_request(server):
    request = ["hash", EXAMPLES / "gpt2.yaml"]
    with Server(folder=RELEASED) as old:
        both = ["--server", f"{old.address},{server.address}", "--confirm", "replica"]
        assert run(*request, *both).stdout == run(*request).stdout


@pytest.mark.parametrize(
    "entry",
    [
        "init: normal, parts: [{slice: '0:1', init: ones}]",
        "init: normal, normalize: [1]",
        "init: normal, dtype: f8_e4m3fn, scaling: mx",
        "init: normal, dtype: f4_e2m1fn, scaling: nvfp4",
    ],
)
def test_release_1_refuses_what_is_new(entry):
    Path("m.yaml").write_text(f"seed: 1\ntensors:\n  w: {{shape: [4, 32], {entry}}}")
    run("lock", "m.yaml", "-o", "m.lock")
    Path("m.lock").write_text(unsealed(Path("m.lock").read_text()))
    assert subprocess.run([RELEASED / "sameseed", "hash", "m.lock"]).returncode == 2
    with Server(folder=RELEASED) as old:
        client = start("hash", "m.yaml", "--server", old.address)
        printed, _ = client.communicate(timeout=30)
    assert client.returncode == 2 and not printed

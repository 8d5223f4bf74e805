"""The clients of each release with today's server, and today's clients with each one's server."""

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
    unsealed,
    wait_until,
)

FIRST, SECOND = (
    Path(os.environ.get(name, "/nowhere"))
    for name in ("SAMESEED_RELEASED", "SAMESEED_RELEASED_1_1")
)
pytestmark = pytest.mark.skipif(not SECOND.exists(), reason="the releases have not been built")
MODEL = STORED / "model.yaml"
PAIRS = {"1.0 client": (FIRST, BIN), "1.1 client": (SECOND, BIN), "1.1 server": (BIN, SECOND)}
each_pair = pytest.mark.parametrize(("client", "served_by"), PAIRS.values(), ids=PAIRS)


def ask(client, *arguments):
    return output(client / "sameseed", *arguments, env=ENVIRONMENT)


@each_pair
def test_every_command_gives_the_local_answer(client, served_by):
    with Server(folder=served_by) as server:
        remote = ["--server", server.address]
        for command in (["hash", MODEL], ["hash", MODEL, "--shard", "1/2"], ["stats", MODEL]):
            assert ask(client, *command, *remote, "--json") == ask(client, *command, "--json")
        ask(client, "gen", MODEL, *remote, "--confirm", "local", "-o", "m.safetensors")
        ask(client, "lock", MODEL, *remote, "-o", "m.lock")
    assert Path("m.safetensors").read_bytes() == (STORED / "model.safetensors").read_bytes()
    assert unsealed(Path("m.lock").read_text()) == (STORED / "model.lock").read_text()


@each_pair
def test_the_python_clients_work(client, served_by):
    python = sys.executable if client == BIN else client / "python"
    script = """if True:
        import sameseed, sys
        model = sameseed.Manifest.load(sys.argv[1])
        assert model.digest(server=sys.argv[2]) == model.digest()
        here, there = model.arrays(), model.arrays(server=sys.argv[2])
        assert all(here[name].tobytes() == there[name].tobytes() for name in here)"""
    with Server(folder=served_by) as server:
        subprocess.run([python, "-c", script, MODEL, server.address], check=True)


@each_pair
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
    with Server(folder=SECOND) as old:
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
    assert subprocess.run([FIRST / "sameseed", "hash", "m.lock"]).returncode == 2


def test_a_server_of_release_1_0_is_to_be_upgraded():
    script = "import sameseed, sys; sameseed.tensor('normal', 4, seed=1, server=sys.argv[1])"
    with Server(folder=FIRST) as old:
        python = subprocess.run([sys.executable, "-c", script, old.address], capture_output=True)
        cli = run("hash", MODEL, "--server", old.address, status=3)
    assert "upgrade it" in cli.stderr and b"upgrade it" in python.stderr

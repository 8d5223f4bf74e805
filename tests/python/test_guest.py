"""Forks, daemon threads, Ctrl-C and closed streams, each in an interpreter of its own."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from programs import SLOW_STEPS


def python(code, *arguments):
    command = [
        sys.executable,
        "-W",
        "ignore",
        "-c",
        f"import os, sys, sameseed\n{code}",
        *arguments,
    ]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finish(process):
    try:
        return (*process.communicate(timeout=120), process.returncode)
    finally:
        process.kill()


BUSY = """
import threading, time
sameseed.set_threads(8)
def make(rows=1024, **where):
    return sameseed.tensor("normal", (rows, 600), seed=2, **where).tobytes()
def forever(**options):
    def work():
        while True:
            make(**options)
    threading.Thread(target=work, daemon=True).start()
"""


def test_a_forked_child_works_whatever_the_parents_threads_are_doing():
    code = """
import signal
forever()
expected = make()
for _ in range(150):
    if (child := os.fork()) == 0:
        signal.alarm(60)
        same = make() == expected
        sameseed.set_threads(3)
        os._exit(0 if same and make() == expected else 1)
    assert os.waitpid(child, 0)[1] == 0
"""
    assert finish(python(BUSY + code)) == ("", "", 0)


@pytest.mark.parametrize("work", ["", "rows=100_000"])
def test_the_interpreter_ends_cleanly_with_a_daemon_thread_inside(work):
    for _ in range(4):
        assert finish(python(f"{BUSY}\nforever({work})\ntime.sleep(0.2)")) == ("", "", 0)


ENDLESS = "{shape: [10000000000000], init: normal"
SLOW = f"{{shape: [200000000], init: normal, then: [{', '.join(SLOW_STEPS)}]}}"
PHASES = {
    "hashing": f"model('{ENDLESS}}}').digest()",
    "finding a scale": f"model('{ENDLESS}, dtype: f8_e5m2, scaling: dynamic}}').digest()",
    "statistics": f"sameseed.stats(model('{ENDLESS}}}'))",
    "orthogonalizing": "sameseed.tensor('orthogonal', (12000, 12000), seed=1)",
    "writing": f"sameseed.write(model('{SLOW}'), 'w.bin')",
    "asking a server": f"sameseed.lock(model('{SLOW}'), 'm.lock', server=sys.argv[1])",
}


@pytest.mark.parametrize("phase", PHASES)
def test_ctrl_c_ends_work_that_would_take_minutes(phase, server):
    code = f"""
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
model = lambda tensor: sameseed.Manifest("seed: 1\\ntensors: {{w: %s}}" % tensor)
try:
    print(flush=True)
    {PHASES[phase]}
except KeyboardInterrupt:
    print("interrupted", os.listdir(), sameseed.tensor("ones", (), seed=0))
"""
    process = python(code, server.address)
    process.stdout.readline()
    time.sleep(0.7)
    process.send_signal(signal.SIGINT)
    assert finish(process) == ("interrupted [] 1.0\n", "", 0)


def test_a_host_that_prints_to_a_closed_stream_damages_no_file():
    code = """
import threading
manifest = sameseed.Manifest("seed: 1\\ntensors: {w: {shape: [20000000], init: ones, dtype: u8}}")
def chatter():
    while True:
        try:
            os.write(2, b"text")
        except OSError:
            pass
os.close(2)
threading.Thread(target=chatter, daemon=True).start()
sameseed.write(manifest, "w.bin")
"""
    assert finish(python(code))[2] == 0
    assert Path("w.bin").read_bytes() == b"\1" * 20_000_000

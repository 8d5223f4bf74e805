"""Running the real programs, on loopback."""

import functools
import importlib
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
import urllib.request
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
_INSTALLED = shutil.which("sameseed", path=sysconfig.get_path("scripts"))  # By pip install -e.
BIN = Path(os.environ.get("SAMESEED_BIN") or Path(_INSTALLED or ROOT / "build/bin/sameseed").parent)
EXAMPLES = ROOT / "examples"
STORED = ROOT / "tests/compatibility/stored"
ENVIRONMENT = {key: value for key, value in os.environ.items() if not key.startswith("SAMESEED_")}
# For work that a test interrupts. These take a fast core a second for four million elements.
SLOW_STEPS = ["log(exp(" * 6 + "x" + "))" * 6] * 32
SLOW = [word for step in SLOW_STEPS for word in ("--then", step)]


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"no {program}")


def command(*arguments):
    return [str(BIN / "sameseed"), *map(str, arguments)]


def output(*words, **options):
    """What any program prints. It must succeed."""
    return subprocess.check_output(list(map(str, words)), text=True, **options)


def run(*arguments, status=0, env=None, **options):
    """Runs sameseed, and checks its exit status unless that is None."""
    options = {"capture_output": True, "text": True, "timeout": 120, **options}
    result = subprocess.run(command(*arguments), env={**ENVIRONMENT, **(env or {})}, **options)
    assert status in (None, result.returncode), (result.returncode, result.stdout, result.stderr)
    return result


def start(*arguments, env=None):
    pipe = subprocess.PIPE
    environment = {**ENVIRONMENT, **(env or {})}
    return subprocess.Popen(command(*arguments), env=environment, stdout=pipe, stderr=pipe)


def report(*arguments, status=0):
    return json.loads(run(*arguments, "--json", status=status).stdout)


def one(init, shape, *more, seed=42):
    """The flags for one tensor."""
    return ["--init", init, "--shape", list(shape), "--seed", seed, *more]


def raw(*arguments):
    return run("gen", *arguments, "-o", "-", text=False).stdout


def unsealed(lock):
    """A lock's text as releases 1.0 and 1.1 wrote it."""
    return re.sub(r"(?m)^seal: .*\n", "", lock).replace("\nlock: 2\n", "\nlock: 1\n")


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.005)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def peak_memory(pid):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) << 10


class Server:
    """A sameseed-server on a free port. Leaving its block checks that it stops cleanly."""

    def __init__(self, *flags, listen="127.0.0.1:0", env=None, launcher=(), folder=BIN):
        self._log = tempfile.NamedTemporaryFile("a")  # noqa: SIM115
        arguments = ["--listen", listen, "--metrics-listen", "127.0.0.1:0", *map(str, flags)]
        self.process = subprocess.Popen(
            [*launcher, folder / "sameseed-server", *arguments],
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
            env={**ENVIRONMENT, **(env or {})},
        )
        with self.process.stdout:
            line = self.process.stdout.readline()
        assert line.startswith("listening on "), self.log_text()
        self.address = line.split()[-1]
        self.ready = self.log("ready")[0]

    def log_text(self):
        return Path(self._log.name).read_text()

    def log(self, event):
        lines = map(json.loads, self.log_text().rpartition("\n")[0].split("\n"))
        return [line for line in lines if line["event"] == event]

    def metrics_text(self):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{self.ready['metrics']}/metrics", timeout=30) as response:
            return response.read().decode()

    def metric(self, name):
        pattern = rf"^sameseed_{name}(?:{{.*}})? (\S+)$"
        return sum(map(float, re.findall(pattern, self.metrics_text(), re.MULTILINE)))

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        if self.process.returncode is None:
            self.process.send_signal(signal.SIGCONT)
            self.process.terminate()
            try:
                assert self.process.wait(40) == 0, (
                    self.process.returncode,
                    self.log_text()[-4000:],
                )
            finally:
                self.kill()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._log:
            self.stop()


@functools.cache
def stubs():
    """The messages and the stub, generated from the proto alone, as a stranger would."""
    with tempfile.TemporaryDirectory() as folder:
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{ROOT}/proto/sameseed/v1"]
        outputs = [f"--python_out={folder}", f"--grpc_python_out={folder}"]
        subprocess.run([*protoc, *outputs, "sameseed.proto"], check=True)
        sys.path.append(folder)
        modules = (
            importlib.import_module("sameseed_pb2"),
            importlib.import_module("sameseed_pb2_grpc"),
        )
        sys.path.remove(folder)
    return modules


def make_certificate(folder, name, signer=None, names="DNS:localhost,IP:127.0.0.1"):
    """Writes NAME.crt and NAME.key for localhost: an authority's own, or signed by `signer`."""
    cert, key = folder / f"{name}.crt", folder / f"{name}.key"
    arguments = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    arguments += ["-nodes", "-subj", f"/CN={name}", "-keyout", key, "-out", cert]
    if signer:
        arguments += ["-CA", signer[0], "-CAkey", signer[1]]
        arguments += ["-addext", f"subjectAltName={names}"]
        arguments += ["-addext", "basicConstraints=CA:FALSE"]
    subprocess.run(arguments, check=True, capture_output=True)
    return cert, key


def torchrun(ranks, *arguments):
    """What a script prints on this many CPU ranks, all on loopback."""
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
    ]
    environment = {"GLOO_SOCKET_IFNAME": "lo", "DS_ACCELERATOR": "cpu"}
    environment["PYTHONPATH"] = os.pathsep.join(
        [str(Path(__file__).parent), str(ROOT / "tests/port")]
    )
    result = subprocess.run(
        [*launch, f"--nproc-per-node={ranks}", *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=600,
        env=os.environ | environment,
    )
    assert result.returncode == 0, result.stderr[:20000]
    return result.stdout

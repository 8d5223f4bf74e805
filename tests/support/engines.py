"""Inference engines on loopback, and what Transformers says of the same folder."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import torch
import transformers

VLLM_ENVIRONMENT = {
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "TORCHDYNAMO_DISABLE": "1",
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "HF_HUB_OFFLINE": "1",
    "OMP_NUM_THREADS": "1",
}
PROMPT = list(range(40, 88))  # Longer than a tiny model's sliding window.


@contextlib.contextmanager
def serving(command, log, environment=None):
    """Yields a function that posts JSON to the server."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def post(path, body=None):
        data = body and json.dumps(body).encode()
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", data, headers)
        with opener.open(request, timeout=120) as answer:
            return json.loads(answer.read() or "null")

    with open(log, "w") as output:
        server = subprocess.Popen(
            [*map(str, command), "--host", "127.0.0.1", "--port", str(port)],
            env=os.environ | (environment or {}),
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        deadline = time.monotonic() + 600
        while True:
            assert server.poll() is None and time.monotonic() < deadline, Path(log).read_text()
            with contextlib.suppress(OSError):
                post("/health")
                break
            time.sleep(0.2)
        yield post
    finally:
        server.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            server.wait(10)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def vllm_serving(folder, *flags, log="vllm.log"):
    command = [Path(sys.executable).with_name("vllm"), "serve", folder, "--enforce-eager", *flags]
    command += ["--max-model-len", 128, "--kv-cache-memory-bytes", 2**26, "--max-num-seqs", 2]
    return serving([*command, "--gpu-memory-utilization", 0.1], log, VLLM_ENVIRONMENT)


def log_probabilities(folder):
    """Of every token, after each start of the prompt."""
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    with torch.no_grad():
        return model(torch.tensor([PROMPT])).logits[0].float().log_softmax(-1)

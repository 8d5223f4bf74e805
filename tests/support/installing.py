"""Installing the package into a fresh virtual environment, away from the checkout."""

import contextlib
import re
import subprocess

from programs import ENVIRONMENT, EXAMPLES, STORED

GPT2_LOCK = STORED.parent / "locks/gpt2.lock"
GPT2_DIGEST = re.search(r'digest: "(\w+)"', GPT2_LOCK.read_text())[1]
PRINT_DIGEST = f"import sameseed; print(sameseed.Manifest.load('{EXAMPLES}/gpt2.yaml').digest())"


def output(*command):
    """Its stdout, if it succeeds without a word on stderr."""
    result = subprocess.run(command, capture_output=True, text=True, env=ENVIRONMENT)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def install(python, source):
    """Into ./fresh."""
    output(python, "-m", "venv", "fresh")
    subprocess.run(["fresh/bin/pip", "install", "-q", source], check=True)


@contextlib.contextmanager
def serving(*command):
    arguments = [*command, "--listen", "127.0.0.1:0"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, env=ENVIRONMENT, text=True) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.terminate()
    assert server.returncode == 0


def assert_streams_gpt2(folder, launcher=()):
    """The main job, with the programs in that folder."""
    client = [*launcher, f"{folder}/sameseed"]
    with serving(*launcher, f"{folder}/sameseed-server") as address:
        made = subprocess.run(
            [*client, "gen", EXAMPLES / "gpt2.yaml", "--server", address, "-o", "m.safetensors"],
            capture_output=True,
            text=True,
            env=ENVIRONMENT,
        )
    assert made.returncode == 0 and GPT2_DIGEST in made.stdout + made.stderr, made.stderr
    assert GPT2_DIGEST in output(*client, "verify", "m.safetensors", "--lock", GPT2_LOCK, "--json")


def assert_works():
    assert GPT2_DIGEST in output("fresh/bin/python", "-c", PRINT_DIGEST)
    assert_streams_gpt2("fresh/bin")

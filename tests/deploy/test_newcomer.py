"""The README's two commands, in a clone of the last commit, on a Debian 13 with nothing on it."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from installing import GPT2_DIGEST
from programs import ROOT
from roots import PATH, fresh_debian, inside, needs_root

pytestmark = needs_root
COMMANDS = re.findall(
    r"^(scripts/(?:run|test).*?) +#", (ROOT / "README.md").read_text(), re.MULTILINE
)
# Package clients may need this machine's certificates.
TRUST = {key: value for key, value in os.environ.items() if value.endswith("certificates.crt")}
NOBODY = "65534:65534"


@pytest.fixture
def root():
    with tempfile.TemporaryDirectory() as name:
        fresh_debian(Path(name) / "root", "trixie")
        subprocess.run(["git", "clone", "-q", ROOT, f"{name}/root/home/user/sameseed"], check=True)
        yield Path(name) / "root"


def shell(root, command, user):
    return subprocess.run(
        inside(root, "bash", "-c", f"cd ~/sameseed && {command}", user=user),
        env={**PATH, **TRUST, "HOME": "/home/user"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def assert_both_commands_work(root, user):
    job, tests = (shell(root, command, user) for command in COMMANDS)
    assert job.returncode == 0 and GPT2_DIGEST in job.stdout, job.stdout[-4000:]
    assert tests.returncode == 0 and " passed" in tests.stdout, tests.stdout[-8000:]
    return shell(root, "ldd build/bin/sameseed | grep libgrpc++", user).stdout


def test_as_root_with_debians_packages(root):
    assert "=> /lib/" in assert_both_commands_work(root, "0:0")


@pytest.mark.skipif(not shutil.which("micromamba"), reason="no micromamba")
def test_without_root_or_apt(root):
    (root / "usr/bin/apt-get").unlink()
    subprocess.run(["chown", "-R", NOBODY, root / "home/user"], check=True)
    refused = shell(root, COMMANDS[0], NOBODY)
    assert refused.returncode == 3 and re.fullmatch(r"error: .*micromamba.*\n", refused.stdout)
    shutil.copy(shutil.which("micromamba"), root / "usr/bin")
    assert "build/tools/toolchain" in assert_both_commands_work(root, NOBODY)

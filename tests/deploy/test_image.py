"""The Dockerfile's CPU image, built and run step by step in a fresh Debian root, with no engine."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from programs import ROOT, STORED, wait_until

PATH = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}


def stages():
    found = {}
    for line in (ROOT / "Dockerfile").read_text().replace("\\\n", " ").splitlines():
        if line and not line.startswith("#"):
            verb, rest = line.split(" ", 1)
            if verb == "FROM":
                steps = found[rest.split()[-1]] = []
            steps.append((verb, rest))
    return found


def fresh_debian(root):
    """Debian 12 from this machine's own mirror, set up to reach that as this machine does."""
    listed = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Release: bookworm"]
    mirror = subprocess.check_output(listed, text=True).split()[0]
    bootstrap = [
        "debootstrap",
        "--variant=minbase",
        "--include=ca-certificates",
        "bookworm",
        root,
        mirror,
    ]
    subprocess.run(bootstrap, check=True, stdout=subprocess.DEVNULL)
    shutil.copytree("/etc/apt/apt.conf.d", root / "etc/apt/apt.conf.d", dirs_exist_ok=True)
    for file in ("etc/hosts", "etc/resolv.conf", "etc/ssl/certs/ca-certificates.crt"):
        shutil.copy(f"/{file}", root / file)


def inside(root, *command, user="0:0"):
    """The mount lives in a namespace of its own, and so ends with the command."""
    script = 'mount -t proc proc "$0/proc" && exec chroot --userspec "$@"'
    return ["unshare", "--mount", "sh", "-c", script, root, user, root, *command]


def build(folder, name):
    root, image = folder / name, {"WORKDIR": "/", "ENV": ""}
    for verb, rest in stages()[name]:
        if verb == "FROM":
            assert rest.startswith("debian:12")
            subprocess.run(["cp", "-a", folder / "base", root], check=True)
        elif verb == "RUN":
            subprocess.run(
                inside(root, "sh", "-c", f"cd {image['WORKDIR']} && {rest}"), check=True, env=PATH
            )
        elif match := re.fullmatch(r"--from=(\S+) /(\S+) /(\S+)", rest):
            shutil.copytree(build(folder, match[1])[0] / match[2], root / match[3])
        elif verb == "COPY":
            ignored = shutil.ignore_patterns(*(ROOT / ".dockerignore").read_text().split())
            shutil.copytree(ROOT, root / image["WORKDIR"].lstrip("/"), ignore=ignored)
        else:
            image[verb] = f"{image[verb]} {rest}" if verb == "ENV" else rest
    return root, image


@pytest.mark.skipif(
    os.geteuid() != 0 or "bookworm" not in Path("/etc/os-release").read_text(),
    reason="needs root on Debian 12",
)
def test_the_cpu_image_builds_serves_as_non_root_and_passes_its_health_check():
    with tempfile.TemporaryDirectory() as name:
        fresh_debian(Path(name) / "base")
        root, image = build(Path(name), "cpu")
        shutil.copy(STORED / "model.lock", root)
        settings = dict(
            pair.replace("0.0.0.0", "127.0.0.1").split("=") for pair in image["ENV"].split()
        )

        def command(*words):
            return inside(root, *words, user=image["USER"])

        def succeeds(*words):
            return subprocess.run(command(*words), env=PATH | settings).returncode == 0

        health = json.loads(image["HEALTHCHECK"].partition("CMD")[2])
        assert not image["USER"].startswith("0") and not succeeds(*health)
        with subprocess.Popen(
            command(*json.loads(image["ENTRYPOINT"])), env=PATH | settings
        ) as server:
            try:
                wait_until(lambda: succeeds(*health))
                assert succeeds(
                    "sameseed", "hash", "/model.lock", "--server", settings["SAMESEED_LISTEN"]
                )
            finally:
                server.terminate()
        assert server.returncode == 0

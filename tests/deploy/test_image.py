"""The Dockerfile's CPU image, built and run step by step in a fresh Debian root, with no engine."""

import json
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from programs import ROOT, STORED, wait_until
from roots import PATH, fresh_debian, inside, needs_root


def stages():
    found = {}
    for line in (ROOT / "Dockerfile").read_text().replace("\\\n", " ").splitlines():
        if line and not line.startswith("#"):
            verb, rest = line.split(" ", 1)
            if verb == "FROM":
                steps = found[rest.split()[-1]] = []
            steps.append((verb, rest))
    return found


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


@needs_root
def test_the_cpu_image_builds_serves_as_non_root_and_passes_its_health_check():
    with tempfile.TemporaryDirectory() as name:
        fresh_debian(Path(name) / "base", "bookworm")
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

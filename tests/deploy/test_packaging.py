"""What gets installed, used from outside the checkout, and the files that deploy it."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from programs import BIN, ROOT, STORED, needs, one, output, report


def block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[1]


@pytest.mark.parametrize("way", ["cmake --install", "deb"])
def test_the_documented_cpp_program_builds_against_the_installed_library(way, tmp_path, server):
    prefix = tmp_path / "root/usr"
    if way == "deb":
        package = output(ROOT / "scripts/build-deb").strip()
        assert "libgrpc" in output("dpkg-deb", "--field", package, "Depends")
        output("dpkg-deb", "--extract", package, "root")
    else:
        output("cmake", "--install", BIN.parent, "--prefix", prefix)
    Path("CMakeLists.txt").write_text(block("service.md", "cmake"))
    Path("main.cc").write_text(block("service.md", "cpp"))
    output("cmake", "-S", ".", "-B", "out", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    output("cmake", "--build", "out")
    expected = report("hash", *one("normal(std=0.02)", [1024, 1024], "--name", "w"))
    assert expected["tensors"][0]["crc64"] in output("out/example", server.address)
    assert "digest" in output(prefix / "bin/sameseed", "hash", STORED / "model.lock")
    assert "sameseed-server" in output(prefix / "bin/sameseed-server", "--version")


@needs("systemd-analyze")
def test_the_systemd_unit_is_valid():
    unit = (ROOT / "deploy/systemd/sameseed.service").read_text()
    Path("sameseed.service").write_text(unit.replace("/usr/bin", str(BIN)))
    result = subprocess.run(
        ["systemd-analyze", "verify", "./sameseed.service"], capture_output=True, text=True
    )
    assert result.returncode == 0 and "sameseed" not in result.stderr


@needs("docker-compose")
def test_the_compose_file_is_valid():
    config = json.loads(
        output("docker-compose", "-f", ROOT / "deploy/compose.yaml", "config", "--format", "json")
    )
    assert [service["build"]["target"] for service in config["services"].values()] == ["cpu", "cpu"]


@needs("actionlint")
def test_the_documented_workflow_is_valid():
    Path("weights.yml").write_text(block("ci.md", "yaml"))
    assert output("actionlint", "weights.yml") == ""

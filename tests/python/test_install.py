"""Installing into a fresh virtual environment, away from the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from programs import ENVIRONMENT, ROOT, STORED, report


def output(*command):
    return subprocess.check_output(command, text=True, env=ENVIRONMENT)


def install_and_use(source):
    subprocess.run([sys.executable, "-m", "venv", "fresh"], check=True)
    output("fresh/bin/pip", "install", "-q", source)
    digest = report("hash", STORED / "model.yaml")["digest"]
    code = (
        f"import sameseed; print(sameseed.Manifest.load({str(STORED / 'model.yaml')!r}).digest())"
    )
    assert digest in output("fresh/bin/python", "-c", code)
    with subprocess.Popen(
        ["fresh/bin/sameseed-server", "--listen", "127.0.0.1:0"], stdout=subprocess.PIPE
    ) as server:
        try:
            address = server.stdout.readline().split()[-1]
            assert digest in output(
                "fresh/bin/sameseed", "hash", STORED / "model.yaml", "--server", address
            )
        finally:
            server.terminate()


def test_the_wheel_brings_its_own_libraries_and_both_programs():
    (wheel,) = (ROOT / "dist").glob("sameseed-*.whl")
    install_and_use(wheel)
    (extension,) = Path("fresh").rglob("sameseed/_core.*.so")
    assert "grpc" not in output("ldd", extension)
    for binary in (extension, *Path("fresh").rglob("sameseed.scripts/*")):
        outside = [
            line.split()[0]
            for line in output("ldd", binary).splitlines()
            if "=>" in line and "/fresh/" not in line
        ]
        assert {name.split(".")[0] for name in outside} <= {
            "libc",
            "libm",
            "libstdc++",
            "libgcc_s",
            "libz",
        }


@pytest.mark.skipif(not os.environ.get("SAMESEED_TEST_GIT_INSTALL"), reason="in the install tier")
def test_pip_installs_from_a_git_url():
    install_and_use(f"git+file://{ROOT}")


@pytest.mark.parametrize("order", ["sameseed, grpc, jax, torch", "torch, jax, grpc, sameseed"])
def test_the_import_order_does_not_matter(order, server):
    code = f"""import {order}
a = sameseed.torch.fill_(torch.empty(10**6), "normal", seed=1)
b = sameseed.jax.tensor("normal", 10**6, seed=1, server="{server.address}")
print(bool((a.numpy() == b).all()))"""
    assert output(sys.executable, "-c", code) == "True\n"

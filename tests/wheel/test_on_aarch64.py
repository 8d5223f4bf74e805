"""The aarch64 wheel under qemu, beside the x86-64 programs. `scripts/test arm` runs this."""

import filecmp
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from aarch64 import PYTHON, QEMU, SYSROOT, instructions_an_element
from installing import GPT2_DIGEST, PRINT_DIGEST, assert_streams_gpt2, output
from programs import EXAMPLES, ROOT, STORED, Server, one, report, run, start, wait_until

SITE = ROOT / "build/stacks/aarch64"
SCRIPTS = SITE / "sameseed.scripts"
FOR_AARCH64 = ["--platform=manylinux_2_28_aarch64", "--platform=manylinux2014_aarch64"]


@pytest.fixture(scope="module", autouse=True)
def _installed():
    """The wheel and PyTorch for the CPU, where an aarch64 Python will find them."""
    (wheel,) = (ROOT / "dist").glob("sameseed-*-abi3-*_aarch64.whl")
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-compile", "--target", SITE]
    pip += [*FOR_AARCH64, "--python-version=3.12", "--only-binary=:all:", "--no-deps"]
    if not (SITE / "torch").exists():
        subprocess.run([*pip, "-r", ROOT / "scripts/requirements/aarch64.txt"], check=True)
    subprocess.run([*pip, "--upgrade", wheel], check=True)


def on_arm(*arguments):
    return output(*QEMU, SCRIPTS / "sameseed", *arguments)


def python(code):
    return output(*QEMU, "-E", f"PYTHONPATH={SITE}", PYTHON / "bin/python3.12", "-c", code)


def arm_server(*flags):
    return Server(*flags, launcher=QEMU, folder=SCRIPTS)


def test_the_server_streams_gpt2_with_the_released_digest():
    assert "cpu:neon" in on_arm("info")
    assert_streams_gpt2(SCRIPTS, QEMU)


def test_the_package_gives_that_digest_on_glibc_2_28():
    printed = python(f"{PRINT_DIGEST}; import os; print(os.confstr(2), os.uname().machine)")
    assert printed.split("\n") == [GPT2_DIGEST, "glibc 2.28 aarch64", ""]


@pytest.mark.parametrize("tag", ["cp311-cp311", "cp312-abi3"])
def test_every_binary_loads_with_pages_of_64_kib(tag):
    (wheel,) = (ROOT / "dist").glob(f"sameseed-*-{tag}-manylinux_2_28_aarch64.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall()
    binaries = [*Path().glob("sameseed.[ls]*/*"), *Path().glob("sameseed/_core.*.so")]
    assert {"sameseed", "sameseed-server"} < {binary.name for binary in binaries}
    assert any(binary.name.startswith("libsameseed-cuda-") for binary in binaries)
    for binary in binaries:
        headers = output("readelf", "-hlW", binary)
        loads = re.findall(r"LOAD +(\w+) (\w+) \w+ \w+ (\w+) ... (\w+)", headers)
        assert "AArch64" in headers and loads, binary
        end = 0
        for offset, address, size, alignment in ([int(n, 16) for n in load] for load in loads):
            assert alignment % 65536 == (address - offset) % 65536 == 0, binary
            assert address // 65536 * 65536 >= end, f"two segments of {binary} share a page"
            end = address + size


def test_the_programs_work_with_pages_of_64_kib():
    """A kernel zeroes the rest of a last page. qemu does not, so the files are cut and padded."""
    for folder in ("sameseed.scripts", "sameseed.libs"):
        shutil.copytree(SITE / folder, folder)
    for name in ("c.so.6", "m.so.6", "dl.so.2", "rt.so.1", "pthread.so.0"):
        shutil.copy(SYSROOT / f"lib64/lib{name}", "sameseed.libs")
    for name in ("gcc_s.so.1", "z.so.1"):
        shutil.copy(PYTHON / f"lib/lib{name}", "sameseed.libs")
    loader = shutil.copy(SYSROOT / "lib64/ld-2.28.so", "sameseed.libs")
    offset, size = re.findall(r"LOAD +(\w+) \w+ \w+ (\w+)", output("readelf", "-lW", loader))[-1]
    os.truncate(loader, int(offset, 16) + int(size, 16))
    for file in Path().glob("sameseed.*/*"):
        os.truncate(file, -(-file.stat().st_size // 65536) * 65536)
    stored = STORED.with_name("1.2")
    qemu = [*QEMU, "-p", "65536", "-E", f"LD_LIBRARY_PATH={Path('sameseed.libs').resolve()}"]
    command = [*qemu, loader, "sameseed.scripts/sameseed", "gen", stored / "model.lock"]
    subprocess.run([*command, "-o", "m.safetensors"], check=True)
    assert filecmp.cmp("m.safetensors", stored / "model.safetensors", shallow=False)


def test_the_conformance_suite():
    ways = "--gtest_filter=*/Neon:*/Scalar:*KnownAnswers/*:*Partition*/ThreeServers"
    suite = [*QEMU, ROOT / "build/aarch64/bin/conformance_tests", ways]
    printed = subprocess.run(suite, check=True, capture_output=True, text=True).stdout
    assert "[       OK ] Everywhere/Conformance.GivesTheKnownAnswers/Neon" in printed


@pytest.mark.parametrize("release", ["stored", "1.1", "1.2"])
def test_the_stored_files_are_made_again(release):
    stored = STORED.with_name(release)
    on_arm("lock", stored / "model.yaml", "-o", stored / "model.lock", "--check")
    on_arm("verify", stored / "model.safetensors", "--lock", stored / "model.lock")
    subprocess.run(
        [*QEMU, SCRIPTS / "sameseed", "gen", stored / "model.lock", "-o", "m.safetensors"],
        check=True,
    )
    assert filecmp.cmp("m.safetensors", stored / "model.safetensors", shallow=False)


@pytest.mark.parametrize(
    ("name", "only"),
    [
        ("resnet50", "*"),
        ("bert-base", "*layer.[01].*"),
        ("llama3-8b", "*layers.31.self_attn.[kv]*"),
        ("deepseek-v3", "model.layers.60.mlp.[gs]*"),
    ],
)
def test_the_released_locks_hold(name, only):
    flags = ["--seed", "42", "-o", STORED.with_name("locks") / f"{name}.lock", "--only", only]
    assert "ok: " in on_arm("lock", EXAMPLES / f"{name}.yaml", "--check", *flags)


def test_a_traced_pytorch_model_has_the_digest_that_x86_gives_its_manifest():
    pinned = (STORED.with_name("1.2") / "scoped.yaml").read_text()
    digest = python(
        f"import sys; sys.path.append('{ROOT}/tests/support')\n"
        "import sameseed, scoped\n"
        "model = sameseed.torch.init_(scoped.deferred(), seed=42)\n"
        "print(sameseed.torch.check(model, seed=42))"
    )
    Path("m.yaml").write_text(pinned)
    assert digest.strip() == report("hash", "m.yaml", "--seed", 42)["digest"]


def test_a_stream_that_began_on_arm_ends_on_x86():
    tensor = one("trunc_normal", [30_000_000])
    with arm_server() as arm, Server() as x86:
        client = start("gen", *tensor, "--server", f"{arm.address},{x86.address}", "-o", "w.npy")
        wait_until(lambda: arm.metric("sent_bytes_total") > 2 << 20)
        begun = arm.metric("sent_bytes_total")
        arm.kill()
        assert client.communicate(timeout=120) and client.returncode == 0
        # The x86 replica did not send again what the other had already delivered.
        assert 120_000_000 - 2 * begun < x86.metric("sent_bytes_total") < 120_000_000
    run("gen", *tensor, "-o", "local.npy")
    assert filecmp.cmp("w.npy", "local.npy", shallow=False)


def test_the_two_processors_confirm_each_other():
    model = STORED.with_name("1.2") / "model.yaml"
    with arm_server() as arm, Server() as x86:
        both = ["--server", f"{arm.address},{x86.address}", "--confirm", "replica"]
        assert report("hash", model, *both) == report("hash", model)
        assert arm.metric("work_total") == x86.metric("work_total") > 0


@pytest.mark.parametrize("flags", ["", "--dtype f4_e2m1fn --scaling nvfp4"])
def test_the_hot_path_is_on_vectors_and_the_crc_on_the_carry_less_multiplier(flags):
    counts = instructions_an_element(f"--init normal {flags}")
    on_vectors = sum(count for (_, is_vector), count in counts.items() if is_vector)
    assert on_vectors > 0.85 * sum(counts.values())
    # Each of the two multiplies 64 bits of the message.
    bits = 4.5 if flags else 32
    assert counts["pmull", True] + counts["pmull2", True] > 0.9 * bits / 64

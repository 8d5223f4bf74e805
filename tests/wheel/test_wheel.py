"""What scripts/build-wheel leaves in dist/. These need no framework."""

import os
import platform
import re
import struct
import subprocess
import zipfile
from pathlib import Path

import pytest

from installing import GPT2_DIGEST, PRINT_DIGEST, assert_streams_gpt2, assert_works, install, output
from programs import ENVIRONMENT, ROOT, STORED

TOOLS = Path(os.environ.get("SAMESEED_TOOLS", ROOT / "build/tools"))
EMULATED = ROOT / "build/gpu/emulated"
MACHINE = platform.machine()
TAGS = {"3.11": "cp311-cp311", "3.12": "cp312-abi3"}


TOOLCHAIN = TOOLS / ("toolchain" if MACHINE == "x86_64" else "arm-tools")


def wheel_for(version):
    (wheel,) = (ROOT / "dist").glob(f"sameseed-*-{TAGS[version]}-manylinux_2_28_{MACHINE}.whl")
    return wheel


def unpacked(version="3.12"):
    with zipfile.ZipFile(wheel_for(version)) as wheel:
        wheel.extractall("site")
    for program in Path("site/sameseed.scripts").iterdir():
        program.chmod(0o755)
    return Path("site").resolve()


@pytest.mark.parametrize("version", TAGS)
def test_each_wheel_is_small_and_does_the_main_job_on_glibc_2_28(version):
    assert wheel_for(version).stat().st_size < 40 << 20
    python = TOOLS / f"python{version}"
    install(python / "bin/python", wheel_for(version))
    assert_works()

    # The sysroot holds a real glibc 2.28. Its loader sees nothing else of this system.
    sysroot = TOOLCHAIN / f"{MACHINE}-conda-linux-gnu/sysroot"
    (loader,) = (sysroot / "lib64").glob("ld-2.28.so")
    Path("others").mkdir()
    for name in ("libgcc_s.so.1", "libz.so.1"):
        Path("others", name).symlink_to(TOOLCHAIN / "lib" / name)
    path = f"{sysroot}/lib64:{Path('others').resolve()}"
    old = [loader, "--inhibit-cache", "--library-path", path]
    (scripts,) = Path("fresh").resolve().rglob("sameseed.scripts")
    for line in output(*old, "--list", scripts / "sameseed-server").splitlines():
        assert not re.search(r"=> /(usr/)?lib", line), line
    assert_streams_gpt2(scripts, old)

    code = f"import os, sys; sys.path.append('{scripts.parent}'); {PRINT_DIGEST}"
    old[-1] += f":{TOOLCHAIN}/lib"  # NumPy takes libstdc++ from the system.
    printed = output(*old, python / "bin/python", "-c", code + "; print(os.confstr(2))")
    assert printed.split("\n") == [GPT2_DIGEST, "glibc 2.28", ""]


def test_the_programs_start_after_pip_install_user(monkeypatch):
    monkeypatch.setitem(ENVIRONMENT, "PYTHONUSERBASE", str(Path("user").resolve()))
    pip = [TOOLS / "python3.12/bin/python", "-m", "pip", "install", "-q", "--user", "--no-deps"]
    subprocess.run([*pip, wheel_for("3.12")], check=True, env=ENVIRONMENT)
    for program in ("sameseed", "sameseed-server"):
        assert output(f"user/bin/{program}", "--version").startswith(program)


def test_no_bundled_library_can_be_confused_with_another_copy():
    site = unpacked()
    (extension,) = site.glob("sameseed/_core.*.so")
    assert "grpc" not in output("ldd", extension)
    for binary in (extension, *site.glob("sameseed.scripts/*")):
        lines = [line for line in output("ldd", binary).splitlines() if "=>" in line]
        outside = {line.split(".")[0].strip() for line in lines if str(site) not in line}
        assert outside <= {"libc", "libm", "libdl", "librt", "libpthread", "libgcc_s", "libz"}
    plugins = set(site.glob("sameseed.libs/libsameseed-*-[0-9].*.so"))
    assert "cuda" not in output("nm", "-D", "--defined-only", *plugins).replace(
        "libsameseed-cuda", ""
    )
    listed = output("nm", "-D", "--defined-only", *set(site.glob("sameseed.libs/*")) - plugins)
    names = set(re.findall(r"^\w+ [^A] ([^@\s]+)", listed, re.MULTILINE))
    assert len(names) > 10_000
    assert {n for n in names if not n.endswith(".sameseed")} <= {"_init", "_fini", "_end", "_edata"}
    licences = {folder.name for folder in site.glob("*.dist-info/licenses/bundled/*")}
    assert {"libgrpc", "libabseil", "libstdcxx", "openssl", "tbb", "cuda-cudart-static"} <= licences
    assert list(site.glob("*.dist-info/licenses/cuda-runtime-notice.txt"))


def embedded_code(program):
    """The kind and architecture of each entry of its fat binaries."""
    for match in re.finditer(rb"\x50\xed\x55\xba\x01\x00\x10\x00", program):
        at = match.end() + 8
        end = at + struct.unpack_from("<Q", program, match.end())[0]
        while at < end <= len(program):
            kind, header, payload, architecture = struct.unpack_from("<H2xIQ12xI", program, at)
            yield {1: "ptx", 2: "binary"}[kind], architecture
            at += header + payload


def test_the_plugins_hold_every_architecture():
    libraries = unpacked() / "sameseed.libs"
    (cuda,) = libraries.glob("libsameseed-cuda-*")
    found = set(embedded_code(cuda.read_bytes()))
    assert found == {("ptx", 120), *(("binary", sm) for sm in (75, 80, 86, 90, 100, 120))}
    hip = b"".join(plugin.read_bytes() for plugin in libraries.glob("libsameseed-hip-*"))
    targets = set(re.findall(rb"hipv4-amdgcn-amd-amdhsa--(gfx\w{3})", hip))
    assert targets == ({b"gfx90a", b"gfx942", b"gfx950"} if MACHINE == "x86_64" else set())


@pytest.mark.skipif(not EMULATED.exists(), reason="scripts/test gpu builds the emulated GPUs")
def test_the_programs_and_the_extension_find_their_plugins(monkeypatch):
    site = unpacked()
    monkeypatch.setitem(ENVIRONMENT, "LD_LIBRARY_PATH", f"{EMULATED}/hip:{EMULATED}/cuda")
    info = output(site / "sameseed.scripts/sameseed", "info")
    # CUDA's own runtime is in the plug-in, and does not take the emulator for a driver.
    assert "hip:1 (emulated)" in info and "cuda, not in use: CUDA driver" in info
    code = "import _core; _core.Engine.create(1).check_gpu(_core.Gpu(0, True))"
    monkeypatch.setitem(ENVIRONMENT, "PYTHONPATH", str(site / "sameseed"))
    output(TOOLS / "python3.12/bin/python", "-c", code)


def test_without_a_gpu_nothing_is_said_until_one_is_asked_for():
    program, hidden = unpacked() / "sameseed.scripts/sameseed", {"CUDA_VISIBLE_DEVICES": ""}

    def run(*arguments):
        return subprocess.run(
            [program, *arguments], capture_output=True, text=True, env=ENVIRONMENT | hidden
        )

    info = run("info")
    assert "cuda, not in use" in info.stdout and "plug-in" not in info.stdout
    assert info.stderr == ""
    asked = run("hash", STORED / "model.yaml", "--device", "cuda")
    assert asked.returncode == 3 and "cannot use CUDA" in asked.stderr

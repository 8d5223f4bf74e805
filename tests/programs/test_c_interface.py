"""The installed C library, as the examples and the manual use it."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from programs import BIN, EXAMPLES, ROOT, STORED, output, raw, report, run

CXX = os.environ.get("CXX", "c++")
STRICT = ["-pedantic", "-Wall", "-Wextra", "-Werror"]


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """The folder of libsameseed.so, under a prefix that has been moved since it was installed."""
    top = tmp_path_factory.mktemp("installed")
    output("cmake", "--install", BIN.parent, "--prefix", top / "before")
    (top / "before").rename(top / "prefix")
    return next(top.glob("prefix/**/libsameseed.so.1")).parent


@pytest.fixture
def flags(library, monkeypatch):
    monkeypatch.setenv("PKG_CONFIG_PATH", str(library / "pkgconfig"))
    # Where the libraries under ours are not the system's, as with conda.
    others = re.findall(r"-rpath,(\S+)", os.environ.get("LDFLAGS", ""))
    monkeypatch.setenv("LD_LIBRARY_PATH", ":".join([str(library), *others]))
    pkg_config = os.environ.get("PKG_CONFIG", "pkg-config")
    return lambda *which: output(pkg_config, *which, "sameseed").split()


def test_it_exports_the_headers_functions_and_nothing_else(library):
    declared = set(re.findall(r"\b(sameseed_\w+)\(", (ROOT / "client/c/sameseed.h").read_text()))
    nm = output(CXX, "-print-prog-name=nm").strip()
    exported = output(nm, "-D", "--defined-only", library / "libsameseed.so.1")
    assert len(declared) > 10 and {line.split()[-1] for line in exported.splitlines()} == declared


def test_the_c_example_is_c99_and_gives_the_clis_bytes(flags):
    source = EXAMPLES / "c/fill.c"
    output(CXX, "-x", "c", "-std=c99", *STRICT, source, *flags("--cflags", "--libs"), "-o", "fill")
    printed = output("./fill", STORED / "model.yaml", 7)
    expected = report("hash", STORED / "model.yaml", "--seed", 7)
    first = expected["tensors"][0]["name"]
    start = raw(STORED / "model.yaml", "--seed", 7, "--only", first)[:16].hex()
    assert printed.endswith(f"{first} starts with bytes {start}\ndigest {expected['digest']}\n")


def test_the_manuals_cpp_program_builds_with_cmake(library, flags):
    page = (ROOT / "docs/c.md").read_text()
    Path("CMakeLists.txt").write_text(re.search(r"```cmake\n(.*?)```", page, re.DOTALL)[1])
    Path("main.cc").write_text(re.search(r"```cpp\n(.*?)```", page, re.DOTALL)[1])
    # None of the libraries under ours is needed to build against it.
    hidden = "-DCMAKE_DISABLE_FIND_PACKAGE_absl=ON"
    output("cmake", "-B", "out", "-G", "Ninja", f"-Dsameseed_DIR={library}/cmake/sameseed", hidden)
    output("cmake", "--build", "out")
    shard = report("hash", EXAMPLES / "gpt2.yaml", "--shard", "1/8", "--only", "*.wpe.*")
    assert shard["tensors"][0]["share"] in output("out/example", EXAMPLES / "gpt2.yaml")


@pytest.mark.skipif(not shutil.which("rustc"), reason="no rustc")
def test_the_rust_example_verifies_a_file(flags):
    source = EXAMPLES / "rust/verify.rs"
    output("rustc", "--edition=2021", "-Dwarnings", f"-Clinker={CXX}", source, *flags("--libs"))
    assert "tensors match" in output(
        "./verify", STORED / "model.lock", STORED / "model.safetensors"
    )
    run("gen", STORED / "model.yaml", "--seed", 1, "-o", "other.safetensors")
    other = subprocess.run(
        ["./verify", STORED / "model.lock", "other.safetensors"], capture_output=True
    )
    assert other.returncode == 1 and b"changed: embed.weight" in other.stderr

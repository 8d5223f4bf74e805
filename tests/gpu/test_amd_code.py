"""What the GPU compilers make of the kernels. None of this runs on a GPU."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from programs import ENVIRONMENT, ROOT

SOURCE = ROOT / "core/backend/gpu/device.cu"
FLAGS = re.findall(r"^-.*", (SOURCE.parent / "nvcc_flags.txt").read_text(), re.MULTILINE)
NVCC = shutil.which("nvcc")
needs_nvcc = pytest.mark.skipif(not NVCC, reason="no CUDA Toolkit")

# Without a rounding mode in its name, ptxas may fuse a multiplication with an addition.
FORBIDDEN = {
    "approximate": r"\.approx\b|\bdiv\.full\b",
    "flush to zero": r"\.ftz\b",
    "contractible": r"\b(mul|add|sub|mad)(\.ftz|\.sat)*\.f(32|64)\b",
    "floating-point atomic": r"\b(atom|red)\.[\w.:]*\.b?f(16|32|64)",
}


def ptx(source, *flags):
    subprocess.run(
        [NVCC, "-std=c++17", f"-I{ROOT}", "-ptx", "-arch=sm_90", *flags, source, "-o", "k.ptx"],
        check=True,
    )
    return Path("k.ptx").read_text()


def faults(text):
    return {name for name, pattern in FORBIDDEN.items() if re.search(pattern, text)}


@needs_nvcc
def test_the_ptx_holds_only_exact_arithmetic_and_wide_stores():
    text = ptx(SOURCE, *FLAGS)
    assert (
        text.count(".entry") > 40
        and "fma.rn.f32" in text
        and re.search(r"st\.global\.v4\.[ub]32", text)
    )
    assert not faults(text)


@needs_nvcc
def test_the_check_fails_under_fast_math():
    assert faults(ptx(SOURCE, "--use_fast_math", "-U__FAST_MATH__")) >= {
        "flush to zero",
        "contractible",
    }
    Path("loose.cu").write_text("__global__ void k(float* x) { atomicAdd(x, x[1] / x[2] * x[3]); }")
    assert faults(ptx("loose.cu", "--use_fast_math")) == FORBIDDEN.keys()


@pytest.mark.skipif(not shutil.which("hipcc"), reason="no HIP compiler")
@pytest.mark.parametrize("target", ["gfx90a", "gfx1030"])  # Warps of 64, and of 32.
def test_the_kernels_compile_as_hip(target):
    flags = ["-std=c++17", "-O2", "-ffp-contract=off", "-fno-gpu-flush-denormals-to-zero"]
    command = ["hipcc", *flags, f"--offload-arch={target}", f"-I{ROOT}", "-c", SOURCE, "-o", "k.o"]
    subprocess.run(command, check=True, env={**ENVIRONMENT, "HIP_PLATFORM": "amd"})
    assert f"amdgcn-amd-amdhsa--{target}".encode() in Path("k.o").read_bytes()

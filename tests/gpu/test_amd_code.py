"""What the compiler made of the kernels for AMD's GPUs, whose machine code nothing here can run.

The PTX needs no such reading: the emulator stops at any instruction that is not exact.
"""

import collections
import os
import re
from pathlib import Path

import pytest
from emulated import PLUGINS, needs_emulator

from programs import ROOT, STORED, output, run

pytestmark = needs_emulator
TOOLS = Path(os.environ.get("SAMESEED_TOOLS", ROOT / "build/tools"))
ROCM = TOOLS / "rocm"
FLAGS = re.findall(r"(?m)^-.*", (ROOT / "core/backend/gpu/hip_flags.txt").read_text())
PROBE = """#include <hip/hip_runtime.h>
__global__ void Probe(float* x) { x[0] = x[1] * x[2] + x[3]; x[4] = x[5] / x[6]; }"""


def disassembly(bundle):
    target = "--targets=hipv4-amdgcn-amd-amdhsa--gfx942"
    unbundle = ["--unbundle", "--type=o", target, f"--input={bundle}", "--output=code"]
    output(ROCM / "bin/clang-offload-bundler", *unbundle)
    return output(ROCM / "bin/llvm-objdump", "-D", "-j", ".text", "-j", ".rodata", "code")


def opcodes(code):
    return collections.Counter(re.findall(r"(?m)^\t(v_\w+?)(?:_e32|_e64)?\s", code))


def fused_operations(code):
    """Outside divisions, each of which is a fixed sequence with five."""
    seen = opcodes(code)
    scalar = sum(seen[f"v_{name}_f32"] for name in ("fma", "fmac", "fmamk", "fmaak"))
    return scalar + 2 * seen["v_pk_fma_f32"] - 5 * seen["v_div_fixup_f32"]


def faults(code):
    seen, found = opcodes(code), set()
    # A reciprocal is only the first guess of a division: of floats, or of 64-bit integers.
    if seen["v_rcp_f32"] != seen["v_div_fixup_f32"] + seen["v_trunc_f32"]:
        found.add("approximate")
    if any(re.match(r"v_(mad|mac|exp|log|sqrt|rsq)\w*_f32|.*legacy", name) for name in seen):
        found.add("approximate")
    if set(re.findall(r"amdhsa_float_denorm_mode_\w+ (\d)", code)) != {"3"}:
        found.add("flush to zero")
    return found


def probe(*flags):
    Path("probe.hip").write_text(PROBE)
    paths = [f"--rocm-path={ROCM}", f"--rocm-device-lib-path={ROCM}/lib/amdgcn/bitcode"]
    compiler = [ROCM / "bin/clang++", "-O2", "--offload-arch=gfx942", "--offload-device-only"]
    output(*compiler, *paths, *flags, "-c", "probe.hip", "-o", "probe")
    return disassembly("probe")


def test_the_machine_code_is_exact_and_fuses_only_what_the_format_does():
    (plugin,) = PLUGINS.glob("libsameseed-hip-*")
    output(ROCM / "bin/llvm-objcopy", "--dump-section", ".hip_fatbin=bundle", plugin, "copy")
    code = disassembly("bundle")
    assert not faults(code)
    kernels = dict(re.findall(r"(?ms)^\w+ <(\S+)>:\n(.*?)^$", code))
    # By docs/format.md, a uniform value has one fused operation, a normal nine, and a truncated
    # normal eleven. Each value starts as one integer that is converted to a float.
    for number, each in ((1, 1), (2, 9), (3, 11)):
        pattern = rf"AlignedKernel.*InputE{number}E.*PackingE1ELb0.*E$"
        (body,) = (body for name, body in kernels.items() if re.search(pattern, name))
        values = opcodes(body)["v_cvt_f32_u32"] + opcodes(body)["v_cvt_f32_i32"]
        assert fused_operations(body) == values * each > 0


def test_our_flags_forbid_what_looser_ones_allow():
    strict = probe(*FLAGS)
    assert not faults(strict) and fused_operations(strict) == 0
    loose = probe("-ffast-math", "-fgpu-flush-denormals-to-zero")
    assert faults(loose) == {"approximate", "flush to zero"} and fused_operations(loose) == 1


@pytest.mark.skipif(Path("/dev/kfd").exists(), reason="this machine has an AMD GPU")
def test_the_plugin_finds_all_its_symbols_in_the_real_rocm_6():
    libraries = {"LD_LIBRARY_PATH": f"{TOOLS}/rocm-runtime/lib:{PLUGINS}"}
    asked = run("hash", STORED / "model.yaml", "--device", "hip", env=libraries, status=3)
    assert "cannot use HIP: no ROCm-capable device" in asked.stderr

"""Counts each aligned GPU kernel's instructions an element, from its machine code. Needs no GPU.

The count is the length of the kernel's longest loop, over the elements that one turn makes. It
leaves out the calls that a division jumps over unless its operands are extreme.
"""

import argparse
import re
import subprocess
import tempfile
from pathlib import Path

from measure import ROOT

GPU = ROOT / "core/backend/gpu"
SCALED = ["ScaledFp8", "ScaledFp4", "DividedFp8", "DividedFp4", "DividedI4"]
TARGETS = {
    ("Normal", "F32"): 36,
    ("Normal", "Bf16"): 36,
    ("Memory", "Raw"): 28,
    **{("Normal", encoding): 50 for encoding in SCALED},
}


def enumerators(name: str) -> list[str]:
    body = re.findall(rf"enum class {name} .*?{{(.*?)}}", (GPU / "job.h").read_text(), re.DOTALL)
    return re.findall(r"k(\w+)", body[0])


def machine_code(architecture: str) -> str:
    flags = re.findall(r"^-.*", (GPU / "nvcc_flags.txt").read_text(), re.MULTILINE)
    with tempfile.NamedTemporaryFile(suffix=".cubin") as cubin:
        nvcc = ["nvcc", "-std=c++17", f"-I{ROOT}", f"-arch={architecture}", "-cubin", *flags]
        subprocess.run([*nvcc, GPU / "device.cu", "-o", Path(cubin.name)], check=True)
        return subprocess.check_output(["cuobjdump", "-sass", cubin.name], text=True)


def elements_of_a_turn(source: str, encoding: str) -> int:
    if source == "Memory" or encoding.endswith("16"):
        return 8
    return 32 if encoding.endswith(("Fp4", "I4")) else 16 if encoding.endswith("Fp8") else 4


def longest_loop(code: str) -> int:
    """Every instruction is 16 bytes long, and a loop ends with a branch backwards."""
    found = re.findall(r"/\*([0-9a-f]{4,})\*/[^;]*\bBRA\b[^;]*0x([0-9a-f]+) *;", code)
    branches = [(int(at, 16) // 16, int(to, 16) // 16) for at, to in found]
    calls = [int(at, 16) // 16 for at in re.findall(r"/\*([0-9a-f]{4,})\*/[^;]*\bCALL\b", code)]
    end, start = max(branches, key=lambda branch: branch[0] - branch[1])
    jumps = [range(at + 1, to) for at, to in branches if start <= at < to <= end]
    return end - start + 1 - sum(len(over) for over in jumps if any(at in over for at in calls))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("architecture", nargs="?", default="sm_90")
    sources, encodings = enumerators("Input"), enumerators("Packing")
    counts: dict[tuple[str, str], dict[bool, float]] = {}
    spills = []
    for function in machine_code(parser.parse_args().architecture).split("Function : ")[1:]:
        if kind := re.match(r"\S*AlignedKernelI\S*?InputE(\d)E\S*?PackingE(\d+)ELb(\d)", function):
            source, encoding = sources[int(kind[1])], encodings[int(kind[2])]
            count = longest_loop(function) / elements_of_a_turn(source, encoding)
            counts.setdefault((source, encoding), {})[kind[3] == "1"] = count
            if re.search(r"\b(LDL|STL)\b", function):
                spills.append(f"{source} {encoding}")
    print("| source | encoding | instructions an element | with the checksum | target |")
    print("|---|---|---|---|---|")
    missed = [key for key, most in TARGETS.items() if min(counts[key].values()) > most]
    for key, both in sorted(counts.items()):
        plain, summed = (f"{both[sums]:.1f}" if sums in both else "" for sums in (False, True))
        target = f"{TARGETS[key]}: {'MISSED' if key in missed else 'met'}" if key in TARGETS else ""
        print(f"| {key[0]} | {key[1]} | {plain} | {summed} | {target} |")
    print(f"\nA raw element is 4 bytes. Kernels that spill: {', '.join(spills) or 'none'}")
    return 1 if missed or spills else 0


if __name__ == "__main__":
    raise SystemExit(main())

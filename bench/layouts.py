"""What a layout costs: hashing the same weights as they are, and fused, stacked and transposed."""

import tempfile
from pathlib import Path

from measure import SAMESEED, command, heading, interleave, judge, peak_mib, ratio

MANIFEST = """
seed: 42
dtype: bf16
tensors:
  layers.{0..7}.q: {shape: [4096, 4096], init: normal(std=0.02)}
  layers.{0..7}.k: {shape: [1024, 4096], init: normal(std=0.02)}
  layers.{0..7}.v: {shape: [1024, 4096], init: normal(std=0.02)}
  experts.{0..7}.gate: {shape: [4096, 14336], init: normal(std=0.02)}
  experts.{0..7}.up: {shape: [4096, 14336], init: normal(std=0.02)}
"""
QKV = ", ".join(f"layers.{{i}}.{name} | reshape(8, -1, 4096)" for name in "qkv")
GATES, UPS = (f"stack(0, experts.{{0..7}}.{name})" for name in ("gate", "up"))

# The tensors that each takes, its entries, and the most that it may cost.
LAYOUTS = {
    "q, k and v fused by group": (
        "layers*",
        [f"qkv.{{0..7}}: cat(1, {QKV}) | reshape(-1, 4096)"],
        1.1,
    ),
    "experts stacked": ("experts*", [f"w: cat(1, {GATES}, {UPS})"], 1.1),
    "transposed": (
        "layers*",
        [f"{name}.{{0..7}}: layers.{{i}}.{name} | permute(1, 0)" for name in "qkv"],
        2,
    ),
    "experts transposed and interleaved by column": (
        "experts*",
        [f"w: stack(3, {GATES}, {UPS}) | permute(0, 2, 1, 3) | reshape(8, 14336, -1)"],
        2,
    ),
}


def main() -> None:
    heading("Layouts")
    with tempfile.TemporaryDirectory() as folder:
        manifest, layout = Path(folder, "m.yaml"), Path(folder, "layout.yaml")
        manifest.write_text(MANIFEST)
        for what, (only, entries, most) in LAYOUTS.items():
            layout.write_text("layout: 1\ntensors:\n" + "".join(f"  {e}\n" for e in entries))
            plain = [SAMESEED, "hash", manifest, "--only", only, "--threads", 1]
            arranged = [*plain, "--layout", layout]
            trials = {
                "plain": plain,
                "arranged": arranged,
                "shard": [*arranged, "--shard", "3/8@1"],
            }
            samples = interleave({name: command(*words) for name, words in trials.items()}, 7)
            judge(what, ratio(samples, "arranged", "plain"), "x the plain time", most=most)
            judge("an eighth of it", ratio(samples, "shard", "arranged"), "of that", most=0.25)
            judge("its memory", [peak_mib(*arranged)], "MiB", most=64)


if __name__ == "__main__":
    main()

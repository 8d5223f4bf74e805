"""Models whose job grows in step with a number n, made from every costly feature in turn.

tests/compatibility pins their bits, so add to these, and change none.
"""

import json
import random
from collections.abc import Callable
from typing import NamedTuple


class Case(NamedTuple):
    tensors: dict
    layout: dict | None = None
    slice: str = ""

    def write(self, stem) -> list[str]:
        """The three arguments that cost_probe takes."""
        manifest, layout = stem.with_suffix(".json"), stem.with_suffix(".layout")
        manifest.write_text(json.dumps({"seed": 1, "tensors": self.tensors}))
        layout.write_text(json.dumps({"layout": 1, "tensors": self.layout}))
        return [str(manifest), str(layout) if self.layout else "", self.slice]


def _parts(n, init, before=""):
    return [{"slice": f"{before}{i}", "init": init} for i in range(n)]


def _every_other(n):
    return list(range(0, n, 2))


PLAIN = Case({"w": {"shape": [1024, 4096], "init": "normal"}})

# Each of these once took from 14 to 45 times as long for five times the input.
KNOWN: dict[str, Callable[[int], Case]] = {
    "orthogonal parts": lambda n: Case(
        {"w": {"shape": [n, 8, 8], "init": "zeros", "parts": _parts(n, "orthogonal")}}
    ),
    "column parts": lambda n: Case(
        {"w": {"shape": [4, n], "init": "zeros", "parts": _parts(n, "normal", ":, ")}}
    ),
    "a stack of normalized tensors": lambda n: Case(
        {f"w.{{1..{n}}}": {"shape": [64], "init": "normal", "normalize": [0]}},
        {"v": f"stack(0, w.{{1..{n}}})"},
    ),
    "normalize with zero_rows": lambda n: Case(
        {
            "w": {
                "shape": [n, 3, 3, 3, 3, 3],
                "init": "normal",
                "normalize": [0, 2, 4],
                "zero_rows": _every_other(n),
            }
        }
    ),
    "slices of one orthogonal": lambda n: Case(
        {"w": {"shape": [n, 8, 8], "init": "orthogonal"}},
        {f"v.{{0..{n - 1}}}": "w | slice({i})"},
    ),
    "a stack on the last axis": lambda n: Case(
        {f"w.{{1..{n}}}": {"shape": [1024], "init": "normal"}}, {"v": f"stack(1, w.{{1..{n}}})"}
    ),
    "transposed zero_rows": lambda n: Case(
        {"w": {"shape": [n, 1024], "init": "normal", "zero_rows": _every_other(n)}},
        {"v": "w | permute(1, 0)"},
    ),
}


def random_case(seed: int, n: int) -> Case:
    """One axis has n elements, or else there are n tensors. Nothing else depends on n."""
    dice = random.Random(seed)
    maybe = lambda chance: dice.random() < chance  # noqa: E731
    shape = [dice.choice([2, 8, 32]), 32]
    is_stack = maybe(0.25)
    axis = dice.randrange(3)
    if not is_stack:
        shape.insert(axis, n)
    tensor = {"shape": shape, "init": dice.choice(["normal", "uniform", "zeros", "orthogonal"])}
    if maybe(0.2):
        tensor["then"] = "exp(x) * 2"
    if maybe(0.6):
        along = dice.randrange(len(shape)) if is_stack or maybe(0.2) else axis
        kind = dice.choice(
            [{"init": "normal"}, {"init": "orthogonal"}, {"init": "constant(2)"}, {"then": "x * 3"}]
        )
        step, is_shuffled = dice.choice([1, 1, 2]), maybe(0.5)
        indices = list(range(0, shape[along], step))
        if is_shuffled:
            random.Random(seed).shuffle(indices)
        tensor["parts"] = [{"slice": ":, " * along + f"{i}:{i + 1}", **kind} for i in indices]
    if maybe(0.4):
        tensor["zero_rows"] = _every_other(shape[0])
    if maybe(0.4):
        tensor["normalize"] = [a for a in range(len(shape)) if maybe(0.5)] or [0]
    if maybe(0.1):
        kept = dice.randrange(len(shape))
        norm = {"of": tensor, "axes": [a for a in range(len(shape)) if a != kept]}
        if not is_stack:
            return Case({"g": {"shape": [shape[kept]], "norm": norm}})
    dtype, scaling = dice.choice(
        [("f32", None), ("bf16", None)] * 3
        + [("f8_e4m3fn", each) for each in ("dynamic", "dynamic:row", "dynamic:block", "mx")]
        + [("f4_e2m1fn", "nvfp4")]
    )
    encoding = {"dtype": dtype} | ({"scaling": scaling} if scaling else {})
    order = ", ".join(map(str, dice.sample(range(3), 3)))
    whole = f"stack({axis}, w.{{1..{n}}})" if is_stack else "w"
    one = f"w | slice({':, ' * axis}{{i}})"
    layout = dice.choice(
        [
            {"v": {"from": whole}},
            {"v": {"from": f"{whole} | permute({order})"}},
            {"v": {"from": f"{whole} | permute({order}) | reshape(-1, 64)"}},
            {f"v.{{0..{n - 1}}}": {"from": "w.{i + 1}" if is_stack else one}},
        ]
    )
    ((name, entry),) = layout.items()
    if scaling == "nvfp4" and maybe(0.5):
        entry["amax_of"] = whole
    sliced = dice.choice(["", "", "", "1:", ":, 0:2"])
    tensors = {f"w.{{1..{n}}}" if is_stack else "w": tensor}
    return Case(tensors, {name: entry | encoding}, sliced)

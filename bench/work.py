"""Whether the work that a server counts against --max-work follows the time that it takes.

Further arguments, such as --cpu-target avx2, go to the server.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

from measure import heading, interleave, judge

# isort: split
from programs import Server, run, wait_until

NORMAL = "shape: [4096, 4096], init: normal"
CASES: dict[str, tuple[str, list[str]]] = {  # An entry of a manifest, and a command.
    "a plain normal": ("shape: [16384, 4096], init: normal", ["hash"]),
    "uniform": ("shape: [16384, 4096], init: uniform", ["hash"]),
    "truncated normal, f64": ("shape: [8192, 4096], init: trunc_normal, dtype: f64", ["hash"]),
    "x * 2": (f"{NORMAL}, then: x * 2", ["hash"]),
    "exp(x)": (f"{NORMAL}, then: exp(x)", ["hash"]),
    "two long steps": (f"{NORMAL}, then: ['max(exp(x), 1e-4)', 'x + log(-expm1(-x))']", ["hash"]),
    **{
        f"columns 7:{7 + width}": (
            f"shape: [{2**24 // max(width, 4)}, 4096], init: normal",
            ["hash", "--slice", f":,7:{7 + width}"],
        )
        for width in (1, 2, 3, 5, 16, 17, 33, 65, 129)
    },
    "fp8 by block": (f"{NORMAL}, dtype: f8_e4m3fn, scaling: 'dynamic:block'", ["hash"]),
    "NVFP4": (f"{NORMAL}, dtype: f4_e2m1fn, scaling: nvfp4", ["hash"]),
    "rows of unit norm": (f"{NORMAL}, normalize: [1]", ["hash"]),
    "orthogonal, square": ("shape: [1024, 1024], init: orthogonal", ["hash"]),
    "orthogonal, tall": ("shape: [262144, 16], init: orthogonal", ["hash"]),
    "stats": (NORMAL, ["stats"]),
}


def seconds_for_each_unit(server: Server, manifest: Path, entry: str, words: list[str]) -> float:
    """From the server's own log."""
    manifest.write_text(f"seed: 1\ntensors:\n  w: {{{entry}}}")
    before = len(server.log("request"))
    run(words[0], manifest, *words[1:], "--server", server.address)
    wait_until(lambda: any(line["work"] for line in server.log("request")[before:]))
    lines = server.log("request")[before:]
    # A client may cut a request into calls that run side by side.
    return max(line["seconds"] for line in lines) / sum(line["work"] for line in lines)


def main() -> None:
    heading("Time for each unit of work, against a plain normal's")
    with (
        tempfile.TemporaryDirectory() as folder,
        Server("--threads", 1, "--cached-checksums", 0, *sys.argv[1:]) as server,
    ):
        trials = {
            what: partial(seconds_for_each_unit, server, Path(folder, "m.yaml"), *case)
            for what, case in CASES.items()
        }
        samples = interleave(trials, 9, warm_up=False)
    for what, seconds in samples.items():
        factor = min(seconds) / min(samples["a plain normal"])
        judge(f"{what} ({factor:.2f} x)", [max(factor, 1 / factor)], "x off", most=3)


if __name__ == "__main__":
    main()

"""Whether the work that a server counts against --max-work follows the time that it takes."""

import tempfile
from pathlib import Path

from measure import heading, judge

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
    "one column": ("shape: [8000000, 4096], init: normal", ["hash", "--slice", ":,7"]),
    "5 columns": ("shape: [2000000, 4096], init: normal", ["hash", "--slice", ":,7:12"]),
    "16 columns": ("shape: [1000000, 4096], init: normal", ["hash", "--slice", ":,7:23"]),
    "fp8 by block": (f"{NORMAL}, dtype: f8_e4m3fn, scaling: 'dynamic:block'", ["hash"]),
    "NVFP4": (f"{NORMAL}, dtype: f4_e2m1fn, scaling: nvfp4", ["hash"]),
    "rows of unit norm": (f"{NORMAL}, normalize: [1]", ["hash"]),
    "orthogonal, square": ("shape: [1024, 1024], init: orthogonal", ["hash"]),
    "orthogonal, tall": ("shape: [262144, 16], init: orthogonal", ["hash"]),
    "stats": (NORMAL, ["stats"]),
}


def seconds_for_each_unit(server: Server, manifest: Path, words: list[str]) -> float:
    """From the server's own log."""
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
        Server("--threads", 1, "--cached-checksums", 0) as server,
    ):
        manifest, best = Path(folder, "m.yaml"), {}
        for what, (entry, words) in CASES.items():
            manifest.write_text(f"seed: 1\ntensors:\n  w: {{{entry}}}")
            best[what] = min(seconds_for_each_unit(server, manifest, words) for _ in range(5))
            factor = best[what] / best["a plain normal"]
            judge(f"{what} ({factor:.2f} x)", [max(factor, 1 / factor)], "x off", most=3)


if __name__ == "__main__":
    main()

"""What the benchmarks share: interleaved timing, and reporting against targets."""

import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "tests/support"))  # The benchmarks start real servers as the tests do.

SAMESEED = str(Path(os.environ.get("SAMESEED_BIN", ROOT / "build/bin"), "sameseed"))
Samples = dict[str, list[float]]


def processor() -> str:
    info = Path("/proc/cpuinfo").read_text()
    fields = [
        re.search(rf"^{key}\s*: (.*)", info, re.M) for key in ("model name", "cpu family", "model")
    ]
    name, family, model = (field[1] if field else "?" for field in fields)
    return f"{name} (family {family}, model {model}), {len(os.sched_getaffinity(0))} processors"


def cpu_target(*flags: str) -> str:
    """The one that the programs choose, given these flags."""
    info = json.loads(subprocess.check_output([SAMESEED, "info", "--json", *flags]))
    return info["backends"][0]["name"].removeprefix("cpu:")


def timed(work: Callable[[], object]) -> Callable[[], float]:
    def run() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return run


def command(*arguments: Any, **options: Any) -> Callable[[], float]:
    words = list(map(str, arguments))
    return timed(lambda: subprocess.run(words, check=True, stdout=subprocess.DEVNULL, **options))


def peak_mib(*arguments: Any) -> float:
    """Through GNU time, since a child of this process would start with this process's peak."""
    words = ["/usr/bin/time", "-f", "%M", *map(str, arguments)]
    result = subprocess.run(words, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    return int(result.stderr.split()[-1]) / 1024


def extra_mib(work: Callable[[], object]) -> float:
    """How far this process's resident memory rises above where it starts."""

    def status(key: str) -> float:
        return int(Path("/proc/self/status").read_text().split(key)[1].split()[0]) / 1024

    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = status("VmRSS:")
    work()
    return status("VmHWM:") - before


def interleave(
    trials: Mapping[str, Callable[[], float]], rounds: int, warm_up: bool = True
) -> Samples:
    """Each trial's seconds in each round. A machine's speed drifts, so they take turns."""
    samples: Samples = {name: [] for name in trials}
    for index in range(-1 if warm_up else 0, rounds):
        for name, trial in trials.items():
            seconds = trial()
            if index >= 0:
                samples[name].append(seconds)
    return samples


def spread(values: list[float]) -> str:
    return f"{statistics.median(values):.3g} ({min(values):.3g} to {max(values):.3g})"


def judge(what: str, values: list[float], unit: str, least: float = 0, most: float = 0) -> None:
    """Prints a median and its range, beside the target if there is one."""
    median = statistics.median(values)
    figure = spread(values) if len(values) > 1 else f"{median:.3g}"
    target = f"at least {least:g}" if least else f"at most {most:g}" if most else ""
    verdict = (
        "" if not target else "met" if (median >= least if least else median <= most) else "MISSED"
    )
    print(f"| {what} | {figure} {unit} | {target} | {verdict} |", flush=True)


def ratio(samples: Samples, top: str, bottom: str) -> list[float]:
    """Round by round, so that both sides of each ratio met the same machine."""
    return [a / b for a, b in zip(samples[top], samples[bottom], strict=True)]


def heading(title: str) -> None:
    print(f"\n{title}: {processor()}\n\n| what | median (range) | target | |\n|---|---|---|---|")

"""The CLI: writing GPT-2, verifying it, starting up, and models of very many tensors."""

import os
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from measure import ROOT, SAMESEED, command, heading, interleave, judge, peak_mib, ratio, timed

RELEASED = Path(os.environ.get("SAMESEED_RELEASED_1_1", ""), "sameseed")
GPT2 = ROOT / "examples/gpt2.yaml"
PYTORCH = """
import sys, time, transformers
model, config = transformers.GPT2LMHeadModel, transformers.GPT2Config()
start = time.perf_counter()
model(config).save_pretrained(sys.argv[1])
open(sys.argv[1] + "/seconds", "w").write(str(time.perf_counter() - start))
"""


def many_tensors(path: Path, count: int, elements: int) -> Path:
    entries = (
        f"  layer.{i}.weight:\n    shape: [{elements}]\n    init: normal(std=0.02)\n"
        for i in range(count)
    )
    path.write_text("seed: 42\ntensors:\n" + "".join(entries))
    return path


def gpt2(folder: Path) -> None:
    file = folder / "gpt2.safetensors"
    memory: dict[str, float] = {}

    def ours() -> float:
        file.unlink(missing_ok=True)
        return timed(lambda: memory.update(ours=peak_mib(SAMESEED, "gen", GPT2, "-o", file)))()

    def theirs() -> float:
        (folder / "model.safetensors").unlink(missing_ok=True)
        memory["theirs"] = peak_mib(sys.executable, "-c", PYTORCH, folder)
        return float((folder / "seconds").read_text())

    samples = interleave({"ours": ours, "theirs": theirs}, 3, warm_up=False)
    judge("GPT-2 to a file", samples["ours"], "s")
    judge(
        "that, against init and save, imports apart",
        ratio(samples, "theirs", "ours"),
        "x PyTorch",
        5,
    )
    judge("its memory", [memory["ours"] / memory["theirs"]], "of PyTorch's", most=0.1)

    verify = [SAMESEED, "verify", file, "--lock", ROOT / "tests/compatibility/locks/gpt2.lock"]
    samples = interleave({"ours": command(*verify), "theirs": command("sha256sum", file)}, 3)
    judge("verify, from the page cache", ratio(samples, "theirs", "ours"), "x sha256sum", 2)
    judge("its memory", [peak_mib(*verify)], "MiB", most=256)


def scaling(folder: Path) -> None:
    trials: dict[str, Callable[[], float]] = {}
    memory = {}
    for count in (10_000, 100_000):
        manifest = many_tensors(folder / f"{count}.yaml", count, 16)
        lock, weights = manifest.with_suffix(".lock"), manifest.with_suffix(".safetensors")
        command(SAMESEED, "gen", manifest, "-o", weights)()
        for words in (["lock", manifest, "-o", lock], ["verify", weights, "--lock", lock]):
            memory[words[0], count] = peak_mib(SAMESEED, *words)
            trials[f"{words[0]} {count}"] = command(SAMESEED, *words)
    old_lock = folder / "old.lock"
    trials["old lock"] = command(RELEASED, "lock", manifest, "-o", old_lock)
    trials["old verify"] = command(RELEASED, "verify", weights, "--lock", old_lock)
    samples = interleave(trials, 7, warm_up=False)
    for name in ("lock", "verify"):
        seconds, mib = statistics.median(samples[f"{name} 100000"]), memory[name, 100_000]
        growth = ratio(samples, f"{name} 100000", f"{name} 10000")
        judge(
            f"{name} of 100,000 tensors ({seconds:.2f} s)", growth, "x the time of 10,000", most=12
        )
        judge(
            f"its memory ({mib:.0f} MiB)", [mib / memory[name, 10_000]], "x that of 10,000", most=12
        )
        speed = min(samples[f"old {name}"]) / min(samples[f"{name} 100000"])
        judge("its speed, by the best rounds", [speed], "x release 1.1", 2)


def main() -> None:
    heading("Files")
    tiny = command(SAMESEED, "gen", "--init", "normal", "--shape", "2,2", "--seed", 1, "-o", "-")
    samples = interleave({"ours": tiny, "python": command("/usr/bin/python3", "-c", "pass")}, 21)
    judge("one tiny tensor", ratio(samples, "ours", "python"), "x `python3 -c pass`", most=10)
    with tempfile.TemporaryDirectory() as folder:
        gpt2(Path(folder))
        scaling(Path(folder))


if __name__ == "__main__":
    main()

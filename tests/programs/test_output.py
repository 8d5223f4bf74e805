"""Output is whole or absent, whatever happens to the streams, the process or the folder."""

import errno
import itertools
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from programs import BIN, SLOW, one, raw, run, start, wait_until

FAULTY = {"LD_PRELOAD": str(BIN.parent / "lib/libfail_at.so")}


def gen(seed, size):
    return ["gen", "m.yaml", "--seed", seed, "--max-file-size", size, "-o", "d"]


def seed_in_folder():
    """Loads as Transformers does. None if nothing would load; a mix fails the test."""
    loads = run("diff", "d", "d", status=None).returncode == 0
    if Path("d/model.safetensors").exists():
        tensors = load_file("d/model.safetensors")
    elif (index := Path("d/model.safetensors.index.json")).exists():
        files = json.loads(index.read_text())["weight_map"]
        assert all(file.endswith(".safetensors") for file in files.values())
        if not all(Path("d", file).exists() for file in files.values()):
            assert not loads
            return None
        tensors = {name: load_file(f"d/{file}")[name] for name, file in files.items()}
    else:
        assert not loads
        return None
    (seed,) = (
        seed
        for seed in (1, 2, 3)
        if all(np.array_equal(tensors[n], w) for n, w in load_file(f"{seed}.safetensors").items())
    )
    return seed


def hidden_files():
    return list(Path().rglob(".*"))


@pytest.fixture
def _models():
    Path("m.yaml").write_text("tensors:\n  l.{0..2}: {shape: [500], init: normal}\n")
    for seed in (1, 2, 3):
        run("gen", "m.yaml", "--seed", seed, "-o", f"{seed}.safetensors")


@pytest.mark.usefixtures("_models")
class TestAFolderIsTheOldModelOrTheNew:
    @pytest.mark.parametrize(
        ("before", "after", "fault"),
        [
            ("3kB", "3kB", {}),
            ("1GB", "3kB", {}),
            ("3kB", "1GB", {}),
            (None, "3kB", {}),
            ("3kB", "5kB", {"FAIL_WITH": str(errno.EIO)}),
            ("3kB", "3kB", {"NO_LINKS": "1"}),
            (None, "3kB", {"NO_LINKS": "1"}),
        ],
    )
    def test_after_a_fault_at_any_step(self, before, after, fault):
        old = 1 if before else None
        seen = set()
        for step in itertools.count(1):
            shutil.rmtree("d", ignore_errors=True)
            if before:
                run(*gen(1, before))
            environment = FAULTY | fault | {"FAIL_AT": str(step)}
            status = run(*gen(2, after), status=None, env=environment).returncode
            seen.add(seed_in_folder())
            assert status != 0 or seed_in_folder() == 2
            run(*gen(3, "5kB"))
            assert seed_in_folder() == 3 and not hidden_files()
            if step > 20 and status == 0:
                break
        assert seen == ({old, 2, None} if "NO_LINKS" in fault else {old, 2})

    def test_with_several_writers(self):
        for _ in range(10):
            writers = [
                start(*gen(seed, size)) for seed, size in ((1, "3kB"), (2, "3kB"), (3, "1GB"))
            ]
            assert [(w.communicate()[1], w.returncode) for w in writers] == [(b"", 0)] * 3
            assert seed_in_folder() and not hidden_files()

    def test_with_a_link_that_it_replaces_and_does_not_follow(self):
        run(*gen(1, "3kB"))
        shard = Path("d/model-00002-of-00003.safetensors")
        kept = shard.read_bytes()
        shard.rename("blob")
        shard.symlink_to("../blob")
        run(*gen(2, "3kB"))
        assert seed_in_folder() == 2 and Path("blob").read_bytes() == kept


def test_a_later_run_clears_the_hidden_file_of_a_killed_one_but_not_of_a_living_one():
    rename = "1" if BIN.name == "portable" else "2"  # On Linux, a link comes before it.
    run("gen", *one("normal", [9]), "-o", "w.npy", status=-9, env=FAULTY | {"FAIL_AT": rename})
    (abandoned,) = hidden_files()
    slow = one("normal", [10**8], *SLOW)
    living = start("gen", *slow, "-o", "slow.bin", env=FAULTY | {"NO_LINKS": "1"})
    try:
        wait_until(lambda: set(hidden_files()) - {abandoned})
        run("gen", *one("normal", [9]), "-o", "w.npy")
        assert len(hidden_files()) == 1 and not abandoned.exists()
    finally:
        living.terminate()
        living.communicate()
    assert not hidden_files()


def test_another_hosts_hidden_file_is_left_for_a_day_since_its_lock_may_not_show():
    recent, old = Path(".sameseed-0ther-1-a.part"), Path(".sameseed-0ther-2-b.part")
    recent.touch()
    old.touch()
    os.utime(old, (0, 0))
    run("gen", *one("normal", [9]), "-o", "w.npy")
    assert hidden_files() == [recent]


@pytest.mark.parametrize("closed", [(0,), (1,), (2,), (0, 1, 2)])
def test_a_closed_stream_damages_nothing(closed, server):
    run("lock", *one("normal", [1000], "--name", "w"), "-o", "w.lock")

    def close():
        for descriptor in closed:
            os.close(descriptor)

    for where in ([], ["--server", server.address]):
        # Another seed makes it print a note.
        run("gen", "w.lock", "--seed", 2, "-o", "w.bin", *where, preexec_fn=close)
        assert Path("w.bin").read_bytes() == raw("w.lock", "--seed", 2)
    run("hash", "w.lock", status=3 if 1 in closed else 0, preexec_fn=close)

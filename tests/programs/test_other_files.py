"""verify of files in NumPy's other orders, of one rank's files, and of a folder with a layout."""

from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from programs import one, report, run

MANIFEST = """
seed: 1
tensors:
  a: {shape: [7, 6], init: normal}
  b: {shape: [300, 200], init: normal, dtype: f8_e4m3fn, scaling: "dynamic:block"}
  c: {same_as: a}
"""


@pytest.fixture(autouse=True)
def _model(_in_a_scratch_folder):
    Path("m.yaml").write_text(MANIFEST)
    run("lock", "m.yaml", "-o", "m.lock")


@pytest.mark.parametrize("shape", [[5], [1, 4], [3, 4, 5], [300, 1, 401], [2, 70000], [0, 3]])
@pytest.mark.parametrize("order", ["<F", ">C", ">F"])
@pytest.mark.parametrize("dtype", ["f16", "f64"])
def test_npy_files_in_any_order(shape, order, dtype):
    tensor = one("normal", shape, "--dtype", dtype)
    run("gen", *tensor, "-o", "w.npy")
    values = np.load("w.npy")
    np.save("w.npy", stored := values.astype(values.dtype.newbyteorder(order[0]), order[1]))
    run("verify", "w.npy", *tensor)
    if values.size:
        stored.flat[values.size - 2] += 1
        np.save("w.npy", stored)
        (difference,) = report("verify", "w.npy", *tensor, status=1)["differences"]
        assert difference["elements"]["differing"] == 1


@pytest.mark.parametrize("source", [("--manifest", "m.yaml"), ("--lock", "m.lock")])
def test_one_ranks_file(source):
    run("gen", "m.yaml", "--shard", "1/3", "-o", "rank1.safetensors")
    assert report("verify", "rank1.safetensors", *source, "--shard", "1/3")["digest"] is None
    assert "add that rank's --shard" in run("verify", "rank1.safetensors", *source, status=1).stdout
    wrong = run("verify", "rank1.safetensors", *source, "--shard", "0/3", status=1)
    assert "the file holds [3:6,0:6] of it, not [0:3,0:6]" in wrong.stderr


def test_a_ranks_file_that_another_program_wrote():
    run("gen", "m.yaml", "--only", "a", "-o", "whole.safetensors")
    save_file({"a": load_file("whole.safetensors")["a"][:, 3:].copy()}, "rank.safetensors")
    verify = "verify", "rank.safetensors", "--only", "a", "--lock", "m.lock", "--shard"
    run(*verify, "1/2@1")
    assert report(*verify, "0/2@1", status=1)["differences"][0]["elements"]["differing"] == 21


def test_a_folders_own_layout_is_found():
    Path("layout.yaml").write_text("layout: 1\ntensors:\n  t: a | permute(1, 0)\n  b: b\n")
    run("gen", "m.lock", "--layout", "layout.yaml", "--max-file-size", "1GB", "-o", "folder")
    run("verify", "folder", "--lock", "m.lock", status=1)
    Path("layout.yaml").rename("folder/sameseed.layout")
    run("verify", "folder", "--lock", "m.lock")
    run("verify", "folder", "--lock", "m.lock", "--only", "a")


def test_pytorchs_own_files_are_sent_to_check():
    Path("model.pt").write_bytes(b"PK\x03\x04" + bytes(100))
    Path("distributed").mkdir()
    Path("distributed/.metadata").write_bytes(b"\x80\x04")
    for path in ("model.pt", "distributed"):
        assert "sameseed.torch.check" in run("verify", path, "--lock", "m.lock", status=2).stderr

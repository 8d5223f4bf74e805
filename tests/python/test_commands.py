"""write, lock, verify, diff and stats give what the CLI gives, and locks bind every entry point."""

import dataclasses
import os
from pathlib import Path

import jax
import numpy as np
import pytest
import torch
from torch import nn

import sameseed
from programs import STORED, report, run, unsealed

MODEL, LOCK, FILE = (STORED / f"model.{ending}" for ending in ("yaml", "lock", "safetensors"))


@pytest.fixture(params=["here", "on a server"])
def where(request, server):
    return {"server": None if request.param == "here" else server.address}


def test_write_and_lock_give_the_released_files(where):
    written = sameseed.write(MODEL, "m.safetensors", **where)
    assert Path("m.safetensors").read_bytes() == FILE.read_bytes()
    assert written.size == FILE.stat().st_size and written.digest in LOCK.read_text()
    lock = sameseed.lock(sameseed.Manifest.load(MODEL), Path("m.lock"), **where)
    assert lock.is_lock and lock.text == Path("m.lock").read_text()
    assert unsealed(lock.text) == LOCK.read_text()
    assert sameseed.check_lock(MODEL, **where) and not sameseed.check_lock(MODEL, seed=1, **where)


@pytest.mark.parametrize("rank", [0, 2])
def test_shards_and_folders_are_the_clis(where, rank):
    written = sameseed.write(LOCK, "ours", shard=(rank, 3, 1), max_file_size=900, **where)
    theirs = report("gen", LOCK, "--shard", f"{rank}/3@1", "--max-file-size", 900, "-o", "theirs")
    assert {p.name: p.read_bytes() for p in Path("ours").iterdir()} == {
        p.name: p.read_bytes() for p in Path("theirs").iterdir()
    }
    assert written.digest is None and written.checksums == {
        t["name"]: sameseed.Checksum(int(t["crc64"], 16), int(t["share"], 16))
        for t in theirs["tensors"]
    }


def test_verdicts_are_the_clis(where):
    assert sameseed.verify(FILE, LOCK, **where).ok
    assert sameseed.verify(STORED.glob("rank-*"), MODEL, **where).digest in LOCK.read_text()
    verdict = sameseed.diff(sameseed.Manifest.load(MODEL), FILE, seed=1, only="embed.*", **where)
    flags = ["diff", MODEL, FILE, "--seed", 1, "--only", "embed.*"]
    assert not verdict and f"{verdict}\n" == run(*flags, status=1).stdout
    ((ours,), (theirs,)) = verdict.differences, report(*flags, status=1)["differences"]
    assert (ours.name, ours.kind) == (theirs["name"], theirs["kind"])
    assert ours.fields["crc64"] == tuple(theirs["fields"]["crc64"].values())
    assert ours.elements.differing == theirs["elements"]["differing"]
    assert list(ours.elements.at) == theirs["elements"]["at"]
    with pytest.raises(sameseed.MismatchError, match=r"changed: embed\.weight"):
        verdict.raise_unless_ok()


def test_stats_are_the_clis(where):
    ours = sameseed.stats(MODEL, bins=5, **where)
    for theirs in report("stats", MODEL, "--bins", 5)["tensors"]:
        fields = dataclasses.asdict(ours.pop(theirs["name"]))
        fields["histogram"] = list(fields["histogram"])
        assert fields.items() <= theirs.items()
    assert not ours


def test_mistakes_are_named_and_cost_no_file():
    Path("m.yaml").write_text(MODEL.read_text())
    for call, complaint in [
        (lambda: sameseed.write("m.yaml", "m.yaml"), "would overwrite the manifest"),
        (lambda: sameseed.lock(MODEL, "m.yaml"), "not a lock"),
        (lambda: sameseed.write(MODEL, "a\0.npy"), "must be a path"),
        (lambda: sameseed.write(MODEL, "a.npy", only="embed.wieght"), "did you mean"),
        (lambda: sameseed.write(MODEL, "a.npy", shard=(2, 2)), "ranks count from 0"),
        (lambda: sameseed.write(42, "a.npy"), "seed=42"),
        (lambda: sameseed.write(MODEL, "a.npy", server=50051), "HOST:PORT"),
        (lambda: sameseed.verify([], MODEL), "no weight file"),
        (lambda: sameseed.stats(MODEL, bins=0), "bins"),
    ]:
        with pytest.raises(sameseed.InputError, match=complaint):
            call()
    with pytest.raises(TypeError, match="shard"):
        sameseed.lock(MODEL, shard="0/2")
    with pytest.raises(OSError, match="cannot create"):
        sameseed.write(MODEL, "nowhere/m.safetensors")
    assert os.listdir() == ["m.yaml"] and Path("m.yaml").read_text() == MODEL.read_text()


def linear(dtype=torch.float32):
    return nn.Linear(64, 64, bias=False, dtype=dtype)


@pytest.mark.parametrize("edit", [("std=0.02", "std=0.5"), ('seed: "1"', 'seed: "2"')])
def test_nothing_makes_or_passes_other_weights_from_an_edited_lock(edit, where):
    text = "seed: 1\ntensors: {weight: {shape: 64x64, init: normal(std=0.02)}}"
    lock = sameseed.lock(sameseed.Manifest(text))
    edited = sameseed.Manifest(lock.text.replace(*edit))
    twin = sameseed.Manifest(
        text.replace("0.02", "0.5") if "std" in edit[0] else text.replace("1", "2")
    )
    sameseed.write(lock, "w.npy")
    uses = [
        lambda m: m.arrays(**where),
        lambda m: m.arrays(slice=np.s_[:2], **where),
        lambda m: m.digest(**where),
        lambda m: sameseed.stats(m, **where),
        lambda m: sameseed.write(m, "x.npy", **where),
        lambda m: sameseed.verify("w.npy", m, **where).raise_unless_ok(),
        lambda m: sameseed.jax.load(m, **where),
        lambda m: sameseed.jax.load(m, {"weight": jax.ShapeDtypeStruct((64, 64), "bfloat16")}),
        lambda m: sameseed.torch.init_(linear(), m, **where),
        lambda m: sameseed.torch.init_(linear(torch.bfloat16), m, **where),
        lambda m: sameseed.torch.check(sameseed.torch.init_(linear(), lock), m, **where),
    ]
    for use in uses:
        use(lock)
        with pytest.raises(sameseed.MismatchError):
            use(edited)
    # The model is what the edited specs make, in a dtype that the lock has no checksum for.
    with pytest.raises(sameseed.MismatchError, match="edited"):
        sameseed.torch.check(sameseed.torch.init_(linear(torch.bfloat16), twin), edited, **where)


@pytest.mark.parametrize(
    "call",
    [
        lambda model: model.digest(),
        lambda model: model.digest(seed=1, only="other"),
        lambda model: sameseed.write(model, "folder/", seed=1),
        lambda model: sameseed.write(model, "w.npy", seed=1, dtype="bf16"),
        lambda model: model.arrays(seed=1, slice="0:1", shard=(0, 2)),
    ],
)
def test_an_error_names_keywords_and_not_flags(call):
    with pytest.raises(sameseed.InputError) as raised:
        call(sameseed.Manifest("tensors: {w: {shape: [4], init: normal}}"))
    assert "--" not in str(raised.value)

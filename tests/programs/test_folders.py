"""gen replaces only what it can make again, and verify reads what a loader would load."""

import json
import shutil
from pathlib import Path

import pytest

from programs import run

INDEX = "model.safetensors.index.json"


@pytest.fixture(autouse=True)
def _a_manifest():
    Path("m.yaml").write_text("seed: 1\ntensors:\n  w.{0..2}: {shape: [64], init: normal}\n")


def gen(*more, size="400B", **options):
    return run("gen", "m.yaml", "-o", "out", "--max-file-size", size, *more, **options)


def contents():
    return {path.name: path.read_bytes() for path in Path("out").iterdir()}


def train():
    shard = Path("out/model-00002-of-00003.safetensors")
    shard.write_bytes(shard.read_bytes()[:-4] + b"\0\0\0\1")
    return shard.name


def edit_the_index():
    index = Path("out", INDEX)
    index.write_text(index.read_text().replace('"total_size"', '"step": 9, "total_size"'))
    return INDEX


def test_its_own_files_are_replaced_whatever_the_seed_and_the_size():
    gen()
    Path("out/notes.txt").write_text("mine")
    gen("--seed", 2)
    gen("--seed", 3, size="5GB")
    assert sorted(contents()) == ["model.safetensors", INDEX, "notes.txt", "sameseed.files"]
    run("verify", "out", "--manifest", "m.yaml", "--seed", 3)


@pytest.mark.parametrize("change", [train, edit_the_index])
def test_a_file_that_has_changed_is_kept_unless_forced(change):
    gen()
    name, before = change(), contents()
    said = gen("--seed", 2, size="5GB", status=2).stderr
    assert f"out/{name}: sameseed did not write" in said and "--force" in said
    assert contents() == before
    gen("--seed", 2, "--force", size="5GB")
    run("verify", "out", "--manifest", "m.yaml", "--seed", 2)


def test_a_folder_with_no_record_is_ours_if_it_matches_the_request_or_its_lock():
    def as_release_1_1_left_it():
        gen("--force")
        Path("out/sameseed.files").unlink()

    as_release_1_1_left_it()
    gen("--seed", 2, status=2)
    gen("--only", "w.0", status=2)
    gen(size="5GB")
    as_release_1_1_left_it()
    run("lock", "m.yaml", "-o", "out/sameseed.lock")
    gen("--seed", 2)
    as_release_1_1_left_it()
    train()
    gen(status=2)


@pytest.mark.parametrize(
    ("name", "text"),
    [("config.json", '{"model_type": "llama"}'), ("copy", "tensors: {}"), ("copy", "lock: 1")],
)
def test_weights_do_not_replace_another_kind_of_file(name, text):
    Path(name).write_text(text)
    assert "would overwrite" in run("gen", "m.yaml", "--only", "w.0", "-o", name, status=2).stderr
    assert Path(name).read_text() == text


def test_any_index_is_followed_and_a_variant_is_another_set_of_weights():
    stem = "unet/diffusion_pytorch_model"
    Path("unet").mkdir()
    run("gen", "m.yaml", "-o", f"{stem}.fp16.safetensors", "--dtype", "f16")
    run("verify", "unet", "--manifest", "m.yaml", "--dtype", "f16")
    run("gen", "m.yaml", "-o", f"{stem}.safetensors")
    run("verify", "unet", "--manifest", "m.yaml")

    shard = "diffusion_pytorch_model-00001-of-00001.safetensors"
    index = {"weight_map": {f"w.{i}": shard for i in range(3)}}
    Path(f"{stem}.safetensors.index.json").write_text(json.dumps(index))
    assert "which is missing" in run("verify", "unet", "--manifest", "m.yaml", status=2).stderr
    shutil.move(f"{stem}.safetensors", f"unet/{shard}")
    run("gen", "m.yaml", "-o", f"{stem}.safetensors", "--seed", 2)  # No loader reads this one now.
    run("verify", "unet", "--manifest", "m.yaml")

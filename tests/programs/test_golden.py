"""lock, verify and diff."""

import json
import os
import pickle
import shlex
import struct
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import yaml
from safetensors.numpy import load_file, save_file

from programs import STORED, one, report, run, unsealed

MANIFEST = """\
seed: 42
tensors:
  embed: {shape: [7, 5], init: normal(std=0.01)}
  layers.{0..1}.w:
    shape: [6, 6]
    init: uniform
  bias: {shape: [1000], init: zeros}
  head: {same_as: embed}
"""


@pytest.fixture
def weights():
    Path("m.yaml").write_text(MANIFEST)
    run("lock", "m.yaml", "-o", "m.lock")
    run("gen", "m.yaml", "-o", "m.safetensors")
    return load_file("m.safetensors")


def differences(*arguments):
    return {d["name"]: d for d in report(*arguments, status=1)["differences"]}


def verified(weights):
    save_file(
        {name: np.ascontiguousarray(array) for name, array in weights.items()}, "x.safetensors"
    )
    return differences("verify", "x.safetensors", "--manifest", "m.yaml")


VARIANTS = {
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "trailing blanks": lambda text: text.replace("\n", " \t\n\t\n").encode(),
    "document markers": lambda text: f"%YAML 1.1\n---\n# note\n{text}...\n---\n".encode(),
    "numbers": lambda text: (
        text.replace("42", '"0x2A"').replace("0.01", "1e-2").replace("1000", "1_000").encode()
    ),
    "shapes": lambda text: text.replace("[6, 6]", "6x6").replace("[1000]", "'(1000,)'").encode(),
    "letter case": lambda text: (text.replace("uniform", "UNIFORM") + "dtype: Float32\n").encode(),
    "merge keys": lambda text: text.replace(
        "init: uniform", "<<: [&u {init: uniform}, *u]"
    ).encode(),
    "json that is not yaml": lambda text: json.dumps(
        yaml.safe_load(text), separators=("\t,\n", "\n\t:")
    ).encode("utf-16-le"),
    "json": lambda text: json.dumps(yaml.safe_load(text), indent="\t", sort_keys=True).encode(),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_equal_models_give_equal_locks_however_they_are_saved(weights, variant):
    Path("my model.yaml").write_bytes(VARIANTS[variant](MANIFEST))
    assert run("lock", "my model.yaml").stdout == Path("m.lock").read_text()


def test_a_lock_stands_for_its_manifest_even_after_git_changed_its_line_ends(weights, server):
    lock = Path("m.lock").read_text()
    assert list(yaml.safe_load(lock)["tensors"]) == [
        "bias",
        "embed",
        "head",
        "layers.0.w",
        "layers.1.w",
    ]
    Path("m.lock").write_bytes(lock.replace("\n", "\r\n").encode())
    run("lock", "m.yaml", "--check", "--server", server.address)
    run("gen", "m.lock", "-o", "again.safetensors")
    assert Path("again.safetensors").read_bytes() == Path("m.safetensors").read_bytes()
    assert run("lock", "m.lock").stdout == lock


@pytest.mark.parametrize("part", [[], ["--shard", "1/2"]])
def test_gen_from_a_lock_checks_what_it_made(weights, part):
    Path("m.lock").write_text(unsealed(Path("m.lock").read_text()).replace("std=0.01", "std=0.02"))
    assert "embed: crc64 is" in run("gen", "m.lock", *part, "-o", "x.safetensors", status=1).stderr
    assert not Path("x.safetensors").exists()


def test_trust_lock_skips_only_the_hashing_of_whole_tensors():
    Path("m.lock").write_text(run("lock", *one("uniform", [4000, 1000], "--name", "w")).stdout)
    shard = ["m.lock", "--shard", "3/8", "-o", "w.npy"]
    assert report("gen", *shard, "--trust-lock") == report("gen", *shard)
    Path("m.lock").write_text(unsealed(Path("m.lock").read_text()).replace("high=1", "high=2"))
    run("gen", *shard, "--trust-lock")
    run("gen", *shard, status=1)
    run("gen", "m.lock", "-o", "w.npy", "--trust-lock", status=1)


@pytest.mark.parametrize("edit", [('seed: "42"', 'seed: "43"'), ("[7, 5]", "[5, 7]")])
@pytest.mark.parametrize(
    "command",
    [
        "gen",
        "hash",
        "hash --shard 0/2",
        "stats",
        "verify m.safetensors --lock",
        "diff m.safetensors",
    ],
)
def test_every_command_refuses_an_edited_lock(weights, edit, command):
    run(*command.split(), "m.lock")
    Path("m.lock").write_text(Path("m.lock").read_text().replace(*edit))
    run(*command.split(), "m.lock", status=1)


def test_check_says_what_changed_and_names_the_fix(weights):
    before = Path("m.lock").read_bytes()
    Path("m.yaml").write_text(MANIFEST.replace("0.01", "0.03").replace("0..1", "1..2"))
    found = report("lock", "m.yaml", "-o", "m.lock", "--check", status=1)
    kinds = {d["name"]: d["kind"] for d in found["differences"]}
    assert kinds == {
        "embed": "changed",
        "head": "changed",
        "layers.0.w": "missing",
        "layers.2.w": "extra",
    }
    assert found["differences"][0]["fields"]["init"]["actual"] == "normal(mean=0, std=0.03)"
    assert Path("m.lock").read_bytes() == before
    run("lock", "m.yaml", "-o", "m.lock", "--check", "--only", "bias")
    run(*shlex.split(found["fix"])[1:])
    run("lock", "m.yaml", "-o", "m.lock", "--check")
    assert "seed: 42 -> 43" in run("lock", "m.yaml", "--check", "--seed", 43, status=1).stdout


def test_the_fix_for_part_of_a_lock_keeps_the_rest(weights):
    Path("m.yaml").write_text(MANIFEST.replace("zeros", "ones"))
    run(*shlex.split(report("lock", "m.yaml", "--check", "--only", "bias", status=1)["fix"])[1:])
    run("lock", "m.yaml", "--check")


def test_an_edited_lock_is_not_taken_on_trust(weights):
    edited = unsealed(Path("m.lock").read_text()).replace("std=0.01", "std=0.02")
    Path("edited.lock").write_text(edited)
    for other in ("m.lock", "m.yaml"):
        (problem,) = report("diff", "edited.lock", other, status=1)["problems"]
        assert "embed" in problem and "but the lock says" in problem
    assert "but the lock says" in run("lock", "edited.lock", status=1).stderr
    assert not run("lock", "m.lock").stderr


@pytest.mark.parametrize("victim", ["other.yaml", "m.safetensors"])
def test_a_lock_replaces_nothing_but_a_lock(weights, victim):
    Path("other.yaml").write_text(MANIFEST)
    assert "not a lock" in run("lock", "m.yaml", "-o", victim, status=2).stderr


def test_only_finds_a_tie_under_its_other_name(weights):
    run("verify", "m.safetensors", "--lock", "m.lock", "--only", "head")
    run("diff", "m.safetensors", "m.yaml", "--only", "head")
    assert "head" in differences("diff", "m.safetensors", "m.yaml", "--only", "head", "--seed", 1)


def test_two_files_of_one_rank_are_compared_on_their_part(weights):
    for seed in (1, 2):
        run("gen", "m.yaml", "--shard", "1/2", "--seed", seed, "-o", f"{seed}.safetensors")
    run("diff", "1.safetensors", "1.safetensors")
    changed = differences("diff", "1.safetensors", "2.safetensors")
    assert "bias" not in changed and changed["embed"]["elements"]["differing"] == 15


def test_verify_ignores_order_metadata_and_how_ties_are_stored(weights):
    twice = {**weights, "head": weights["embed"].copy()}
    other_name = {name: array for name, array in twice.items() if name != "embed"}
    for tensors in (twice, other_name):
        save_file(tensors, "x.safetensors", metadata={"by": "someone"})
        assert (
            report("verify", "x.safetensors", "--lock", "m.lock")["digest"]
            == report("hash", "m.yaml")["digest"]
        )
    twice["head"][0, 0] = 1
    assert verified(twice).keys() == {"head"}


def test_a_mismatch_shows_the_first_element_and_the_count(weights):
    original = weights["embed"][2, 3]
    weights["embed"][2, 3] = weights["embed"][6, 0] = 9
    elements = verified(weights)["embed"]["elements"]
    assert (elements["differing"], elements["at"], elements["actual"]) == (2, [2, 3], "9")
    assert np.float32(elements["expected"]) == original
    assert differences("diff", "m.safetensors", "x.safetensors")["embed"]["elements"] == elements


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda w: w.astype("f2"), "a cast"),
        (lambda w: w.astype(ml_dtypes.bfloat16).astype("f4"), "rounded to bf16"),
        (lambda w: w.T, "a transpose"),
        (lambda w: w.reshape(-1), "a reshape"),
        (lambda w: w[::-1], ""),
    ],
)
@pytest.mark.parametrize("name", ["embed", "layers.0.w"])
def test_the_cause_is_named_only_when_it_is_known(weights, name, change, cause):
    found = verified({**weights, name: change(weights[name])})[name].get("cause", "")
    assert cause in found and bool(found) == bool(cause)


def test_renamed_and_swapped_tensors_are_recognized(weights):
    weights["new"], weights["layers.1.w"] = weights["layers.1.w"], weights.pop("layers.0.w")
    found = verified(weights)
    assert found["layers.1.w"]["cause"] == 'it holds the values of "layers.0.w"'
    weights["layers.1.w"], weights["new"] = weights["new"], weights["layers.1.w"]
    assert verified(weights)["layers.0.w"]["cause"] == 'renamed to "new"'


@pytest.mark.parametrize("axis", [0, 1])
def test_rank_files_must_tile_and_their_replicas_agree(axis):
    files = [f"rank{rank}.safetensors" for rank in range(4)]
    for rank, file in enumerate(files):
        run("gen", STORED / "model.yaml", "--shard", f"{rank}/4@{axis}", "-o", file)
    run("gen", STORED / "model.yaml", "--shard", f"0/2@{axis}", "-o", "half.safetensors")
    lock = ["--lock", STORED / "model.lock"]
    run("verify", *files, *lock)
    assert "a shard is missing" in run("verify", *files[1:], *lock, status=1).stdout
    assert "overlap" in run("verify", *files, "half.safetensors", *lock, status=1).stdout
    data = bytearray(Path(files[0]).read_bytes())
    data[-1] ^= 1
    Path("copy.safetensors").write_bytes(data)
    assert "the replica in" in run("verify", *files, "copy.safetensors", *lock, status=1).stdout


def test_a_folder_in_hugging_faces_layout(weights):
    run("gen", "m.yaml", "--max-file-size", "5GB", "-o", "out/model")
    Path("out/model/config.json").write_text("{}")
    run("gen", "m.yaml", "--max-file-size", "400B", "-o", "out/model")
    index = json.loads(Path("out/model/model.safetensors.index.json").read_text())
    assert index["metadata"]["total_size"] == sum(array.nbytes for array in weights.values())
    assert {*os.listdir("out/model")} == {
        *index["weight_map"].values(),
        "config.json",
        "model.safetensors.index.json",
        "sameseed.files",
    }
    for name, file in index["weight_map"].items():
        assert Path("out/model", file).stat().st_size <= 400 or name == "bias"
        np.testing.assert_array_equal(load_file(f"out/model/{file}")[name], weights[name])
    run("diff", "out/model", "m.lock")
    index["weight_map"]["bias"] = "../../m.safetensors"
    Path("out/model/model.safetensors.index.json").write_text(json.dumps(index))
    assert "outside its folder" in run("verify", "out/model", "--lock", "m.lock", status=2).stderr


def test_npy_files_and_diffs_between_kinds(weights):
    np.save("any name.npy", weights["embed"])
    run("verify", "any name.npy", *one("normal(std=0.01)", [7, 5], "--name", "embed"))
    run("verify", "any name.npy", "--lock", "m.lock", "--only", "embed")
    for first in ("m.yaml", "m.lock", "m.safetensors"):
        for second in ("m.yaml", "m.lock", "m.safetensors"):
            run("diff", first, second)
    changed = differences("diff", "m.lock", "m.yaml", "--seed", 1)
    assert "bias" not in changed and changed["embed"]["fields"]["seed"] == {
        "expected": "42",
        "actual": "1",
    }


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (
            lambda data: b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n",
            "Git LFS pointer",
        ),
        (lambda data: pickle.dumps({"w": [1.0] * 9}), "pickle"),
        (lambda data: data[:-1], "truncated"),
        (lambda data: data[:40], "truncated"),
        (lambda data: b"", "empty"),
        (lambda data: struct.pack("<Q", 2**40) + data[8:], "limit of 100 MB"),
        (lambda data: data.replace(b"[7,5]", b"[7,6]"), "data_offsets"),
    ],
)
def test_what_is_not_a_whole_weight_file_is_named(weights, damage, complaint):
    Path("x.safetensors").write_bytes(damage(Path("m.safetensors").read_bytes()))
    assert complaint in run("verify", "x.safetensors", "--lock", "m.lock", status=2).stderr


@pytest.mark.parametrize("ascii_only", [True, False])
def test_awkward_names_stay_text_everywhere(server, ascii_only):
    names = [
        'q"uo\\te',
        "new\nline\x1b[2J\x00",
        "../../up",
        "\U0001f600\u2028\u00e9\x7f\x85\uffff",
        "{q,k} {a..b}",
        "<<",
        "null",
        "x" * 3000,
    ]
    tensors = {name: {"shape": [2], "init": "normal"} for name in names}
    text = json.dumps({"seed": 1, "tensors": tensors}, ensure_ascii=ascii_only)
    Path("m.json").write_bytes(text.encode())
    run("lock", "m.json", "-o", "m.lock")
    assert yaml.safe_load(Path("m.lock").read_text())["tensors"].keys() == tensors.keys()
    run("gen", "m.lock", "--server", server.address, "--max-file-size", "1GB", "-o", "out")
    assert load_file("out/model.safetensors").keys() == tensors.keys()
    run("verify", "out", "--manifest", "m.json")
    for arguments in (["hash"], ["gen"], ["stats"], ["diff", "m.lock", "--seed", 2]):
        assert "\x1b" not in run(*arguments, "m.json", status=None).stdout


def test_weights_never_replace_a_lock():
    run("lock", *one("normal", [4]), "-o", "w.lock")
    text = Path("w.lock").read_text()
    assert "would overwrite" in run("gen", *one("normal", [4]), "-o", "w.lock", status=2).stderr
    assert Path("w.lock").read_text() == text

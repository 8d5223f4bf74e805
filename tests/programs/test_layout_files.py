"""--layout and computed buffers on the command line, with NumPy as the oracle."""

import json
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from programs import report, run

MANIFEST = """
seed: 3
tensors:
  embed: {shape: [10, 4], init: normal}
  head: {same_as: embed}
  h.{0..1}.q: {shape: [8, 4], init: uniform}
  h.{0..1}.k: {shape: [4, 4], init: orthogonal}
  mask: {shape: [2, 3], dtype: complex64, computed: true}
"""
LAYOUT = """
layout: 1
tensors:
  words: cat(0, embed, full(0, 2, 4))
  block{1..2}.qk:
    from: cat(1, h.{i - 1}.q | reshape(2, -1, 4), h.{i - 1}.k | reshape(2, -1, 4))
      | permute(2, 0, 1)
    shape: [4, 2, 6]
  causal: mask
"""
LAID = ["--layout", "layout.yaml"]


@pytest.fixture(autouse=True)
def expected(_in_a_scratch_folder):
    Path("m.yaml").write_text(MANIFEST)
    Path("layout.yaml").write_text(LAYOUT)
    run("lock", "m.yaml", "-o", "m.lock")
    run("gen", "m.yaml", "-o", "plain.safetensors")
    plain = load_file("plain.safetensors")
    tensors = {"words": np.pad(plain["embed"], ((0, 2), (0, 0)))}
    for n in (0, 1):
        grouped = [plain[f"h.{n}.{kind}"].reshape(2, -1, 4) for kind in "qk"]
        tensors[f"block{n + 1}.qk"] = np.concatenate(grouped, 1).transpose(2, 0, 1).copy()
    save_file(tensors, "expected.safetensors")
    return tensors


@pytest.mark.parametrize("source", ["m.yaml", "m.lock"])
def test_gen_hash_verify_and_diff_take_a_layout(source, server):
    for where in ([], ["--server", server.address]):
        made = report("gen", source, *LAID, "-o", "out.safetensors", *where)
        run("diff", "out.safetensors", "expected.safetensors")
        assert made == report("hash", source, *LAID, *where)
        run("verify", "expected.safetensors", "--manifest", source, *LAID, *where)
    run("diff", "expected.safetensors", source, *LAID)
    run("diff", "m.yaml", source, *LAID)
    run("verify", "expected.safetensors", "--manifest", source, status=1)


def test_shards_are_of_the_layouts_tensors(expected):
    for rank in range(3):
        run("gen", "m.lock", *LAID, "--shard", f"{rank}/3@2", "-o", f"rank{rank}.safetensors")
    assert (load_file("rank1.safetensors")["block2.qk"] == expected["block2.qk"][..., 2:4]).all()
    run("verify", *Path().glob("rank*"), "--lock", "m.lock", *LAID)


def test_verify_finds_a_changed_element_even_in_padding_and_only_chooses_by_the_manifest(expected):
    expected["words"][11, 1] = 1
    save_file(expected, "bad.safetensors")
    verify = ["verify", "bad.safetensors", "--lock", "m.lock", *LAID]
    (difference,) = report(*verify, status=1)["differences"]
    assert (difference["name"], difference["elements"]["at"]) == ("words", [11, 1])
    assert report(*verify, "--only", "h.1.*")["matching"] == 1


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("embed,", "embde,", 'layout.yaml:4: words: cat: the manifest has no tensor "embde"; did'),
        ("embed,", "embed | slice(:, :3),", "[10, 3] and [2, 4] differ along other axes than 0"),
        (
            "embed,",
            "head | slice(::2),",
            'leaves out 20 of the 40 elements of "embed", the first at [1',
        ),
        ("  words: cat(0, embed, full(0, 2, 4))\n", "", 'the layout leaves out "embed"'),
        (
            "reshape(2, -1, 4),",
            "reshape(3, -1, 4),",
            "block1.qk: cat: reshape: the shape [8, 4] does",
        ),
        ("[4, 2, 6]", "[4, 12]", "shape: is [4, 12], but its expression gives [4, 2, 6]"),
        ("permute(2, 0, 1)", "transpose(0, 1)", 'unknown operation "transpose"'),
        ("permute(2, 0, 1)", "permute(2, 0)", "needs 3 axes, not 2"),
        ("permute(2, 0, 1)", "permute(2, 0, 1) * 2", 'expected "|" or the end'),
        ("causal: mask", "causal: mask | reshape(6)", "a layout can only rename"),
        ("causal: mask", "x: h.{0..1}.q", "it gives 2 tensors"),
        ("causal: mask", "block1.qk: embed", "duplicate name, first given on line 5"),
        ("causal: mask", "x: {from: embed, dtype: i32}", "i32 takes only zeros"),
        ("causal: mask", "x: {from: embed, init: ones}", 'unknown key "init"'),
        ("causal: mask", "x: " + "cat(0, " * 40 + "embed" + ")" * 40, "limit of 32 deep"),
        (
            "causal: mask",
            "x: full(0, 99999, 100000) | permute(1, 0) | reshape(99999, -1) | permute(1, 0)",
            "limit of 65,536 strided pieces",
        ),
        ("layout: 1", "layout: 2", "unknown version 2"),
        ("layout: 1", "seed: 1", 'a layout is a mapping that has "layout: 1"'),
    ],
)
def test_a_layout_that_does_not_fit_says_why(old, new, complaint):
    Path("layout.yaml").write_text(LAYOUT.replace(old, new, 1))
    assert complaint in run("gen", "m.yaml", *LAID, "-o", "out.safetensors", status=2).stderr
    assert not Path("out.safetensors").exists()


def test_a_layout_is_neither_a_manifest_nor_an_output():
    assert "give it with --layout" in run("hash", "layout.yaml", status=2).stderr
    assert "overwrite the layout" in run("gen", "m.yaml", *LAID, "-o", LAID[1], status=2).stderr


def test_a_layout_may_scale_what_it_has_fused(expected):
    Path("layout.yaml").write_text(
        LAYOUT.replace("    shape:", "    dtype: f8_e4m3fn\n    scaling: dynamic:row\n    shape:")
    )
    values = json.dumps(expected["block1.qk"].astype(float).tolist())
    same = ["--init", f"literal({values})", "--shape", "4,2,6", "--name", "block1.qk", "--seed", 0]
    literal = report("hash", *same, "--dtype", "f8_e4m3fn", "--scaling", "dynamic:row")
    assert report("hash", "m.lock", *LAID, "--only", "h.0.*") == literal


def test_a_computed_buffer_is_in_the_lock_but_in_no_file_or_digest():
    assert '"mask": {shape: [2, 3], dtype: c64, computed: true}' in Path("m.lock").read_text()
    assert "computes them: mask" in run("gen", "m.lock", "-o", "out.safetensors").stderr
    Path("without.yaml").write_text(MANIFEST[: MANIFEST.index("  mask")])
    assert report("hash", "m.lock")["digest"] == report("hash", "without.yaml")["digest"]
    assert (
        "missing: mask" in run("lock", "without.yaml", "-o", "m.lock", "--check", status=1).stdout
    )
    Path("other.yaml").write_text(MANIFEST.replace("complex64", "f32"))
    assert "dtype: c64 -> f32" in run("diff", "m.lock", "other.yaml", status=1).stdout
    run("lock", "m.yaml", "--check")


@pytest.mark.parametrize("dtype", [np.int8, np.float32])
def test_verify_checks_only_the_shape_of_a_computed_buffer(dtype):
    assert report("verify", "plain.safetensors", "--lock", "m.lock")["unchecked"] == ["mask"]
    for shape, status, said in (((2, 3), 0, "them: mask"), ((6,), 1, "shape: [2, 3] -> [6]")):
        save_file(
            {**load_file("plain.safetensors"), "mask": np.ones(shape, dtype)}, "w.safetensors"
        )
        assert said in run("verify", "w.safetensors", "--lock", "m.lock", status=status).stdout

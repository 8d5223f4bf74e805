"""The JSON Schemas agree with the readers, on the project's own files and on faulty ones."""

import json
from pathlib import Path

import jsonschema
import pytest
import referencing
import yaml

from programs import EXAMPLES, ROOT, STORED, report, run

SCHEMAS = {path.name: json.loads(path.read_text()) for path in ROOT.glob("docs/schemas/*.json")}
REGISTRY = referencing.Registry().with_contents(SCHEMAS.items())
WORDS = SCHEMAS["manifest.schema.json"]["definitions"]
FILES = [
    path
    for folder in (EXAMPLES, STORED.parent)
    for path in sorted(folder.rglob("*"))
    if path.suffix in (".yaml", ".lock", ".layout") and path.name != "flags.yaml"
]
PLAIN = "shape: [4, 32], init: normal"


def fits(text, kind):
    schema = SCHEMAS[f"{kind}.schema.json"]
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema, registry=REGISTRY).is_valid(yaml.safe_load(text))


def manifest(entry):
    return f"seed: 1\ntensors:\n  w: {{{entry}}}\n"


def is_read(text, kind):
    Path("plain.yaml").write_text(manifest(PLAIN))
    Path("file").write_text(text)
    what = ["plain.yaml", "--layout", "file"] if kind == "layout" else ["file"]
    status = run("hash", *what, status=None).returncode
    assert status in (0, 2)
    return status == 0


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_each_of_our_files_fits_its_own_schema_and_no_other(path):
    kind = next((kind for kind in ("lock", "layout") if kind in path.name), "manifest")
    assert [k for k in ("manifest", "lock", "layout") if fits(path.read_text(), k)] == [kind]


def test_the_schema_has_the_readers_dtypes_initializers_and_scalings():
    known = report("info")
    assert WORDS["dtype"]["anyOf"][0]["enum"] == known["dtypes"]
    assert "|".join(known["initializers"]) in WORDS["init"]["pattern"]
    for scaling in WORDS["scaling"]["enum"]:
        dtype = "f4_e2m1fn" if scaling.startswith(("nvfp4", "mx")) else "f8_e4m3fn"
        dtype = "i4" if scaling.startswith("group") else dtype
        plain = PLAIN.replace("32", "128") if dtype == "i4" else PLAIN
        assert is_read(manifest(f"{plain}, dtype: {dtype}, scaling: '{scaling}'"), "manifest")
    proto = (ROOT / "proto/sameseed/v1/sameseed.proto").read_text()
    assert len(WORDS["scaling"]["enum"]) == proto.count("  SCALING_") - 2  # Two are refused.


FAULTY_ENTRIES = [
    "shape: [4]",
    "init: normal",
    "shape: [-1], init: normal",
    "shape: four, init: normal",
    "shape: [4], init: nromal",
    "shape: [4], computed: true, init: ones",
    f"shape: {[1] * 17}, init: ones",
    *(
        f"{PLAIN}, {more}"
        for more in (
            "dytpe: f32",
            "dtype: f31",
            "dtype: f8_e4m3fn, scaling: delayed",
            "seed: -1",
            f"seed: {2**64}",
            "same_as: v",
            "stream: 1, stream_name: v",
            "crc64: '0123456789abcdef'",
            "norm: {of: v, axes: [0]}",
            "normalize: {to: 2}",
            "parts: {slice: '0', init: ones}",
            "parts: [{slice: '0'}]",
            "parts: [{slice: '0', init: ones, dtype: f16}]",
            "zero_rows: [first]",
        )
    ),
]
LOCK = (STORED / "model.lock").read_text()
FAULTY = [
    *(("manifest", manifest(entry)) for entry in FAULTY_ENTRIES),
    ("manifest", "seed: 1"),
    ("manifest", "format: 2\n" + manifest(PLAIN)),
    ("manifest", "sede: 2\n" + manifest(PLAIN)),
    ("lock", LOCK.replace("lock: 1", "lock: 3")),
    ("lock", LOCK.replace("digest: ", "# digest: ")),
    ("lock", LOCK.replace(' crc64: "', ' crc64: "0', 1)),
    ("layout", "tensors: {a: w}"),
    ("layout", "layout: 2\ntensors: {a: w}"),
    ("layout", "layout: 1\nseed: 1\ntensors: {a: w}"),
    ("layout", "layout: 1\ntensors: {a: {dtype: f16}}"),
    ("layout", "layout: 1\ntensors: {a: {from: w, init: ones}}"),
]


@pytest.mark.parametrize(("kind", "text"), FAULTY, ids=range(len(FAULTY)))
def test_what_a_reader_refuses_does_not_fit(kind, text):
    assert not is_read(text, kind) and not fits(text, kind)


def test_the_faulty_files_start_from_sound_ones():
    sound = {"manifest": manifest(PLAIN), "lock": LOCK, "layout": "layout: 1\ntensors: {a: w}"}
    assert all(is_read(text, kind) and fits(text, kind) for kind, text in sound.items())

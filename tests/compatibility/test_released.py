"""What has been released keeps working. Nothing in the folders here is ever regenerated."""

import functools
import json
import operator
import os
from pathlib import Path

import pytest
import yaml
from google.protobuf import descriptor_pb2

from cost_cases import KNOWN, random_case
from programs import BIN, EXAMPLES, ROOT, STORED, command, output, report, run, stubs

RELEASES = {"1.0": STORED, **{name: STORED.with_name(name) for name in ("1.1", "1.2")}}
each_release = pytest.mark.parametrize("stored", RELEASES.values(), ids=RELEASES)
since_1_1 = pytest.mark.parametrize("stored", [*RELEASES.values()][1:], ids=[*RELEASES][1:])
LOCKS = Path(__file__).with_name("locks")
# All of DeepSeek-V3 takes minutes, so it is sampled unless SAMESEED_TEST_EVERYTHING is set.
SAMPLES = {"deepseek-v3": ["--only", "model.layers.2.*", "--only", "model.layers.60.mlp.[gs]*"]}


@pytest.mark.parametrize("manifest", sorted(EXAMPLES.glob("*.yaml")), ids=lambda path: path.stem)
def test_every_example_still_matches_its_lock(manifest):
    only = [] if os.environ.get("SAMESEED_TEST_EVERYTHING") else SAMPLES.get(manifest.stem, [])
    lock = LOCKS / f"{manifest.stem}.lock"
    assert (
        "ok: "
        in run("lock", manifest, "--seed", 42, "-o", lock, "--check", *only, timeout=3600).stdout
    )


@each_release
def test_the_stored_manifest_lock_and_weights_still_agree(stored):
    run("lock", stored / "model.yaml", "-o", stored / "model.lock", "--check")
    run("verify", stored / "model.safetensors", "--lock", stored / "model.lock")
    for source in ("model.yaml", "model.lock"):
        run("gen", stored / source, "-o", "again.safetensors")
        assert Path("again.safetensors").read_bytes() == (stored / "model.safetensors").read_bytes()


def test_the_stored_layout_and_quantized_folder_still_give_their_bytes():
    stored = RELEASES["1.1"]
    folder = stored / "quantized"
    for lock, layout, weights in (
        (stored / "model.lock", stored / "layout.yaml", stored / "arranged.safetensors"),
        (folder / "sameseed.lock", folder / "sameseed.layout", folder / "model.safetensors"),
    ):
        run("gen", lock, "--layout", layout, "-o", "again.safetensors")
        assert Path("again.safetensors").read_bytes() == weights.read_bytes()
    run("verify", folder, "--lock", folder / "sameseed.lock")


@since_1_1
def test_no_known_answer_has_been_changed_or_removed(stored):
    released = (stored / "known_answers.txt").read_text().splitlines()
    current = (ROOT / "core/format/known_answers.txt").read_text().splitlines()
    assert len(released) > 100 and set(released) <= set(current)


@since_1_1
def test_every_released_c_function_is_still_declared(stored):
    """Another test finds that the library exports all that the header declares."""
    header = (ROOT / "client/c/sameseed.h").read_text()
    symbols = (stored / "c_symbols.txt").read_text().split()
    assert len(symbols) > 10 and all(f" {symbol}(" in header for symbol in symbols)


def test_the_stored_rank_files_still_make_the_model():
    run("verify", *STORED.glob("rank-*.safetensors"), "--lock", STORED / "model.lock")


def promises(scope, prefix=""):
    """Everything in a proto file or message that a client may rely on."""
    for field in getattr(scope, "field", ()):
        oneof = scope.oneof_decl[field.oneof_index].name if field.HasField("oneof_index") else ""
        yield prefix, field.name, field.number, field.type, field.type_name, field.label, oneof
    for enum in scope.enum_type:
        yield from ((prefix, enum.name, value.name, value.number) for value in enum.value)
    for service in getattr(scope, "service", ()):
        for m in service.method:
            yield (
                scope.package,
                service.name,
                m.name,
                m.input_type,
                m.output_type,
                m.server_streaming,
            )
    for message in (*getattr(scope, "message_type", ()), *getattr(scope, "nested_type", ())):
        yield from promises(message, f"{prefix}.{message.name}")


@each_release
def test_the_proto_keeps_every_released_field_and_method(stored):
    (released,) = descriptor_pb2.FileDescriptorSet.FromString(
        (stored / "sameseed.binpb").read_bytes()
    ).file
    current = descriptor_pb2.FileDescriptorProto.FromString(stubs()[0].DESCRIPTOR.serialized_pb)
    assert len(set(promises(released))) > 100
    assert not set(promises(released)) - set(promises(current))


@each_release
def test_every_released_flag_is_still_there(stored):
    for name, flags in yaml.safe_load((stored / "flags.yaml").read_text()).items():
        words = [BIN / name] if name == "sameseed-server" else command(name)
        assert set(flags.split()) <= set(output(*words, "--help").replace(",", " ").split()), name


def test_combinations_of_many_parts_norms_and_layouts_have_the_bits_of_release_1_1():
    """Each value is the XOR of the checksums that 1.1 gave."""
    for which, expected in json.loads((RELEASES["1.1"] / "costly.json").read_text()).items():
        case = KNOWN[which](640) if which in KNOWN else random_case(int(which), 640)
        manifest, layout, sliced = case.write(Path("case"))
        flags = ["--layout", layout] * bool(layout) + ["--slice", sliced] * bool(sliced)
        crcs = (int(each["crc64"], 16) for each in report("hash", manifest, *flags)["tensors"])
        assert f"{functools.reduce(operator.xor, crcs):016x}" == expected, which

"""What has been released keeps working. Nothing in stored/ or locks/ is ever regenerated."""

import os
from pathlib import Path

import pytest
import yaml
from google.protobuf import descriptor_pb2

from programs import EXAMPLES, STORED, run, stubs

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


def test_the_stored_manifest_lock_and_weights_still_agree():
    run("lock", STORED / "model.yaml", "-o", STORED / "model.lock", "--check")
    run("verify", STORED / "model.safetensors", "--lock", STORED / "model.lock")
    for source in ("model.yaml", "model.lock"):
        run("gen", STORED / source, "-o", "again.safetensors")
        assert Path("again.safetensors").read_bytes() == (STORED / "model.safetensors").read_bytes()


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


def test_the_proto_keeps_every_released_field_and_method():
    (released,) = descriptor_pb2.FileDescriptorSet.FromString(
        (STORED / "sameseed.binpb").read_bytes()
    ).file
    current = descriptor_pb2.FileDescriptorProto.FromString(stubs()[0].DESCRIPTOR.serialized_pb)
    assert len(set(promises(released))) > 100
    assert not set(promises(released)) - set(promises(current))


@pytest.mark.parametrize(
    "command", yaml.safe_load((STORED / "flags.yaml").read_text()).items(), ids=lambda c: c[0]
)
def test_every_released_flag_is_still_there(command):
    name, flags = command
    assert set(flags.split()) <= set(run(name, "--help").stdout.replace(",", " ").split())

"""Whole models for a client that has only the proto. The CLI, in its own process, is the oracle."""

import functools
import operator
from pathlib import Path

import grpc
import pytest
import safetensors

from faults import connect
from programs import EXAMPLES, STORED, Server, report, run, stubs, unsealed

messages, services = stubs()
LLAMA = EXAMPLES / "tiny-llama.yaml"
LOCK = (STORED / "model.lock").read_text()
MANIFEST = """
seed: 3
tensors:
  a: {shape: [6, 32], init: normal}
  b: {shape: [6, 32], init: uniform}
  tied: {same_as: a}
  mask: {shape: [2], dtype: f32, computed: true}
"""
LAYOUT = "layout: 1\ntensors:\n  both: cat(0, a, b) | permute(1, 0)\n  tied: tied\n"


@pytest.fixture
def stub(server):
    with connect(server.address) as channel:
        yield services.SameseedStub(channel)


def last(responses):
    *progress, answer = responses
    assert all(response.HasField("progress") for response in progress)
    return answer


def outputs(stub, **model):
    return last(stub.StreamChecksum(messages.ChecksumRequest(model=model))).outputs


def held(stub, world, fields=("crc64", "share"), axis=0, **model):
    """What each rank would report of its shard."""
    ranks = []
    for rank in range(world):
        shard = {"rank": rank, "world": world, "axis": axis}
        holdings = [
            {"name": o.name, "slice": o.slice, **{f: getattr(o, f) for f in fields}}
            for o in outputs(stub, **model, shard=shard)
        ]
        ranks.append({"rank": rank, "outputs": holdings})
    return ranks


def check(stub, ranks, **model):
    return last(stub.Check(messages.CheckRequest(model=model, ranks=ranks)))


@pytest.mark.parametrize(
    ("fields", "flags"),
    [
        ({}, []),
        ({"seed": 0, "dtype": "DTYPE_BF16"}, ["--seed", 0, "--dtype", "bf16"]),
        ({"only": ["tied"], "write_ties": True}, ["--only", "tied", "--write-ties"]),
        (
            {"dtype": "DTYPE_F4_E2M1FN", "scaling": "SCALING_NVFP4"},
            ["--dtype", "f4_e2m1fn", "--scaling", "nvfp4"],
        ),
        (
            {"layout": LAYOUT, "shard": {"rank": 1, "world": 3}},
            ["--layout", "layout.yaml", "--shard", "1/3"],
        ),
    ],
)
def test_a_model_gives_what_the_cli_writes(stub, fields, flags):
    Path("m.yaml").write_text(MANIFEST)
    Path("layout.yaml").write_text(LAYOUT)
    expected = report("gen", "m.yaml", *flags, "-o", "m.safetensors")
    files = dict(safetensors.deserialize(Path("m.safetensors").read_bytes()))
    model = {"manifest": MANIFEST, **fields}

    listed = stub.ListTensors(messages.ListTensorsRequest(model=model)).tensors
    assert {t.name: t.size for t in listed} == {n: len(t["data"]) for n, t in files.items()}
    whole = b"".join(files[tensor.name]["data"] for tensor in listed)
    assert b"".join(r.data for r in stub.Generate(messages.GenerateRequest(model=model))) == whole
    resumed = messages.GenerateRequest(model=model, resume_output=1, resume_offset=3)
    if len(listed) > 1:
        assert b"".join(r.data for r in stub.Generate(resumed)) == whole[listed[0].size + 3 :]
    assert stub.Checksum(messages.ChecksumRequest(model=model)).digest == (expected["digest"] or "")


def test_ties_computed_buffers_locks_and_statistics(stub):
    listing = stub.ListTensors(messages.ListTensorsRequest(model={"manifest": MANIFEST}))
    assert [(t.name, t.same_as) for t in listing.ties] == [("tied", "a")]
    assert listing.computed == ["mask"]
    model = {"manifest": (STORED / "model.yaml").read_text()}
    assert unsealed(last(stub.Lock(messages.LockRequest(model=model))).lock) == LOCK
    found = last(stub.StreamStats(messages.StatsRequest(model={"manifest": LLAMA.read_text()})))
    expected = report("stats", LLAMA)["tensors"]
    assert {s.name: s.std for s in found.outputs} == {t["name"]: t["std"] for t in expected}


@pytest.mark.parametrize("fields", [["crc64"], ["share"], ["crc64", "share"]])
@pytest.mark.parametrize("layout", ["", LAYOUT])
def test_ranks_that_hold_the_model_hear_its_digest(stub, fields, layout):
    Path("m.yaml").write_text(MANIFEST)
    model = {"manifest": MANIFEST, "layout": layout}
    verdict = check(stub, held(stub, 4, fields, **model), **model)
    assert verdict.ok and verdict.digest == report("hash", "m.yaml")["digest"]
    assert verdict.unchecked == ([] if layout else ["mask"])


def test_a_wrong_missing_or_foreign_shard_is_named_with_its_rank(stub):
    def faults(change):
        ranks = held(stub, 3, ["share"], manifest=MANIFEST)
        change(ranks)
        verdict = check(stub, ranks, manifest=MANIFEST)
        assert not verdict.ok and not verdict.digest
        return [(f.name, f.rank if f.HasField("rank") else f.problem) for f in verdict.faults]

    def cancel_out(ranks):
        for rank in ranks[1:]:
            rank["outputs"][1]["share"] ^= 1
        shares = [rank["outputs"][1]["share"] for rank in ranks]
        assert functools.reduce(operator.xor, shares) == outputs(stub, manifest=MANIFEST)[1].crc64

    assert faults(cancel_out) == [("b", 1), ("b", 2)]
    assert faults(lambda r: r[1]["outputs"].pop()) == [("b", "no rank holds [2:4,0:32]")]
    assert faults(lambda r: r[2]["outputs"].append({"name": "c", "share": 0})) == [("c", 2)]
    assert faults(lambda r: r[0]["outputs"].append({"name": "tied", "crc64": 7})) == [("tied", 0)]
    assert faults(lambda r: r[0]["outputs"].append({"name": "mask", "shape": [9]})) == [("mask", 0)]
    assert len(faults(list.clear)) == 2


def test_only_passes_over_other_names_but_not_extra_ones_that_it_matches(stub):
    model = {"manifest": MANIFEST, "only": ["a*"]}
    ranks = held(stub, 2, manifest=MANIFEST)
    assert check(stub, ranks, **model).ok
    ranks[1]["outputs"].append({"name": "a2", "crc64": 1})
    assert [(f.name, f.rank) for f in check(stub, ranks, **model).faults] == [("a2", 1)]


def test_a_gap_among_many_holdings_is_found(stub):
    rows = [{"axes": [{"begin": row, "end": row + 1}]} for row in range(0, 40_000, 2)]
    ranks = [{"outputs": [{"name": "w", "slice": row, "crc64": 0} for row in rows]}]
    manifest = "seed: 1\ntensors: {w: {shape: [40000], init: zeros}}"
    assert check(stub, ranks, manifest=manifest).fault_count == len(rows) + 1


def test_the_cache_tells_integers_apart_that_a_double_would_not(stub):
    layout = "layout: 1\ntensors: {w: {from: 'cat(0, w, w)', dtype: i64}}"
    crcs = set()
    for number in (2**53, 2**53 + 1):
        manifest = f"seed: 1\ntensors: {{w: {{shape: [99999], init: constant({number})}}}}"
        crcs.add(outputs(stub, manifest=manifest, layout=layout)[0].crc64)
    assert len(crcs) == 2


@pytest.mark.parametrize(
    ("model", "complaint"),
    [
        ({"manifest": str(LLAMA)}, "manifest"),
        ({"manifest": MANIFEST, "layout": str(EXAMPLES / "one_lock/flax_layout.yaml")}, "layout"),
        ({"manifest": MANIFEST.replace("normal", "nromal")}, "manifest:4: a: init: unknown"),
        ({"manifest": MANIFEST.replace("seed: 3", "")}, "seed"),
        ({"manifest": MANIFEST, "only": ["c*"]}, "c*"),
    ],
)
def test_a_bad_model_is_refused_and_a_path_is_never_opened(stub, model, complaint):
    with pytest.raises(grpc.RpcError) as raised:
        stub.ListTensors(messages.ListTensorsRequest(model=model))
    assert raised.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert complaint in raised.value.details()


def test_an_edited_lock_is_not_served(stub):
    edited = {"manifest": LOCK.replace('seed: "1', 'seed: "', 1)}
    for ask in (
        lambda: outputs(stub, **edited),
        lambda: outputs(stub, **edited, shard={"world": 2}),
        lambda: list(stub.Generate(messages.GenerateRequest(model=edited))),
        lambda: check(stub, [], **edited),
    ):
        with pytest.raises(grpc.RpcError) as raised:
            ask()
        assert raised.value.code() == grpc.StatusCode.FAILED_PRECONDITION


def test_checksums_are_kept_within_a_bound_but_a_confirmation_is_computed():
    def work(*arguments):
        before = server.metric("work_total")
        assert report("hash", *arguments, "--server", server.address) == report("hash", *arguments)
        return server.metric("work_total") - before

    Path("m.yaml").write_text("seed: 1\ntensors:\n  w{1..8}:\n    {shape: [99999], init: normal}")
    with Server("--cached-checksums", 20) as server, Server() as other:
        whole = work("m.yaml")
        assert whole > 0 and work("m.yaml") == 0 and server.metric("cache_hits_total") == 8
        for other_values in (["--seed", 2], ["--dtype", "bf16"], ["--slice", "1:"]):
            assert work("m.yaml", *other_values) > 0.99 * whole
        assert server.metric("cached_checksums") == 20 and work("m.yaml") == whole

        both = ["--server", f"{server.address},{other.address}", "--confirm", "replica"]
        for _ in range(3):
            before = server.metric("work_total") + other.metric("work_total")
            run("hash", "m.yaml", *both)
            assert server.metric("work_total") + other.metric("work_total") >= before + whole

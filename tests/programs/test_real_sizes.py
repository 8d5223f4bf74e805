"""Large models and many ranks, from a client with generated code and gRPC's default limits."""

import itertools
import time
from pathlib import Path

import grpc
import pytest

from large_models import SEPARATE_EXPERTS, reports_of
from programs import Server, peak_memory, report, run, stubs, wait_until

messages, services = stubs()
EXPERTS = {"manifest": SEPARATE_EXPERTS.format(rows=2, columns=4)}
MANIFEST = """
seed: 3
tensors:
  a: {shape: [600, 64], init: normal}
  scaled: {shape: [256, 256], init: normal, dtype: f8_e4m3fn, scaling: "dynamic:block"}
  gain: {shape: [64], init: ones}
  tied: {same_as: a}
"""
MODEL = {"manifest": MANIFEST}


def stub_of(server):
    channel = grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)])
    return services.SameseedStub(channel)


def stream_check(stub, model, requests):
    *_, answer = stub.StreamCheck(itertools.chain([messages.CheckRequest(model=model)], requests))
    return answer


def refusal(call):
    with pytest.raises(grpc.RpcError) as raised:
        call()
    return raised.value.code().name, raised.value.details()


def test_a_listing_of_separate_experts_comes_in_pages(server):
    stub, sizes = stub_of(server), {}
    model = {"manifest": SEPARATE_EXPERTS.format(rows=2048, columns=7168)}
    request = messages.ListTensorsRequest(model=model)
    assert refusal(lambda: stub.ListTensors(request))[0] == "RESOURCE_EXHAUSTED"
    request.page_size = 10**9
    while not sizes or request.page_token:
        page = stub.ListTensors(request)
        sizes |= {tensor.name: tensor.size for tensor in page.tensors}
        request.page_token = page.next_page_token
    assert len(sizes) == 58 * 256 * 3 * 2
    assert sum(sizes.values()) == 58 * 256 * 3 * (2048 * 7168 + 16 * 56 * 4)


def test_pages_run_through_tensors_ties_and_computed_buffers(server):
    stub = stub_of(server)
    model = {"manifest": MANIFEST + "  mask: {shape: [2], dtype: f32, computed: true}"}
    joined, token = messages.ListTensorsResponse(), ""
    for _ in range(3):
        request = messages.ListTensorsRequest(model=model, page_size=2, page_token=token)
        joined.MergeFrom(page := stub.ListTensors(request))
        token, joined.next_page_token = page.next_page_token, ""
    assert not token and joined == stub.ListTensors(messages.ListTensorsRequest(model=model))
    for bad in ({"page_token": "x"}, {"page_token": "99"}, {"page_size": -1}):
        request = messages.ListTensorsRequest(model=model, **bad)
        code, details = refusal(lambda request=request: stub.ListTensors(request))
        assert code == "INVALID_ARGUMENT" and details.startswith(*bad)


def test_their_checksums_and_lock_come_in_pages(server):
    stub = stub_of(server)
    Path("m.yaml").write_text(EXPERTS["manifest"])
    expected = report("hash", "m.yaml")
    request = messages.ChecksumRequest(model=EXPERTS, paged=True)
    pages = list(stub.StreamChecksum(request))
    crcs = {output.name: f"{output.crc64:016x}" for page in pages for output in page.outputs}
    assert crcs == {tensor["name"]: tensor["crc64"] for tensor in expected["tensors"]}
    assert pages[-1].digest == expected["digest"]
    assert "StreamChecksum" in refusal(lambda: stub.Checksum(request))[1]

    pages = list(stub.Lock(messages.LockRequest(model=EXPERTS, paged=True)))
    assert "".join(page.lock for page in pages) == run("lock", "m.yaml", "-o", "-").stdout
    assert pages[-1].digest == expected["digest"]


def test_a_page_of_a_lock_never_splits_a_character(server):
    model = {"manifest": f"seed: 1\ntensors:\n  {'重' * 300}{{1..4000}}: {{shape: [], init: ones}}"}
    Path("m.yaml").write_text(model["manifest"])
    pages = stub_of(server).Lock(messages.LockRequest(model=model, paged=True))
    assert "".join(page.lock for page in pages) == run("lock", "m.yaml", "-o", "-").stdout


@pytest.mark.parametrize("field", ["crc64", "share"])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_stream_of_ranks_is_checked_and_a_wrong_one_is_named(server, field, axis):
    stub = stub_of(server)
    model = {**MODEL, "only": ["a", "gain", "tied"]} if field == "share" else MODEL
    requests = list(reports_of(stub, model, 50, axis, field))
    verdict = stream_check(stub, model, requests + requests[:7])
    assert verdict.ok
    assert verdict.digest == stub.Checksum(messages.ChecksumRequest(model=model)).digest

    wrong = requests[17].ranks[0].outputs[0]
    wrong.name = "tied"
    setattr(wrong, field, getattr(wrong, field) ^ 1)
    faults = stream_check(stub, model, requests).faults
    assert [(fault.name, fault.rank) for fault in faults] == [("tied", 17)]
    faults = stream_check(stub, model, requests[:17] + requests[18:]).faults
    assert faults[0].name == "a" and "no rank holds [" in faults[0].problem


def test_two_ranks_that_swap_their_rows_do_not_pass(server):
    stub = stub_of(server)
    requests = list(reports_of(stub, MODEL, 4, field="crc64"))
    first, second = (request.ranks[0].outputs[0] for request in requests[1:3])
    first.crc64, second.crc64 = second.crc64, first.crc64
    assert [fault.rank for fault in stream_check(stub, MODEL, requests).faults] == [1, 2]


def test_a_stream_that_adds_up_costs_no_work_once_the_model_is_cached():
    layout = "layout: 1\ntensors:\n  w: a | permute(1, 0)"
    model = {**MODEL, "only": ["a"], "layout": layout}
    with Server() as server:
        stub = stub_of(server)
        requests = list(reports_of(stub, model, 16, field="crc64"))
        assert stream_check(stub, model, requests).ok
        wait_until(lambda: len(server.log("request")) == 17)
        assert stream_check(stub, model, requests).ok
        wait_until(lambda: len(server.log("request")) == 18)
        assert server.log("request")[-1]["work"] == 0


def test_more_slices_in_doubt_than_one_round_holds(server):
    model = {"manifest": "seed: 1\ntensors: {w: {shape: [2, 10000], init: zeros}}"}
    request = messages.CheckRequest()
    for rank in range(10_000):
        axes = [{"end": 2}, {"begin": rank, "end": rank + 1}]
        request.ranks.add(rank=rank).outputs.add(name="w", slice={"axes": axes}, crc64=ZEROS)
    request.ranks[9_999].outputs[0].crc64 = 1
    assert [fault.rank for fault in stream_check(stub_of(server), model, [request]).faults] == [
        9999
    ]


ZEROS = 0xB66A73654282CAC0  # The CRC-64/XZ of eight zero bytes.


def test_a_stream_stays_within_the_memory_budget_and_is_dropped_if_it_stalls():
    holding = {"name": "a", "slice": {"axes": [{"end": 600}, {"end": 1}]}, "share": 1}
    request = messages.CheckRequest(ranks=[{"outputs": [holding] * 2000}])

    def stalled():
        time.sleep(4)
        yield request

    with Server("--memory-budget", "64MiB", "--stall-timeout", 1) as server:
        stub, before = stub_of(server), peak_memory(server.process.pid)
        code, details = refusal(lambda: stream_check(stub, MODEL, itertools.repeat(request)))
        assert code == "RESOURCE_EXHAUSTED" and "--memory-budget" in details
        assert peak_memory(server.process.pid) - before < 64 << 20
        assert refusal(lambda: stream_check(stub, MODEL, stalled()))[0] == "CANCELLED"
        again = [messages.CheckRequest(model=MODEL)]
        assert "first message" in refusal(lambda: stream_check(stub, MODEL, again))[1]
        assert "model: is required" in refusal(lambda: list(stub.StreamCheck(iter([]))))[1]
        wait_until(lambda: server.metric("reserved_memory_bytes") == 0)


def test_a_request_that_is_too_large_hears_the_limit(server):
    stub = stub_of(server)
    ranks = [{"outputs": [{"name": "a" * 100, "share": 1}] * 50_000}]
    request = messages.CheckRequest(model=MODEL, ranks=ranks)
    for call in (
        lambda: list(stub.Check(request)),
        lambda: stream_check(stub, MODEL, [messages.CheckRequest(ranks=ranks)]),
    ):
        code, details = refusal(call)
        assert code == "RESOURCE_EXHAUSTED"
        assert all(each in details for each in ("4194304", "--max-message-size", "StreamCheck"))

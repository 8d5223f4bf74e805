"""The service as a stranger's client sees it: stock grpcio, and stubs made from the proto alone."""

import signal
import struct

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2

import trials
from faults import connect
from programs import Server, one, raw, report, run, stubs, wait_until
from trials import tensor

messages, services = stubs()


@pytest.fixture
def stub(server):
    with connect(server.address) as channel:
        yield services.SameseedStub(channel)


def download(stub, **request):
    return b"".join(
        response.data for response in stub.Generate(messages.GenerateRequest(**request))
    )


def arranged(expression, **fields):
    source = tensor(4, name="a", **fields)["tensors"][0]["spec"]
    return {"arranged": {"expression": expression, "sources": [source]}}


def failure(call):
    with pytest.raises(grpc.RpcError) as raised:
        call()
    return raised.value


@pytest.mark.parametrize(
    ("typed", "text"),
    [
        ({"bits": {}}, "bits"),
        ({"uniform": {"low": -1}}, "uniform(-1, 1)"),
        ({"truncated_normal": {"std": 3, "low": 0}}, "truncated_normal(std=3, low=0)"),
        ({"literal": {"reals": [1, 2, 3]}}, "literal([1, 2, 3])"),
        ({"dirac": {"groups": 2}}, "dirac(2)"),
        ({"xavier": {"family": "FAMILY_NORMAL", "gain": 2}}, "xavier_normal(2)"),
        ({"kaiming": {"a": 0.5, "mode": "FAN_MODE_OUT"}}, "kaiming_uniform(0.5, 'fan_out')"),
        (
            {"variance_scaling": {"fans": {"batch_axis": {"axes": [0]}}}},
            "lecun_normal(batch_axis=0)",
        ),
        ({"expression": "orthogonal"}, "orthogonal"),
    ],
)
def test_typed_initializers_are_those_of_the_text(stub, typed, text):
    top = 2**64 - 1
    spec = {"name": "w", "shape": [4, 5, 3], "init": typed, "seed": top, "offset": top}
    request = {"spec": spec, "shard": {"rank": 1, "world": 2, "axis": 1}}
    flags = one(text, [4, 5, 3], "--name", "w", "--offset", top, "--shard", "1/2@1", seed=top)
    assert download(stub, format=1, tensors=[request]) == raw(*flags)


def test_an_arranged_tensor_is_its_sources_elements(stub):
    plain = download(stub, **tensor(4, name="a"))
    request = tensor(6, seed=0, init=arranged("cat(0, a | slice(2:), a)"))
    assert download(stub, **request) == plain[8:] + plain


def test_a_stream_resumes_at_any_byte_with_the_whole_checksum(stub):
    whole = raw(*one("normal", [400_000], seed=0))
    expected = report("hash", *one("normal", [400_000], seed=0))
    responses = list(
        stub.Generate(messages.GenerateRequest(**tensor(400_000, 0), resume_offset=700_001))
    )
    assert b"".join(response.data for response in responses) == whole[700_001:]
    assert f"{responses[-1].segments[-1].result.crc64:016x}" == expected["tensors"][0]["crc64"]
    assert (
        stub.Checksum(messages.ChecksumRequest(**tensor(400_000, 0))).digest == expected["digest"]
    )


def test_many_small_tensors_share_messages(stub):
    tensors = [tensor(10, seed)["tensors"][0] for seed in range(1000)]
    assert len(list(stub.Generate(messages.GenerateRequest(format=1, tensors=tensors)))) <= 2


@pytest.mark.parametrize(
    ("request_fields", "complaint"),
    [
        ({**tensor(1), "format": None}, "format: is required"),
        ({**tensor(1), "format": 2}, "unknown format 2"),
        (tensor(1, None, name="w"), "tensors[0]: w: seed: is required"),
        (tensor(1, dtype=99), "unknown dtype"),
        (
            tensor(1, dtype="DTYPE_F8_E5M2", scaling="SCALING_DELAYED"),
            "Only supports dynamic scaling",
        ),
        (tensor(2**41 + 1), "limit"),
        (tensor(4, parts=[{"start": 3, "shape": [2], "strides": [1]}]), "reaches element 4"),
        (tensor(4, parts=[{}] * 100_001), "100,000 parts and sources"),
        (tensor(4, init={"norm": {"axes": [0]}}), "of: init: is required"),
        (tensor(4, init=arranged("b")), '"b"'),
        (tensor(4, init=arranged("a | slice(1:)")), "its expression gives [3]"),
        (tensor(4, init=arranged("a", init=arranged("a"))), "arranged"),
        ({**tensor(1), "resume_offset": 5}, "resume_offset"),
    ],
)
def test_bad_requests_name_the_field(stub, request_fields, complaint):
    error = failure(lambda: download(stub, **request_fields))
    assert error.code() == grpc.StatusCode.INVALID_ARGUMENT and complaint in error.details()


def test_a_field_from_a_later_release_is_refused_not_ignored(stub):
    request = messages.ChecksumRequest(**tensor(1))
    request.tensors[0].spec.MergeFromString(struct.pack("BBB", 0xF8, 0x07, 1))
    assert "does not know" in failure(lambda: stub.Checksum(request)).details()


def test_scaling_counts_against_the_work_limit_even_for_a_slice(stub):
    request = tensor(2**50, dtype="DTYPE_F8_E5M2", scaling="SCALING_DYNAMIC")
    request["tensors"][0]["slice"] = {"axes": [{"end": 1}]}
    assert "limit" in failure(lambda: download(stub, **request)).details()


def test_an_oversized_message_is_refused(stub):
    error = failure(lambda: download(stub, **tensor(1, name="x" * (5 << 20))))
    assert error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED


@pytest.mark.parametrize("version", ["v1", "v1alpha"])
def test_reflection_lists_the_service(server, version):
    request = reflection_pb2.ServerReflectionRequest(list_services="").SerializeToString()
    with connect(server.address) as channel:
        method = f"/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo"
        (answer,) = channel.stream_stream(method)(iter([request]))
    listed = reflection_pb2.ServerReflectionResponse.FromString(answer).list_services_response
    assert "sameseed.v1.Sameseed" in [service.name for service in listed.service]


def test_deadlines_and_cancellation_stop_the_work(server, stub):
    error = failure(lambda: stub.Checksum(messages.ChecksumRequest(**tensor(2**40)), timeout=0.2))
    assert error.code() == grpc.StatusCode.DEADLINE_EXCEEDED
    slow = {"shape": [8192, 8192], "seed": 1, "init": {"orthogonal": {}}}
    call = stub.Generate(messages.GenerateRequest(format=1, tensors=[{"spec": slow}]))
    wait_until(lambda: server.metric("reserved_memory_bytes") > 1 << 28)
    call.cancel()
    wait_until(lambda: server.metric("active_requests") == 0)


def test_a_full_server_queues_then_refuses_with_a_hint_and_small_requests_pass():
    with Server("--max-active", 1, "--max-queue", 1) as server, connect(server.address) as channel:
        stub = services.SameseedStub(channel)
        large = messages.ChecksumRequest(**tensor(10**6))
        with trials.stalled_readers(server, 1):
            wait_until(lambda: server.metric("active_requests") == 1)
            # Called as a stream, so that its arrival shows before its answer does.
            checksum = channel.unary_stream("/sameseed.v1.Sameseed/Checksum")
            queued = [checksum(large.SerializeToString()) for _ in range(3)]
            for call in queued:
                call.initial_metadata()
            wait_until(lambda: server.metric("queued_requests") == 1)
            reserved = server.metric("reserved_memory_bytes")
            error = failure(lambda: stub.Checksum(messages.ChecksumRequest(**tensor(10**6, 1))))
            assert error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
            assert int(dict(error.trailing_metadata())["retry-after-ms"]) > 0
            # The refused request leaves the server a moment after its answer does.
            wait_until(lambda: server.metric("reserved_memory_bytes") <= reserved)
            assert download(stub, **tensor(10)) == raw(*one("normal", [10]))
        assert len({tuple(call) for call in queued}) == 1
        assert server.metric("shared_requests_total") == 2
        assert server.metric("work_total") == 10**6 + 10


def test_stalled_readers_hold_up_nobody_and_are_dropped():
    with Server("--stall-timeout", 1) as server, trials.stalled_readers(server, 200):
        assert raw(*one("normal", [10**6]), "--server", server.address) == raw(
            *one("normal", [10**6])
        )
        wait_until(lambda: server.metric("stalled_streams_total") == 200)
        wait_until(lambda: server.metric("reserved_memory_bytes") == 0)


def test_an_unread_answer_keeps_its_place_until_it_is_dropped():
    tensors = [tensor(1, name=f"{i:0900}")["tensors"][0] for i in range(1000)]
    request = messages.ChecksumRequest(format=1, tensors=tensors).SerializeToString()
    with (
        Server("--stall-timeout", 1) as server,
        connect(server.address, *trials.SMALL_WINDOW) as channel,
    ):
        call = channel.unary_stream("/sameseed.v1.Sameseed/Checksum")(request)
        wait_until(lambda: server.metric("work_total") > 0)
        held = server.metric("reserved_memory_bytes")
        assert held > len(request) or server.metric("stalled_streams_total") == 1
        wait_until(lambda: server.metric("stalled_streams_total") == 1)
        wait_until(lambda: server.metric("reserved_memory_bytes") == 0)
        call.cancel()


def test_more_streams_than_run_at_once_are_all_correct():
    with Server("--max-active", 16) as server:
        trials.concurrent_streams(server, 100, 300_000)


def test_malformed_requests_get_clear_statuses():
    with Server("--max-work", 100_000) as server:
        trials.malformed_requests(server, 3000)
        wait_until(lambda: server.metric("reserved_memory_bytes") == 0)


def test_sigterm_turns_health_off_drains_and_exits_0():
    with Server() as server, connect(server.address, *trials.SMALL_WINDOW) as channel:
        stub, health = services.SameseedStub(channel), health_pb2_grpc.HealthStub(channel)
        ask = health_pb2.HealthCheckRequest(service="sameseed.v1.Sameseed")
        assert health.Check(ask).status == health_pb2.HealthCheckResponse.SERVING
        call = stub.Generate(messages.GenerateRequest(**tensor(5_000_000)))
        first = next(call).data
        server.process.send_signal(signal.SIGTERM)
        wait_until(lambda: health.Check(ask).status == health_pb2.HealthCheckResponse.NOT_SERVING)
        wait_until(lambda: server.log("draining"))
        alive = health.Check(health_pb2.HealthCheckRequest(service="liveness"))
        assert alive.status == health_pb2.HealthCheckResponse.SERVING
        assert first + b"".join(response.data for response in call) == raw(
            *one("normal", [5_000_000])
        )
        assert server.process.wait(30) == 0


def test_names_stay_text_in_the_log_and_out_of_the_metrics():
    name = 'evil"}\n{"event":"ready'
    with Server(env={"SAMESEED_THREADS": "3"}) as server:
        run("hash", *one("normal", [1], "--name", name), "--server", server.address)
        wait_until(lambda: len(server.log("request")) == 2)
        assert {line["tensor"] for line in server.log("request")} == {"", name}
        assert len(server.log("ready")) == 1 and "evil" not in server.metrics_text()
        assert "# TYPE sameseed_dropped_log_lines counter" in server.metrics_text()
        assert (server.metric("threads"), server.metric("requests_total")) == (3, 2)

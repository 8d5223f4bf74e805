"""Generation on servers, with every byte checked against its checksum."""

import ctypes
from collections.abc import Iterator, Sequence
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from sameseed import _core
from sameseed._engine import engine
from sameseed._messages import message, serialize, tensor_request
from sameseed._replicas import Replicas
from sameseed._server import Server
from sameseed.errors import DataLossError

_MOST_REQUEST_BYTES = 1 << 20


def _portions(tasks: Sequence[_core.Task]) -> Iterator[tuple[int, list[Any]]]:
    """Few calls for many tensors: each call's first task, and its requests."""
    first, size = 0, 0
    requests: list[Any] = []
    for index, task in enumerate(tasks):
        request = tensor_request(task)
        if requests and size + request.ByteSize() > _MOST_REQUEST_BYTES:
            yield first, requests
            first, size, requests = index, 0, []
        size += request.ByteSize()
        requests.append(request)
    if requests:
        yield first, requests


def _check_seal(metadata: Any, what: str, data: bytes) -> None:
    ours = f"{_core.crc64(data):016x}"
    theirs = dict(metadata or ()).get(f"sameseed-{what}-crc64", ours)
    if theirs != ours:
        raise DataLossError(f"the {what} was damaged: its crc64 is {ours} here, {theirs} there")


def _parse(name: str, data: bytes) -> Any:
    try:
        return message(name).FromString(data)
    except DecodeError:
        raise DataLossError("the response was damaged on its way") from None


def _compare(task: _core.Task, ours: tuple[int, int], theirs: tuple[int, int], how: str) -> None:
    for field, here, there in zip(("crc64", "share"), ours, theirs, strict=True):
        if here != there:
            raise DataLossError(
                f"{task.name!r} has {field} {here:016x} {how}, but the server says {there:016x}"
            )


class _Download:
    """One portion's stream, resumed from its byte offset as often as it breaks."""

    def __init__(
        self,
        tasks: Sequence[_core.Task],
        addresses: Sequence[int],
        requests: list[Any],
        metadata: Any,
    ) -> None:
        self._tasks = tasks
        self._addresses = addresses
        self._requests = requests
        self._metadata = metadata
        self._offset = 0
        self._checksums: list[tuple[int, int]] = []

    def headway(self) -> object:
        return len(self._checksums), self._offset

    def attempt(self, channel: grpc.Channel) -> list[tuple[int, int]]:
        first = len(self._checksums)
        request = serialize("GenerateRequest", self._requests[first:], resume_offset=self._offset)
        call = channel.unary_stream("/sameseed.v1.Sameseed/Generate")(
            request, metadata=self._metadata
        )
        _check_seal(call.initial_metadata(), "request", request)
        for data in call:
            response = _parse("GenerateResponse", data)
            payload, start = response.data, 0
            for segment in response.segments:
                self._take(first + segment.output, segment, payload[start : start + segment.size])
                start += segment.size
        if len(self._checksums) < len(self._tasks):
            raise DataLossError("the stream ended early")
        return self._checksums

    def _take(self, index: int, segment: Any, data: bytes) -> None:
        end = self._offset + len(data)
        if (
            not index == len(self._checksums) < len(self._tasks)
            or (segment.offset, segment.size) != (self._offset, len(data))
            or end > self._tasks[index].nbytes
        ):
            raise DataLossError("the stream was damaged on its way: bytes are missing or repeated")
        ctypes.memmove(self._addresses[index] + self._offset, data, len(data))
        self._offset = end
        if segment.HasField("result"):
            task = self._tasks[index]
            received = engine().hash_memory(task, self._addresses[index])
            _compare(task, received, (segment.result.crc64, segment.result.share), "as received")
            self._checksums.append(received)
            self._offset = 0


class Client:
    def __init__(self, server: Server) -> None:
        self._replicas = Replicas(server)
        self._confirms = server.confirm

    def close(self) -> None:
        self._replicas.close()

    def fill(self, tasks: Sequence[_core.Task], addresses: Sequence[int], /) -> None:
        for first, requests in _portions(tasks):
            part = slice(first, first + len(requests))
            download = _Download(tasks[part], addresses[part], requests, self._replicas.metadata)
            self._confirm(tasks[part], self._replicas.run(download.attempt, download.headway))

    def checksums(self, tasks: Sequence[_core.Task], /) -> list[tuple[int, int]]:
        checksums = []
        for _, requests in _portions(tasks):
            checksums += self._ask(serialize("ChecksumRequest", requests))
        self._confirm(tasks, checksums)
        return checksums

    def _ask(self, request: bytes) -> list[tuple[int, int]]:
        def attempt(channel: grpc.Channel) -> bytes:
            method = channel.unary_unary("/sameseed.v1.Sameseed/Checksum")
            response, call = method.with_call(request, metadata=self._replicas.metadata)
            _check_seal(call.initial_metadata(), "request", request)
            _check_seal(call.trailing_metadata(), "response", response)
            return response

        outputs = _parse("ChecksumResponse", self._replicas.run(attempt, lambda: None)).outputs
        return [(output.crc64, output.share) for output in outputs]

    def _confirm(self, tasks: Sequence[_core.Task], checksums: list[tuple[int, int]]) -> None:
        if self._confirms:
            for task, ours, theirs in zip(tasks, engine().checksums(tasks), checksums, strict=True):
                _compare(task, ours, theirs, "when computed here")

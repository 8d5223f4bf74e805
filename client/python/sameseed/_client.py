"""Generation on servers, with every byte checked against its checksum."""

import contextlib
import ctypes
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import grpc
from google.protobuf.message import DecodeError

from sameseed import _core
from sameseed._engine import engine
from sameseed._exchange import CallFailed, Exchange
from sameseed._messages import message, serialize, tensor_request
from sameseed._replicas import Replicas
from sameseed._server import Server
from sameseed.errors import DataLossError

_MOST_REQUEST_BYTES = 512 << 10  # Well under the 1 MB that nginx allows by default.
_MOST_TASKS = 20_000

Write: TypeAlias = Callable[[int, int, bytes], object]  # A task's index, an offset in it, bytes.


def _portions(
    tasks: Sequence[_core.Task], most: int = _MOST_TASKS
) -> Iterator[tuple[int, list[Any]]]:
    """Few calls for many tensors: each call's first task, and its requests."""
    first, size = 0, 0
    requests: list[Any] = []
    for index, task in enumerate(tasks):
        request = tensor_request(task)
        if requests and (len(requests) == most or size + request.ByteSize() > _MOST_REQUEST_BYTES):
            yield first, requests
            first, size, requests = index, 0, []
        size += request.ByteSize()
        requests.append(request)
    if requests:
        yield first, requests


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

    def __init__(self, tasks: Sequence[_core.Task], requests: list[Any], write: Write) -> None:
        self._tasks = tasks
        self._requests = requests
        self._write = write
        self._offset = 0
        self._hasher = _core.Hasher(tasks[0])
        self._checksums: list[tuple[int, int]] = []

    def headway(self) -> object:
        return len(self._checksums), self._offset

    def attempt(self, exchange: Exchange) -> list[tuple[int, int]]:
        first = len(self._checksums)
        request = serialize("GenerateRequest", self._requests[first:], resume_offset=self._offset)
        with contextlib.closing(exchange.messages("Generate", request)) as messages:
            for data in messages:
                response = _parse("GenerateResponse", data)
                payload, start = response.data, 0
                for segment in response.segments:
                    end = start + segment.size
                    self._take(first + segment.output, segment, payload[start:end])
                    start = end
                if len(self._checksums) == len(self._tasks):
                    # Only the status is still to come.
                    with contextlib.suppress(grpc.RpcError, CallFailed):
                        next(messages, None)
                    return self._checksums
        raise CallFailed(grpc.StatusCode.UNAVAILABLE, "the response ended early")

    def _take(self, index: int, segment: Any, data: bytes) -> None:
        if (
            not index == len(self._checksums) < len(self._tasks)
            or (segment.offset, segment.size) != (self._offset, len(data))
            or not self._hasher.update(data)
        ):
            raise DataLossError("the stream was damaged on its way: bytes are missing or repeated")
        if data:
            self._write(index, self._offset, data)
        self._offset += len(data)
        if not segment.HasField("result"):
            return
        task, received = self._tasks[index], self._hasher.finish()
        if self._offset != task.nbytes:
            raise DataLossError("the stream was damaged on its way: bytes are missing")
        _compare(task, received, (segment.result.crc64, segment.result.share), "as received")
        self._checksums.append(received)
        self._offset = 0
        self._hasher = _core.Hasher(self._tasks[(index + 1) % len(self._tasks)])


class _Outputs:
    """A call of Checksum or Stats, which answers with one output for each tensor."""

    def __init__(self, method: str, requests: list[Any], afresh: bool, **fields: int) -> None:
        self._method = method
        self._count = len(requests)
        self._afresh = afresh
        self._request = serialize(f"{method}Request", requests, **fields)

    def headway(self) -> object:
        return None

    def attempt(self, exchange: Exchange) -> Sequence[Any]:
        response = exchange.answer(self._method, self._request, afresh=self._afresh)
        outputs = _parse(f"{self._method}Response", response).outputs
        if len(outputs) != self._count:
            raise DataLossError("the response was damaged on its way")
        return outputs


class Client:
    """The C++ library calls generate, checksums and measure."""

    def __init__(self, server: Server) -> None:
        self._replicas = Replicas(server)
        self._confirms = server.confirm

    def close(self) -> None:
        self._replicas.close()

    def fill(self, tasks: Sequence[_core.Task], addresses: Sequence[int], /) -> None:
        self.generate(tasks, lambda i, at, data: ctypes.memmove(addresses[i] + at, data, len(data)))

    def generate(self, tasks: Sequence[_core.Task], write: Write) -> list[tuple[int, int]]:
        checksums = []
        for first, requests in _portions(tasks):

            def write_portion(index: int, offset: int, data: bytes, first: int = first) -> None:
                write(first + index, offset, data)

            portion = tasks[first : first + len(requests)]
            checksums += self._replicas.ask(_Download(portion, requests, write_portion))
        return self._confirmed(tasks, checksums)

    def checksums(self, tasks: Sequence[_core.Task], /) -> list[tuple[int, int]]:
        outputs = self._outputs("Checksum", tasks, _MOST_TASKS)
        return self._confirmed(tasks, [(output.crc64, output.share) for output in outputs])

    def measure(self, tasks: Sequence[_core.Task], bins: int) -> list[tuple[Any, ...]]:
        outputs = self._outputs("Stats", tasks, min(_MOST_TASKS, (1 << 18) // bins), bins=bins)
        return [(s.count, s.min, s.max, s.amax, s.mean, s.std, [*s.histogram]) for s in outputs]

    def _outputs(
        self, method: str, tasks: Sequence[_core.Task], most: int, **fields: int
    ) -> Iterator[Any]:
        for _, requests in _portions(tasks, most):
            yield from self._replicas.ask(_Outputs(method, requests, self._confirms, **fields))

    def _confirmed(
        self, tasks: Sequence[_core.Task], checksums: list[tuple[int, int]]
    ) -> list[tuple[int, int]]:
        if self._confirms:
            for task, ours, theirs in zip(tasks, engine().checksums(tasks), checksums, strict=True):
                _compare(task, ours, theirs, "when computed here")
        return checksums

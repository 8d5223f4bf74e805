"""One call to one server, in raw bytes, which ends if the server falls silent."""

import threading
from collections.abc import Generator, Sequence
from typing import Any

import grpc

from sameseed import _core

_PROGRESS_HEADER = "sameseed-progress"
_TICK = 0.1


class CallFailed(Exception):
    """A call ended without a gRPC error, but is no good, and another might be."""

    def __init__(self, code: grpc.StatusCode, details: str) -> None:
        super().__init__(details)
        self.code = code


def _check_seal(metadata: Any, what: str, data: bytes) -> bool:
    """Returns whether the server sent one."""
    ours = f"{_core.crc64(data):016x}"
    theirs = dict(metadata or ()).get(f"sameseed-{what}-crc64")
    if theirs not in (None, ours):
        details = f"the {what} was damaged: its crc64 is {ours} here, {theirs} there"
        raise CallFailed(grpc.StatusCode.DATA_LOSS, details)
    return theirs is not None


class _Watchdog:
    """Cancels a call that is waited on for too long. grpcio has deadlines only for whole calls."""

    def __init__(self, call: Any) -> None:
        self.barked = False
        self._call = call
        self._seconds_left: list[float] = []  # A new list for each wait, which only ticks change.
        self._stop = threading.Event()
        threading.Thread(target=self._watch, name="sameseed-watchdog", daemon=True).start()

    def allow(self, seconds: float | None) -> None:
        """From now on. None is for ever."""
        self._seconds_left = [] if seconds is None else [seconds]

    def _watch(self) -> None:
        # Time is counted in ticks, so that a process that was suspended does not blame the server.
        while not self.barked and not self._stop.wait(_TICK):
            if left := self._seconds_left:
                left[0] -= _TICK
                self.barked = left[0] < 0
        if self.barked:
            self._call.cancel()

    def stop(self) -> None:
        self._stop.set()


class Exchange:
    """The calls of one attempt at a fetch."""

    def __init__(
        self, channel: grpc.Channel, metadata: Sequence[tuple[str, str]], silence: float
    ) -> None:
        self.acknowledged = False  # Whether the server took the request in.
        self._channel = channel
        self._metadata = [*metadata, (_PROGRESS_HEADER, "1")]
        self._silence = silence

    def messages(
        self, rpc: str, request: bytes, *, afresh: bool = False
    ) -> Generator[bytes, None, None]:
        """Each message of the response, progress included. Closing it ends the call."""
        metadata = self._metadata + [("cache-control", "no-cache")] * afresh
        method = self._channel.unary_stream(f"/sameseed.v1.Sameseed/{rpc}")
        call = method(request, metadata=metadata)
        watchdog = _Watchdog(call)
        try:
            watchdog.allow(self._silence + len(request) / 128_000)
            headers = call.initial_metadata()
            self.acknowledged = _check_seal(headers, "request", request)
            watchdog.allow(self._silence)
            data = b""
            for data in call:
                watchdog.allow(None)
                yield data
                watchdog.allow(self._silence)
            _check_seal(call.trailing_metadata(), "response", data)
        except grpc.RpcError:
            if watchdog.barked:
                raise CallFailed(grpc.StatusCode.UNAVAILABLE, _core.no_answer) from None
            raise
        finally:
            watchdog.stop()
            call.cancel()

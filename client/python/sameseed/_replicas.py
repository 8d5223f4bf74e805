"""Connections to a service's replicas. The C++ client's policy says which to try, and when."""

import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, Protocol, TypeVar

import grpc
from google.protobuf.message import DecodeError

from sameseed import _core
from sameseed._arguments import PathLike, path_bytes, text
from sameseed._exchange import CallFailed, Exchange
from sameseed._messages import message
from sameseed._server import Server
from sameseed.errors import InputError

T_co = TypeVar("T_co", covariant=True)


class Fetch(Protocol[T_co]):
    """One thing to get from some replica, in as many attempts as it takes."""

    def headway(self) -> object:
        """Changes whenever something arrives that a further attempt need not ask for."""

    def attempt(self, exchange: Exchange) -> T_co: ...


def _read(path: PathLike | None) -> bytes | None:
    return None if path is None else Path(path).read_bytes()


def _try(call: Callable[[], T_co]) -> tuple[Any, int, str, str]:
    """The result, or else a status's code and message, and the server's advice on when to retry."""
    try:
        return call(), 0, "", ""
    except CallFailed as error:
        return None, error.code.value[0], str(error), ""
    except grpc.RpcError as error:
        retry_after = dict(error.trailing_metadata() or ()).get("retry-after-ms", "")
        return None, error.code().value[0], error.details() or "", retry_after


def _is_up(channel: grpc.Channel, details: str) -> bool:
    """Whether a probe timed out although its connection had opened."""
    if details != _core.no_answer:
        return False
    ready = grpc.channel_ready_future(channel)
    try:
        ready.result(timeout=0.1)
    except grpc.FutureTimeoutError:
        ready.cancel()
    return not ready.cancelled()


class Replicas:
    def __init__(self, server: Server) -> None:
        given = server.addresses
        addresses = given.replace(",", " ").split() if isinstance(given, str) else given
        if not isinstance(addresses, Iterable):
            raise InputError(f"server: must be HOST:PORT, or a list of those, not {given!r}")
        addresses = [text("server", address) for address in addresses]
        if not addresses:
            raise InputError("server: no address was given")
        if (server.tls_cert is None) != (server.tls_key is None):
            raise InputError("server: tls_cert and tls_key go together")
        self._credentials = None
        roots, cert, key = map(_read, (server.tls_ca, server.tls_cert, server.tls_key))
        if server.tls or server.tls_ca or server.tls_cert:
            self._credentials = grpc.ssl_channel_credentials(roots, key, cert)
        self._metadata = []
        if server.token_file is not None:
            token = _core.read_token(path_bytes("token_file", server.token_file))
            self._metadata = [("authorization", f"Bearer {token}")]
        secure = self._credentials is not None
        pem = [text or b"" for text in (roots, cert, key)]
        self._policy = _core.Failover(addresses, secure, pem, bool(self._metadata), server.patience)
        self._channels: dict[int, grpc.Channel] = {}

    def close(self) -> None:
        while self._channels:
            self._channels.popitem()[1].close()

    def ask(self, fetch: Fetch[T_co]) -> T_co:
        self._policy.start()
        while True:
            action, replica, seconds = self._policy.next()
            if action == "wait":
                time.sleep(seconds)
            elif action == "probe":
                found, code, details, _ = _try(partial(self._probe, replica, seconds))
                link_is_up = code == 0 or _is_up(self._channels[replica], details)
                self._policy.probed(code, details, link_is_up, *(found or ("", ())))
            else:
                before = fetch.headway()
                exchange = Exchange(self._channels[replica], self._metadata, seconds)
                answer, code, details, retry_after = _try(partial(fetch.attempt, exchange))
                gained = fetch.headway() != before
                if not self._policy.called(
                    code, details, retry_after, exchange.acknowledged, gained
                ):
                    return answer

    def _probe(self, replica: int, seconds: float) -> tuple[str, list[int]]:
        """Its version and formats. It connects anew, so that gRPC's backoff delays nothing."""
        if replica in self._channels:
            self._channels.pop(replica).close()
        target, authority = self._policy.endpoint()
        names = [
            ("grpc.default_authority", authority),
            ("grpc.ssl_target_name_override", authority),
        ]
        options = [*_core.channel_settings(), *names]
        if self._credentials is None:
            channel = grpc.insecure_channel(target, options)
        else:
            channel = grpc.secure_channel(target, self._credentials, options)
        self._channels[replica] = channel
        answer = b"".join(
            Exchange(channel, self._metadata, seconds).messages("GetCapabilities", b"")
        )
        try:
            found = message("Capabilities").FromString(answer)
        except DecodeError:
            raise CallFailed(grpc.StatusCode.DATA_LOSS, "its answer was damaged") from None
        return found.version, list(found.formats)

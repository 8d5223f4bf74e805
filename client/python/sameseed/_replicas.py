"""Connections to a service's replicas: which to try next, and for how long."""

import ipaddress
import os
import random
import socket
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import grpc

from sameseed import _core
from sameseed._messages import message
from sameseed._server import Server
from sameseed.errors import DataLossError, InputError, ServerError

T = TypeVar("T")

_HOPELESS = (
    grpc.StatusCode.UNAUTHENTICATED,
    grpc.StatusCode.PERMISSION_DENIED,
    grpc.StatusCode.UNIMPLEMENTED,
)
_EXTRA_PATIENCE_WHEN_FULL = 12.0
_GRACE_FOR_UNTRIED = 8.0
# Time that a replica spent working before it failed is not time spent failing, this many times.
_MOST_EXCUSED_ATTEMPTS = 16


def _join(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _read(path: str | os.PathLike[str] | None) -> bytes | None:
    return None if path is None else Path(path).read_bytes()


class Replicas:
    """Stays with one replica while it works, and moves to another when it fails."""

    def __init__(self, server: Server) -> None:
        given = server.addresses
        texts = given.replace(",", " ").split() if isinstance(given, str) else given
        self._names = [_core.parse_address(text) for text in texts]
        if not self._names:
            raise InputError("server: no address was given")
        if (server.tls_cert is None) != (server.tls_key is None):
            raise InputError("server: tls_cert and tls_key go together")
        self._credentials = None
        if server.tls or server.tls_ca or server.tls_cert:
            files = (server.tls_ca, server.tls_key, server.tls_cert)
            self._credentials = grpc.ssl_channel_credentials(*map(_read, files))
        self.metadata = []
        if server.token_file is not None:
            token = _core.read_token(os.fspath(server.token_file))
            self.metadata = [("authorization", f"Bearer {token}")]
        self._patience = server.patience
        self._random = random.SystemRandom()  # The global generator is not ours to advance.
        self._untried: list[tuple[str, str]] = []
        self._refused: set[str] = set()
        self._problems: dict[str, str] = {}
        self._channel: grpc.Channel | None = None
        self._address = ""

    def close(self) -> None:
        if self._channel is not None:
            self._channel.close()
        self._channel = None

    def run(self, attempt: Callable[[grpc.Channel], T], headway: Callable[[], object]) -> T:
        """Retries, with backoff and jitter, until nothing has been gained for a while."""
        failing_since: float | None = None
        rounds = excused = 0
        while True:
            before = headway()
            wait, started = 0.0, None
            try:
                if self._channel is not None or self._connect():
                    started = time.monotonic()
                    return attempt(self._channel)
            except grpc.RpcError as error:
                wait = self._judge(error)
            self.close()
            if failing_since is None or headway() != before:
                failing_since, rounds = time.monotonic(), 0
            elif started is not None and not wait and excused < _MOST_EXCUSED_ATTEMPTS:
                failing_since += time.monotonic() - started
                excused += 1
            untried = any(address not in self._problems for address, _ in self._untried)
            patience = self._patience + (
                _EXTRA_PATIENCE_WHEN_FULL if wait else _GRACE_FOR_UNTRIED if untried else 0
            )
            if time.monotonic() - failing_since > patience:
                raise self._failure()
            if not self._untried:
                time.sleep(wait + min(0.04 * 2**rounds, 1.0) * self._random.uniform(0.5, 1.5))
                rounds = min(rounds + 1, 6)

    def _failure(self) -> ServerError:
        reasons = "; ".join(f"{address}: {why}" for address, why in self._problems.items())
        return ServerError(f"no server could be used: {reasons}")

    def _judge(self, error: grpc.RpcError) -> float:
        """Raises unless another try could help. Returns how long the server asked us to wait."""
        code, details = error.code(), error.details()
        hint = dict(error.trailing_metadata() or ()).get("retry-after-ms", "")
        if code == grpc.StatusCode.INVALID_ARGUMENT:
            raise InputError(details) from None
        if code == grpc.StatusCode.DATA_LOSS:
            raise DataLossError(f"{self._address}: {details}") from None
        if code == grpc.StatusCode.RESOURCE_EXHAUSTED and not hint:
            raise ServerError(f"{self._address}: {details}") from None
        self._problems[self._address] = details
        if code in _HOPELESS:
            self._refused.add(self._address)
        return min(int(hint), 5000) / 1000 if hint.isdecimal() else 0.0

    def _resolve(self) -> None:
        """Names are looked up for each round, since a restarted pod has a new address."""
        found = {}
        complete = True
        for host, port in self._names:
            try:
                for *_, address in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM):
                    found[str(address[0]), port] = _join(host, port)
            except OSError as error:
                self._problems[host] = str(error)
                complete = False
        for host, _ in found:
            if (
                self.metadata
                and not self._credentials
                and not ipaddress.ip_address(host).is_loopback
            ):
                raise InputError("server: a token is never sent beyond loopback without TLS")
        everyone = [(_join(*key), authority) for key, authority in found.items()]
        self._untried = [replica for replica in everyone if replica[0] not in self._refused]
        # A refusal at one of a name's addresses stands for the others that cannot be reached.
        names_left = set(found.values()) - {name for at, name in everyone if at in self._refused}
        if complete and not names_left and all(at in self._problems for at, _ in everyone):
            raise self._failure()
        self._random.shuffle(self._untried)

    def _connect(self) -> bool:
        if not self._untried:
            self._resolve()
        if not self._untried:
            return False
        self._address, authority = self._untried.pop()
        options = [
            ("grpc.default_authority", authority),
            ("grpc.ssl_target_name_override", authority),
            ("grpc.enable_http_proxy", 0),
            ("grpc.enable_retries", 0),
            ("grpc.use_local_subchannel_pool", 1),
            ("grpc.keepalive_time_ms", 2000),
            ("grpc.keepalive_timeout_ms", 5000),
            ("grpc.http2.ping_timeout_ms", 5000),
            ("grpc.http2.max_pings_without_data", 0),
            ("grpc.max_receive_message_length", 32 << 20),
        ]
        target = ("ipv6:" if self._address[0] == "[" else "ipv4:") + self._address
        if self._credentials is None:
            self._channel = grpc.insecure_channel(target, options)
        else:
            self._channel = grpc.secure_channel(target, self._credentials, options)
        probe = self._channel.unary_unary("/sameseed.v1.Sameseed/GetCapabilities")
        answer = probe(b"", timeout=4, metadata=self.metadata)
        if _core.format in message("Capabilities").FromString(answer).formats:
            return True
        self._problems[self._address] = f"it does not serve format {_core.format}"
        self._refused.add(self._address)
        return False

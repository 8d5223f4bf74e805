"""Where servers are, and how to reach them."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TypeAlias

from sameseed._engine import Source, engine


@dataclass(frozen=True)
class Server:
    """The settings for `server=`, where an address alone is not enough.

    Attributes:
        addresses: Replicas, as HOST:PORT in a list or between commas.
        tls: Use TLS, and trust the system's authorities. Any of the three files turns it on too.
        token_file: Holds a bearer token, which is never sent in the clear beyond loopback.
        patience: How many seconds to go on trying while no replica answers.
        confirm: Also compute each checksum in this process, to catch a faulty server.
    """

    addresses: str | Sequence[str]
    _: KW_ONLY
    tls: bool = False
    tls_ca: str | os.PathLike[str] | None = None
    tls_cert: str | os.PathLike[str] | None = None
    tls_key: str | os.PathLike[str] | None = None
    token_file: str | os.PathLike[str] | None = None
    patience: float = 8.0
    confirm: bool = False


ServerLike: TypeAlias = Server | str | Sequence[str]


@contextlib.contextmanager
def source_for(server: ServerLike | None) -> Iterator[Source]:
    """The engine, or a client. No connection outlives the block, since gRPC is unsafe to fork."""
    if server is None:
        yield engine()
        return
    try:
        from sameseed._client import Client
    except ModuleNotFoundError as error:
        raise ImportError("server= needs gRPC: pip install 'sameseed[grpc]'") from error
    with contextlib.closing(
        Client(server if isinstance(server, Server) else Server(server))
    ) as client:
        yield client

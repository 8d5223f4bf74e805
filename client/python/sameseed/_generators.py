"""From `server=` to where the work is done."""

import contextlib
from collections.abc import Iterator

from sameseed import _core
from sameseed._engine import Generator, engine
from sameseed._server import Server, ServerLike


@contextlib.contextmanager
def generator_for(server: ServerLike | None) -> Iterator[Generator]:
    """The engine, or a client. No connection outlives the block, since gRPC is unsafe to fork."""
    if server is None:
        yield engine()
        return
    try:
        from sameseed._client import Client
    except ModuleNotFoundError as error:
        raise ImportError("server= needs gRPC: pip install 'sameseed[grpc]'") from error
    settings = server if isinstance(server, Server) else Server(server)
    with contextlib.closing(Client(settings)) as client:
        yield client


@contextlib.contextmanager
def place_for(server: ServerLike | None) -> Iterator[tuple[_core.Engine, object]]:
    """The same, as the library takes it."""
    with generator_for(server) as generator:
        yield engine(), None if server is None else generator

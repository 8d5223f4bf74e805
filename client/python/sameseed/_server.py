"""Where servers are, and how to reach them."""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TypeAlias


@dataclass(frozen=True)
class Server:
    """The settings for `server=`, where an address alone is not enough.

    Attributes:
        addresses: Replicas, as HOST:PORT in a list or between commas.
        tls: Use TLS, and trust the system's authorities. Any of the three files turns it on too.
        tls_ca: The certificates of the authorities to trust instead.
        tls_cert: This client's certificate, for a server that asks for one.
        tls_key: That certificate's key.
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

"""What manifests and layouts have in common: they are text, which the C++ library parses."""

import os
from typing import Any, ClassVar, Self

from sameseed import _core
from sameseed._arguments import PathLike, path_bytes
from sameseed.errors import InputError

_MOST_BYTES = 512 << 20


class TextFile:
    _kind: ClassVar[Any]  # The library's class of the same name.

    def __init__(self, text: str | bytes, source: str) -> None:
        if not isinstance(text, str | bytes):
            name = self._kind.__name__
            raise InputError(f"a {name.lower()} is text, not {text!r}; {name}.load reads a file")
        data = text.encode(errors="surrogatepass") if isinstance(text, str) else text
        self._source = source.encode(errors="replace").decode()
        self._parsed, decoded = self._kind.parse(data, self._source)
        self.text: str = decoded

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Reads a file."""
        with open(path, "rb") as file:
            chunks = [file.read(1 << 20) for _ in range(1 + (_MOST_BYTES >> 20))]
        loaded = cls(b"".join(chunks), os.fspath(path))
        loaded._parsed.set_path(os.fsencode(os.path.abspath(path)))
        return loaded

    @classmethod
    def _given(cls, given: Self | PathLike) -> Self:
        """From an argument that may be one, or else its path."""
        if isinstance(given, cls):
            return given
        if not isinstance(given, str | os.PathLike):
            name = cls._kind.__name__
            advice = f"; for a seed, write seed={given}" if isinstance(given, int) else ""
            raise InputError(
                f"{name.lower()}: must be a {name} or a path, not {type(given).__name__}{advice}"
            )
        return cls.load(given)

    def _kind_of_file(self) -> str:
        return str(self._kind.__name__).lower()

    def save(self, path: PathLike) -> None:
        """Writes the text. The file appears, or is replaced, only once it is complete.

        Another kind of file is never replaced: a manifest does not overwrite a lock or weights.
        """
        _core.check_may_replace(path_bytes("path", path), self._kind_of_file(), [])
        _core.write_file(path_bytes("path", path), self.text)

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"<sameseed.{self._kind.__name__} from {self._source!r}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TextFile) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __reduce__(self) -> tuple[Any, ...]:
        state = {key: value for key, value in vars(self).items() if key != "_parsed"}
        return type(self), (self.text, self._source), state

"""Layouts: how another framework's tensors are made from those of a manifest."""

from typing import TypeAlias

from sameseed import _core
from sameseed._arguments import PathLike
from sameseed._text_file import TextFile


class Layout(TextFile):
    """A layout, as YAML or JSON text. `sameseed.torch.trace_layout` writes one from a converter.

    Attributes:
        text: The layout itself.
    """

    _kind = _core.Layout

    def __init__(self, text: str | bytes, source: str = "<layout>") -> None:
        super().__init__(text, source)


LayoutLike: TypeAlias = Layout | PathLike

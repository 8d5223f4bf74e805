"""Our tokenizer again as a SentencePiece model, which llama.cpp's converter takes."""

import shutil
from pathlib import Path
from typing import Any

_FILE = "tokenizer.model"
_NORMAL, _UNKNOWN, _CONTROL, _UNUSED, _BYTE = 1, 2, 3, 5, 6
# A TrainerSpec whose model is BPE with byte_fallback, and a NormalizerSpec that adds no space and
# removes none.
_SETTINGS = b"\x12\x05\x18\x02\x98\x02\x01" + b"\x1a\x04\x18\x00\x20\x00"


def _piece(text: str, kind: int) -> bytes:
    """A SentencePiece message within a ModelProto. It is short, so each length takes one byte."""
    data = text.encode()[:100]
    return bytes([0x0A, len(data) + 4, 0x0A, len(data), *data, 0x18, kind])


def write_sentencepiece(folder: Path, tokenizer: Any, source: Any) -> None:
    """With the same ids. A tokenizer that was copied from `source` has its own file, or none."""
    if source is not None:
        if Path(source, _FILE).exists():
            shutil.copyfile(Path(source, _FILE), folder / _FILE)
        return
    texts = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
    special = tokenizer.added_tokens_decoder.keys()
    pieces = [(text, _CONTROL if n in special else _UNUSED) for n, text in enumerate(texts)]
    # Each byte is one character: itself if that can be printed, and otherwise the next from U+0100.
    ids = {ord(text): n for n, text in enumerate(texts) if len(text) == 1}
    unprintable = iter(range(256, 512))
    for byte in range(256):
        pieces[ids[byte if byte in ids else next(unprintable)]] = (f"<0x{byte:02X}>", _BYTE)
    spare = [n for n, (_, kind) in enumerate(pieces) if kind == _UNUSED]
    if len(spare) >= 2:  # It needs an unknown token, and spells a space in its own way.
        space = pieces.index(("<0x20>", _BYTE))
        pieces[spare[0]], pieces[spare[1]] = ("<unknown>", _UNKNOWN), pieces[space]
        pieces[space] = ("\u2581", _NORMAL)
        (folder / _FILE).write_bytes(b"".join(_piece(*each) for each in pieces) + _SETTINGS)

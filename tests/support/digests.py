"""The digest of any tensors, from docs/format.md and the Python port's CRC alone."""

import hashlib
import struct

import torch

from checksums import crc64

_NAMES = {torch.float32: "f32", torch.bfloat16: "bf16", torch.int64: "i64"}


def digest_of(tensors):
    message = b"sameseed-digest-1\n"
    for name in sorted(tensors, key=str.encode):
        tensor = tensors[name].detach()
        for text in (name.encode(), _NAMES[tensor.dtype].encode()):
            message += struct.pack("<Q", len(text)) + text
        data = tensor.contiguous().flatten().view(torch.uint8).numpy().tobytes()
        message += struct.pack(f"<{tensor.dim() + 2}Q", tensor.dim(), *tensor.shape, crc64(data))
    return hashlib.sha256(message).hexdigest()

"""The word of each element: Philox4x32-10 in cuRAND's order."""

import numpy as np

LOW = 0xFFFFFFFF


def words(seed, stream, offset, indices):
    """Return the u32 words of the elements with the given row-major indices."""
    # A position can take 65 bits, so the offset's whole blocks are added after the division.
    position = indices.astype(np.uint64) + offset % 4
    block = (position >> 2) + np.uint64(offset // 4)
    c = (
        block & LOW,
        block >> 32,
        np.full_like(block, stream & LOW),
        np.full_like(block, stream >> 32),
    )
    k = (seed & LOW, seed >> 32)
    for _ in range(10):
        p0 = 0xD2511F53 * c[0]
        p1 = 0xCD9E8D57 * c[2]
        c = ((p1 >> 32) ^ c[1] ^ k[0], p1 & LOW, (p0 >> 32) ^ c[3] ^ k[1], p0 & LOW)
        k = ((k[0] + 0x9E3779B9) & LOW, (k[1] + 0xBB67AE85) & LOW)
    return np.choose((position & 3).astype(np.intp), c).astype(np.uint32)

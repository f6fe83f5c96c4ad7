"""The framing of a PNG file."""

import struct
from collections.abc import Iterable

import deflate
lazy import numpy as np

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"


def png_chunk(kind: bytes, body: bytes | bytearray) -> bytes:
    checksum = deflate.crc32(body, deflate.crc32(kind))
    return b"".join([struct.pack(">I", len(body)), kind, body, struct.pack(">I", checksum)])


def indexed_head(
    shape: tuple[int, ...], depth: int, palette: np.ndarray, more: Iterable[tuple[bytes, bytes]]
) -> bytes:
    """All of an indexed PNG that comes before its pixels, with `more` chunks before the palette."""
    height, width = shape
    chunks = [
        (b"IHDR", struct.pack(">IIBBBBB", width, height, depth, 3, 0, 0, 0)),
        *more,
        (b"PLTE", palette[:, :3].tobytes()),
        (b"tRNS", palette[:, 3:].tobytes().rstrip(b"\xff")),
    ]
    return PNG_SIGNATURE + b"".join(png_chunk(kind, body) for kind, body in chunks if body)

"""The framing of a PNG file."""

import struct
from collections.abc import Iterable

import deflate
lazy import numpy as np

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"


def png_chunk(kind: bytes, body: bytes | bytearray) -> bytes:
    checksum = deflate.crc32(body, deflate.crc32(kind))
    return b"".join([struct.pack(">I", len(body)), kind, body, struct.pack(">I", checksum)])


PNG_END = png_chunk(b"IEND", b"")


def png_head(
    shape: tuple[int, ...], depth: int, color_type: int, more: Iterable[tuple[bytes, bytes]]
) -> bytes:
    """All of a PNG that comes before its pixels. Empty chunks among `more` are left out."""
    height, width = shape
    chunks = [(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, color_type, 0, 0, 0)), *more]
    return PNG_SIGNATURE + b"".join(png_chunk(kind, body) for kind, body in chunks if body)


def indexed_head(
    shape: tuple[int, ...], depth: int, palette: np.ndarray, more: Iterable[tuple[bytes, bytes]]
) -> bytes:
    """The head of an indexed PNG, with `more` chunks before the palette."""
    colors, alphas = palette[:, :3].tobytes(), palette[:, 3:].tobytes().rstrip(b"\xff")
    return png_head(shape, depth, 3, [*more, (b"PLTE", colors), (b"tRNS", alphas)])

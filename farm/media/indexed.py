"""Palette images out: PNG, GIF and Pillow.

Everywhere `indices` is H x W uint8 and `palette` is K x 3 or K x 4 uint8, kept in its order.
"""

import io
import os
import struct
from pathlib import Path
from typing import TYPE_CHECKING

import deflate
import numpy as np

from farm.errors import InputError
from farm.files import write_file
from farm.media.profile import Metadata

if TYPE_CHECKING:
    from PIL import Image

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
DEFLATE_LEVEL = 6


def png_chunk(kind: bytes, body: bytes | bytearray) -> bytes:
    checksum = deflate.crc32(body, deflate.crc32(kind))
    return b"".join([struct.pack(">I", len(body)), kind, body, struct.pack(">I", checksum)])


def encode_png(indices: np.ndarray, palette: np.ndarray, metadata: Metadata | None = None) -> bytes:
    """An indexed PNG at the smallest bit depth."""
    height, width = indices.shape
    depth = next(bits for bits in (1, 2, 4, 8) if len(palette) <= 1 << bits)
    chunks = [
        (b"IHDR", struct.pack(">IIBBBBB", width, height, depth, 3, 0, 0, 0)),
        (b"PLTE", palette[:, :3].tobytes()),
        (b"tRNS", palette[:, 3:].tobytes().rstrip(b"\xff")),
        (b"IDAT", deflate.zlib_compress(_scanlines(indices, depth), DEFLATE_LEVEL)),
    ]
    written = [png_chunk(kind, body) for kind, body in chunks if body]
    return b"".join([PNG_SIGNATURE, *written, png_chunk(b"IEND", b"")])


def _scanlines(indices: np.ndarray, depth: int) -> np.ndarray:
    """Rows of packed indices, each after a zero that says it is not filtered."""
    height, width = indices.shape
    in_byte = 8 // depth
    rows = np.zeros((height, 1 + -(-width // in_byte)), np.uint8)
    for place in range(in_byte):
        column = indices[:, place::in_byte]
        rows[:, 1 : 1 + column.shape[1]] |= column * np.uint8(1 << 8 - depth * (place + 1))
    return rows


def to_pil(
    indices: np.ndarray, palette: np.ndarray, metadata: Metadata | None = None
) -> "Image.Image":
    """A Pillow image of mode P."""
    from PIL import Image

    image = Image.frombytes("P", indices.shape[::-1], indices.tobytes())
    image.putpalette(palette[:, :3].tobytes())
    if (palette[:, 3:] < 255).any():
        image.info["transparency"] = palette[:, 3].tobytes()
    if metadata and metadata.icc:
        image.info["icc_profile"] = metadata.icc
    return image


def encode_gif(indices: np.ndarray, palette: np.ndarray, metadata: Metadata | None = None) -> bytes:
    stream = io.BytesIO()
    to_pil(indices, palette[:, :3]).save(stream, "GIF", optimize=False, interlace=False)
    return stream.getvalue()


def output_format(path: Path) -> str:
    """ "png" or "gif", from the name of an output."""
    suffix = path.suffix.lower()
    if suffix not in (".png", ".gif"):
        raise InputError(f"cannot write {path}: the name must end in .png or .gif")
    return suffix[1:]


def save_indexed(
    path: str | os.PathLike[str],
    indices: np.ndarray,
    palette: np.ndarray,
    metadata: Metadata | None = None,
) -> None:
    """Write a PNG or a GIF, as the name says, atomically."""
    encode = encode_gif if output_format(Path(path)) == "gif" else encode_png
    write_file(Path(path), encode(indices, palette, metadata))

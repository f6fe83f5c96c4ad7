"""The blocks of an animated GIF, written one frame at a time."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from farm.errors import InputError

MAX_SIDE = MAX_DELAY = 0xFFFF
TRAILER = b";"
_KEEP, _CLEAR = 1, 2  # What becomes of a picture when its time is up.
_BLOCK = 255


@dataclass(frozen=True)
class GifPicture:
    """An image descriptor with its colours and codes. Every picture has a transparent index."""

    blocks: bytes
    transparent: int
    cleared: bool = False


def header(width: int, height: int, plays: int) -> bytes:
    """The start of a file that plays `plays` times, or for ever if that is 0."""
    if max(width, height) > MAX_SIDE:
        raise InputError(f"a GIF is at most {MAX_SIDE:,} pixels on a side, not {width}x{height}")
    # Some decoders need a global table, even one that no picture uses.
    start = b"GIF89a" + struct.pack("<HHBBB", width, height, 0xF0, 0, 0) + bytes(6)
    if plays == 1:
        return start
    repeats = min(max(plays - 1, 0), 0xFFFF)
    return start + b"!\xff\x0bNETSCAPE2.0" + struct.pack("<BBHB", 3, 1, repeats, 0)


def index_bits(colors: int) -> int:
    """The bits of an index for this many colours and a transparent one."""
    return max(2, colors.bit_length())


def patch_picture(
    top: int, left: int, shape: tuple[int, ...], palette: np.ndarray, codes: np.ndarray
) -> GifPicture:
    """A picture from LZW codes, in which the index after the palette's last is transparent."""
    depth = index_bits(len(palette))
    return GifPicture(
        _descriptor(top, left, shape, palette) + bytes([depth]) + _sub_blocks(codes), len(palette)
    )


def indexed_picture(
    top: int, left: int, indices: np.ndarray, palette: np.ndarray, cleared: bool
) -> GifPicture:
    """The same from indices, by Pillow's encoder, which loses nothing."""
    from PIL import Image

    depth = index_bits(len(palette))
    image = Image.frombuffer("L", indices.shape[::-1], indices.tobytes(), "raw", "L", 0, 1)
    codes = image.tobytes("gif", "L", depth)
    descriptor = _descriptor(top, left, indices.shape, palette)
    return GifPicture(b"".join([descriptor, bytes([depth]), codes, b"\0"]), len(palette), cleared)


def frame_blocks(picture: GifPicture, delay: int) -> Iterator[bytes]:
    """A picture shown for `delay` hundredths of a second, repeated if that is too long for one."""
    repeats = max(1, -(-delay // MAX_DELAY))
    for number in range(repeats):
        part = (delay + number) // repeats
        flags = (_CLEAR if picture.cleared else _KEEP) << 2 | 1
        yield struct.pack("<3sBHBB", b"!\xf9\x04", flags, part, picture.transparent, 0)
        yield picture.blocks


def _descriptor(top: int, left: int, shape: tuple[int, ...], palette: np.ndarray) -> bytes:
    depth = index_bits(len(palette))
    place = struct.pack("<cHHHHB", b",", left, top, shape[1], shape[0], 0x80 | depth - 1)
    return place + palette.tobytes().ljust(3 << depth, b"\0")


def _sub_blocks(codes: np.ndarray) -> bytes:
    whole, rest = divmod(len(codes), _BLOCK)
    blocks = np.full((whole, 1 + _BLOCK), _BLOCK, np.uint8)
    blocks[:, 1:] = codes[: whole * _BLOCK].reshape(whole, _BLOCK)
    last = bytes([rest]) + codes[whole * _BLOCK :].tobytes() if rest else b""
    return b"".join([blocks.data, last, b"\0"])

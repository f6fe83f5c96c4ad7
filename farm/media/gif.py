"""The blocks of a GIF: a still one, or an animation written one frame at a time."""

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


def still(indices: np.ndarray, palette: np.ndarray, transparent: int | None) -> bytes:
    """A whole file of one picture, with a K x 3 palette."""
    depth = max(1, (len(palette) - 1).bit_length())
    start = _start(indices.shape[1], len(indices), palette, depth)
    control = b"" if transparent is None else _control(0, 0, transparent)
    codes = _lossless_codes(indices, max(2, depth))
    return b"".join([start, control, _place(0, 0, indices.shape, 0), codes, TRAILER])


def header(width: int, height: int, plays: int) -> bytes:
    """The start of a file that plays `plays` times, or for ever if that is 0."""
    # Some decoders need a global table, even one that no picture uses.
    start = _start(width, height, np.zeros((2, 3), np.uint8), 1)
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
    """The same from indices, of which nothing is lost."""
    codes = _lossless_codes(indices, index_bits(len(palette)))
    return GifPicture(_descriptor(top, left, indices.shape, palette) + codes, len(palette), cleared)


def frame_blocks(picture: GifPicture, delay: int) -> Iterator[bytes]:
    """A picture shown for `delay` hundredths of a second, repeated if that is too long for one."""
    repeats = max(1, -(-delay // MAX_DELAY))
    for number in range(repeats):
        part = (delay + number) // repeats
        yield _control(_CLEAR if picture.cleared else _KEEP, part, picture.transparent)
        yield picture.blocks


def _start(width: int, height: int, palette: np.ndarray, depth: int) -> bytes:
    if max(width, height) > MAX_SIDE:
        raise InputError(
            f"a GIF is at most {MAX_SIDE:,} pixels on a side, not {width}x{height}; write a PNG"
        )
    screen = struct.pack("<HHBBB", width, height, 0xF0 | depth - 1, 0, 0)
    return b"GIF89a" + screen + _table(palette, depth)


def _control(disposal: int, delay: int, transparent: int) -> bytes:
    return struct.pack("<3sBHBB", b"!\xf9\x04", disposal << 2 | 1, delay, transparent, 0)


def _descriptor(top: int, left: int, shape: tuple[int, ...], palette: np.ndarray) -> bytes:
    depth = index_bits(len(palette))
    return _place(top, left, shape, 0x80 | depth - 1) + _table(palette, depth)


def _place(top: int, left: int, shape: tuple[int, ...], flags: int) -> bytes:
    return struct.pack("<cHHHHB", b",", left, top, shape[1], shape[0], flags)


def _table(palette: np.ndarray, depth: int) -> bytes:
    return palette.tobytes().ljust(3 << depth, b"\0")


def _lossless_codes(indices: np.ndarray, bits: int) -> bytes:
    """By Pillow's encoder. Its own writer always takes 8 bits, which makes larger files."""
    from PIL import Image

    return b"".join([bytes([bits]), Image.fromarray(indices).tobytes("gif", "L", bits), b"\0"])


def _sub_blocks(codes: np.ndarray) -> bytes:
    whole, rest = divmod(len(codes), _BLOCK)
    blocks = np.full((whole, 1 + _BLOCK), _BLOCK, np.uint8)
    blocks[:, 1:] = codes[: whole * _BLOCK].reshape(whole, _BLOCK)
    last = bytes([rest]) + codes[whole * _BLOCK :].tobytes() if rest else b""
    return b"".join([blocks.data, last, b"\0"])

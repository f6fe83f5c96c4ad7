"""The blocks of a GIF: a still one, or an animation written one frame at a time."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
lazy from PIL import Image

from farm.errors import InputError
from farm.media.stamp import GIF_SORT_FLAG

MAX_SIDE = MAX_DELAY = 0xFFFF
TRAILER = b";"
_KEEP, _CLEAR = 1, 2  # What becomes of a picture when its time is up.
_BLOCK = 255
_PICTURE_BYTES = 20  # The control block, the descriptor, the depth and the last, empty block.


@dataclass(frozen=True)
class GifPicture:
    """LZW codes of `depth` bits per index, and their place. `palette` is None for the file's own.

    Every picture has a transparent index: without one, decoders clear to an opaque colour.
    """

    top: int
    left: int
    shape: tuple[int, ...]
    palette: np.ndarray | None
    transparent: int
    depth: int
    codes: np.ndarray
    cleared: bool

    @property
    def size(self) -> int:
        """The bytes that `frame_blocks` gives, unless the delay is too long for one picture."""
        table = 0 if self.palette is None else table_size(len(self.palette) + 1)
        return _PICTURE_BYTES + table + len(self.codes) + -(-len(self.codes) // _BLOCK)


def still(indices: np.ndarray, palette: np.ndarray, transparent: int | None) -> bytes:
    """A whole file of one picture, with a K x 3 palette."""
    start = bytearray(header(indices.shape[1], len(indices), palette, len(palette), plays=1))
    start[10] |= GIF_SORT_FLAG
    control = b"" if transparent is None else _control(0, 0, transparent)
    codes = _lossless_codes(indices, index_bits(len(palette)))
    return b"".join([start, control, _place(0, 0, indices.shape, 0), codes, TRAILER])


def check_size(width: int, height: int) -> None:
    if max(width, height) > MAX_SIDE:
        raise InputError(
            f"a GIF is at most {MAX_SIDE:,} pixels on a side, not {width}x{height}; write a PNG"
        )


def header(width: int, height: int, palette: np.ndarray, entries: int, plays: int) -> bytes:
    """The start of a file that plays `plays` times, or for ever if that is 0.

    Its colour table begins with `palette`, and has room for `entries`.
    """
    check_size(width, height)
    screen = struct.pack("<HHBBB", width, height, 0xF0 | _table_bits(entries) - 1, 0, 0)
    start = b"GIF89a" + screen + _table(palette, entries)
    if plays == 1:
        return start
    repeats = min(max(plays - 1, 0), 0xFFFF)
    return start + b"!\xff\x0bNETSCAPE2.0" + struct.pack("<BBHB", 3, 1, repeats, 0)


def index_bits(entries: int) -> int:
    """The bits of an index into this many entries. LZW needs at least two."""
    return max(2, _table_bits(entries))


def table_size(entries: int) -> int:
    """The bytes of a colour table with room for this many entries."""
    return 3 << _table_bits(entries)


def frame_blocks(picture: GifPicture, delay: int) -> Iterator[bytes]:
    """A picture shown for `delay` hundredths of a second, repeated if that is too long for one."""
    flags, table = 0, b""
    if picture.palette is not None:
        entries = len(picture.palette) + 1
        flags, table = 0x80 | _table_bits(entries) - 1, _table(picture.palette, entries)
    place = _place(picture.top, picture.left, picture.shape, flags)
    repeats = max(1, -(-delay // MAX_DELAY))
    for number in range(repeats):
        disposal = _CLEAR if picture.cleared and number == repeats - 1 else _KEEP
        control = _control(disposal, (delay + number) // repeats, picture.transparent)
        yield b"".join([control, place, table, bytes([picture.depth])])
        yield _sub_blocks(picture.codes)


def _control(disposal: int, delay: int, transparent: int) -> bytes:
    return struct.pack("<3sBHBB", b"!\xf9\x04", disposal << 2 | 1, delay, transparent, 0)


def _place(top: int, left: int, shape: tuple[int, ...], flags: int) -> bytes:
    return struct.pack("<cHHHHB", b",", left, top, shape[1], shape[0], flags)


def _table_bits(entries: int) -> int:
    return max(1, (entries - 1).bit_length())


def _table(palette: np.ndarray, entries: int) -> bytes:
    return palette.tobytes().ljust(table_size(entries), b"\0")


def _lossless_codes(indices: np.ndarray, bits: int) -> bytes:
    """By Pillow's encoder. Its own writer always takes 8 bits, which makes larger files."""

    return b"".join([bytes([bits]), Image.fromarray(indices).tobytes("gif", "L", bits), b"\0"])


def _sub_blocks(codes: np.ndarray) -> bytes:
    whole, rest = divmod(len(codes), _BLOCK)
    blocks = np.full((whole, 1 + _BLOCK), _BLOCK, np.uint8)
    blocks[:, 1:] = codes[: whole * _BLOCK].reshape(whole, _BLOCK)
    last = bytes([rest]) + codes[whole * _BLOCK :].tobytes() if rest else b""
    return b"".join([blocks.data, last, b"\0"])

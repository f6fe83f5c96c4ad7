"""The pixel data of an indexed PNG: packed, filtered and deflated."""

import struct
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import deflate
import numpy as np
from zlib_ng import zlib_ng

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]  # `map`, or a pool's

DEFAULT_LEVEL = 6
# Its level bits are only a remark, and common encoders write others. So it marks a file as ours.
ZLIB_HEADER = b"\x78\x5e"
_NONE, _SUB, _UP, _AVERAGE = range(4)
_THOROUGH_LEVEL, _BEST_LEVEL = 9, 12
_SMALL_PIXELS = 128 * 128
_CLOSE = 1.03  # A trial this near to the best may overtake it at the best level.
_GRAPHIC_RATIO, _FLAT_RATIO = 4, 10  # How many times smaller deflate makes such images.
_SAMPLE_BYTES = 1 << 16
# libdeflate makes the smallest files, but only in one piece. From this size, zlib-ng's pieces can
# save more time on a pool than their one or two percent of size is worth.
_SPLIT_FROM_BYTES = 16_000_000
_PIECE_BYTES = 1 << 20


def bit_depth(palette: np.ndarray) -> int:
    """The fewest bits per pixel that a PNG with this palette can have."""
    return next(bits for bits in (1, 2, 4, 8) if len(palette) <= 1 << bits)


def deflated_scanlines(
    indices: np.ndarray,
    palette: np.ndarray,
    depth: int,
    level: int,
    mapper: Mapper,
    asset: bool = False,
) -> bytes | bytearray:
    """The body of the IDAT chunk. `level` is libdeflate's, from 1 to 12.

    A graphic that is an `asset`, such as a large icon, is worth the slowest level.
    """
    lines = _packed(indices, depth)
    if depth == 8 and _is_ramp(palette):
        _apply_filter(lines, _best_filter(lines))
    if lines.size >= _SPLIT_FROM_BYTES and level <= _THOROUGH_LEVEL:
        return _deflate_in_pieces(lines.reshape(-1), level, mapper)
    data = deflate.zlib_compress(lines, level)
    if asset and DEFAULT_LEVEL <= level < _BEST_LEVEL and len(data) * _GRAPHIC_RATIO < lines.size:
        return min(data, deflate.zlib_compress(lines, _BEST_LEVEL), key=len)
    if DEFAULT_LEVEL <= level < _THOROUGH_LEVEL and len(data) * _FLAT_RATIO < lines.size:
        # A deeper search gains nothing on a photo, but up to a tenth on flat graphics.
        return min(data, deflate.zlib_compress(lines, _THOROUGH_LEVEL), key=len)
    return data


def is_small(indices: np.ndarray, level: int) -> bool:
    """Is the image so small that `smallest_scanlines` takes about a millisecond?"""
    return indices.size <= _SMALL_PIXELS and level >= DEFAULT_LEVEL


def smallest_scanlines(choices: list[np.ndarray], depth: int) -> tuple[int, bytes | bytearray]:
    """Which of several images deflates best under any filter, and the body of its IDAT chunk."""
    trials = []
    for number, indices in enumerate(choices):
        plain = _packed(indices, depth)
        for kind in _NONE, _SUB, _UP:
            lines = plain.copy()
            _apply_filter(lines, kind)
            trials.append((len(deflate.zlib_compress(lines, DEFAULT_LEVEL)), number, lines))
    trials.sort(key=lambda trial: trial[0])
    finalists = (
        (number, deflate.zlib_compress(lines, _BEST_LEVEL))
        for size, number, lines in trials[:2]
        if size <= _CLOSE * trials[0][0]
    )
    return min(finalists, key=lambda finalist: len(finalist[1]))


def _packed(indices: np.ndarray, depth: int) -> np.ndarray:
    """Rows of packed indices, each after a zero that says it is not filtered."""
    height, width = indices.shape
    in_byte = 8 // depth
    lines = np.zeros((height, 1 + -(-width // in_byte)), np.uint8)
    lines[:, 1:] = indices[:, ::in_byte]
    for place in range(1, in_byte):
        lines *= 1 << depth
        column = indices[:, place::in_byte]
        lines[:, 1 : 1 + column.shape[1]] |= column
    return lines


def _is_ramp(palette: np.ndarray) -> bool:
    """Whether near indices are near colours, as in a grey image. Only then does a filter pay."""
    steps = np.abs(np.diff(palette.astype(int), axis=0)).sum()
    return bool(steps <= 2 * np.ptp(palette, axis=0).sum())


def _best_filter(lines: np.ndarray) -> int:
    """The filter under which a sample of bands deflates best."""
    band = 4
    bands = max(1, _SAMPLE_BYTES // (band * lines.shape[1]))
    sample = lines[np.arange(len(lines)) // band % max(1, len(lines) // (band * bands)) == 0]

    def size(kind: int) -> int:
        trial = sample[:, :_SAMPLE_BYTES].copy()
        _apply_filter(trial, kind)
        return len(deflate.zlib_compress(trial, 2))

    return min((_NONE, _SUB, _UP, _AVERAGE), key=size)


def _apply_filter(lines: np.ndarray, kind: int) -> None:
    if kind == _NONE:
        return
    step = max(1, _PIECE_BYTES // lines.shape[1])
    for top in reversed(range(0, len(lines), step)):  # So that the rows above are still plain.
        rows = lines[top : top + step]
        left = rows[:, :-1]
        up = np.vstack([lines[top - 1] if top else 0 * lines[0], rows[:-1]])[:, 1:]
        rows[:, 1:] -= left if kind == _SUB else up if kind == _UP else _mean(left, up)
    lines[:, 0] = kind


def _mean(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a & b) + ((a ^ b) >> 1)  # Rounded down, and without overflow.


def _deflate_in_pieces(data: np.ndarray, level: int, mapper: Mapper) -> bytes:
    pieces = (data[at : at + _PIECE_BYTES] for at in range(0, len(data), _PIECE_BYTES))
    blocks = mapper(partial(_deflate_piece, level=level), pieces)
    empty_last_block, checksum = b"\x03\x00", struct.pack(">I", deflate.adler32(data))
    return b"".join([ZLIB_HEADER, *blocks, empty_last_block, checksum])


def _deflate_piece(piece: np.ndarray, level: int) -> bytes:
    packer = zlib_ng.compressobj(level, wbits=-zlib_ng.MAX_WBITS, memLevel=9)
    return packer.compress(piece.data) + packer.flush(zlib_ng.Z_SYNC_FLUSH)

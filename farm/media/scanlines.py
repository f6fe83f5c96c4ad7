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
_NONE, _SUB, _UP, _AVERAGE, _PAETH = range(5)
# From level 10 libdeflate searches for the best parse: 4% smaller, and several times slower.
_THOROUGH_LEVEL, PARSING_LEVEL, _BEST_LEVEL = 9, 10, 12
_TINY_BYTES = 1 << 14  # The best level takes a millisecond or two for these.
_CLOSE = 1.03  # A trial this near to the best may overtake it at a higher level.
_FLAT_RATIO = 10  # Deflate makes a flat graphic at least so many times smaller.
_FLAT_REPEATS = 0.85  # With more of its bytes in runs, as in a screenshot, it needs no trial.
_SAMPLE_BYTES, _SAMPLED_ROWS = 1 << 16, 13
# libdeflate makes the smallest files, but only in one piece. From this size, zlib-ng's pieces can
# save more time on a pool than their one or two percent of size is worth.
_SPLIT_FROM_BYTES = 16_000_000
_PIECE_BYTES = 1 << 20


def bit_depth(palette: np.ndarray) -> int:
    """The fewest bits per pixel that a PNG with this palette can have."""
    return next(bits for bits in (1, 2, 4, 8) if len(palette) <= 1 << bits)


def deflated_scanlines(
    indices: np.ndarray, palette: np.ndarray, depth: int, level: int, mapper: Mapper
) -> bytes | bytearray:
    """The body of the IDAT chunk. `level` is libdeflate's, from 1 to 12."""
    lines = _packed(indices, depth)
    if depth == 8 and _is_ramp(palette):
        _apply_filter(lines, _best_filter(lines))
    if lines.size >= _SPLIT_FROM_BYTES and level <= _THOROUGH_LEVEL:
        return _deflate_in_pieces(lines.reshape(-1), level, mapper)
    return _deflate(lines, level)


def smallest_scanlines(
    choices: list[np.ndarray], depth: int, level: int
) -> tuple[int, bytes | bytearray]:
    """Which of several images deflates best under any filters, and the body of its IDAT chunk."""
    trials = []
    for number, indices in enumerate(choices):
        plain = _packed(indices, depth)
        filtered = np.stack([_filtered(plain, kind) for kind in (_NONE, _SUB, _UP, _PAETH)])
        for lines in *filtered, _most_repetitive_rows(filtered):
            trials.append((len(deflate.zlib_compress(lines, DEFAULT_LEVEL)), number, lines))
    trials.sort(key=lambda trial: trial[0])
    level = _BEST_LEVEL if plain.size <= _TINY_BYTES else max(level, PARSING_LEVEL)
    finalists = (
        (number, _deflate(lines, level))
        for size, number, lines in trials[:2]
        if size <= _CLOSE * trials[0][0]
    )
    return min(finalists, key=lambda finalist: len(finalist[1]))


def _deflate(lines: np.ndarray, level: int) -> bytes | bytearray:
    # A search for long matches gains nothing on a photo, but up to a tenth on flat graphics.
    sample = lines[::_SAMPLED_ROWS]
    repeats = np.count_nonzero(sample[:, 1:] == sample[:, :-1]) / sample.size
    if repeats > _FLAT_REPEATS and DEFAULT_LEVEL <= level < _THOROUGH_LEVEL:
        return deflate.zlib_compress(lines, _THOROUGH_LEVEL)
    data = deflate.zlib_compress(lines, level)
    flat = len(data) * _FLAT_RATIO < lines.size
    if flat and DEFAULT_LEVEL <= level <= PARSING_LEVEL:
        return min(data, deflate.zlib_compress(lines, _THOROUGH_LEVEL), key=len)
    return data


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
    """Whether near indices are near colours, as in a grey image. Then a filter pays on a photo."""
    steps = np.abs(np.diff(palette.astype(int), axis=0)).sum()
    return bool(steps <= 2 * np.ptp(palette, axis=0).sum())


def _best_filter(lines: np.ndarray) -> int:
    """The filter under which a sample of bands deflates best."""
    band = 4
    bands = max(1, _SAMPLE_BYTES // (band * lines.shape[1]))
    sample = lines[np.arange(len(lines)) // band % max(1, len(lines) // (band * bands)) == 0]

    def size(kind: int) -> int:
        return len(deflate.zlib_compress(_filtered(sample[:, :_SAMPLE_BYTES], kind), 2))

    return min((_NONE, _SUB, _UP, _AVERAGE), key=size)


def _most_repetitive_rows(filtered: np.ndarray) -> np.ndarray:
    """Each row under the filter that leaves it the fewest different pairs of bytes."""
    pairs = np.sort(filtered[..., 1:].astype(np.uint16) << 8 | filtered[..., :-1])
    best = (pairs[..., 1:] != pairs[..., :-1]).sum(axis=2).argmin(axis=0)
    return filtered[best, np.arange(len(best))]


def _filtered(lines: np.ndarray, kind: int) -> np.ndarray:
    lines = lines.copy()
    _apply_filter(lines, kind)
    return lines


def _apply_filter(lines: np.ndarray, kind: int) -> None:
    if kind == _NONE:
        return
    step = max(1, _PIECE_BYTES // lines.shape[1])
    for top in reversed(range(0, len(lines), step)):  # So that the rows above are still plain.
        rows = lines[top : top + step]
        above = np.vstack([lines[top - 1] if top else 0 * lines[0], rows[:-1]])
        rows[:, 1:] -= _prediction(kind, rows[:, :-1], above[:, 1:], above[:, :-1])
    lines[:, 0] = kind


def _prediction(kind: int, left: np.ndarray, up: np.ndarray, corner: np.ndarray) -> np.ndarray:
    if kind == _AVERAGE:
        return (left & up) + ((left ^ up) >> 1)  # Rounded down, and without overflow.
    if kind == _PAETH:  # The neighbour that is nearest to left + up - corner.
        across, down = up.astype(np.int16) - corner, left.astype(np.int16) - corner
        to_left, to_up, to_corner = abs(across), abs(down), abs(across + down)
        other = np.where(to_up <= to_corner, up, corner)
        return np.where(to_left <= np.minimum(to_up, to_corner), left, other)
    return left if kind == _SUB else up


def _deflate_in_pieces(data: np.ndarray, level: int, mapper: Mapper) -> bytes:
    pieces = (data[at : at + _PIECE_BYTES] for at in range(0, len(data), _PIECE_BYTES))
    blocks = mapper(partial(_deflate_piece, level=level), pieces)
    empty_last_block, checksum = b"\x03\x00", struct.pack(">I", deflate.adler32(data))
    return b"".join([ZLIB_HEADER, *blocks, empty_last_block, checksum])


def _deflate_piece(piece: np.ndarray, level: int) -> bytes:
    packer = zlib_ng.compressobj(level, wbits=-zlib_ng.MAX_WBITS, memLevel=9)
    return packer.compress(piece.data) + packer.flush(zlib_ng.Z_SYNC_FLUSH)

"""A PNG reader that is exact at 16 bits, keeps HDR chunks and is strict about checksums.

docs/benchmarks/reading.md compares it with Pillow.
"""

import io
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO, NamedTuple

import numpy as np
from zlib_ng import zlib_ng

from farm.errors import InputError
from farm.kernels.unfilter import unfilter
from farm.media.chunks import PNG_SIGNATURE
from farm.media.profile import INCHES_PER_METRE, PNG_FIXED_POINT, Metadata
from farm.media.stored import Stored, animation_error, check_size, strips, to_8_bits
lazy from farm.media.pillow import exif_orientation

_GREY, _RGB, _INDEXED, _GREY_ALPHA, _RGBA = 0, 2, 3, 4, 6
_CHANNELS = {_GREY: 1, _RGB: 3, _INDEXED: 1, _GREY_ALPHA: 2, _RGBA: 4}
_DEPTHS = {_GREY: (1, 2, 4, 8, 16), _INDEXED: (1, 2, 4, 8)}
# The first row, the first column and the two steps of each pass.
_ADAM7 = (
    (0, 0, 8, 8),
    (0, 4, 8, 8),
    (4, 0, 8, 4),
    (0, 2, 4, 4),
    (2, 0, 4, 2),
    (0, 1, 2, 2),
    (1, 0, 2, 1),
)
_WANTED = b"IHDR PLTE tRNS iCCP gAMA cHRM sRGB cICP mDCV cLLI pHYs eXIf acTL fcTL".split()
_PIECE_BYTES = 1 << 18
_INFLATE_ERROR: type[Exception] = zlib_ng.error  # type: ignore[assignment]
_MAX_PROFILE_BYTES = 1 << 26


class Span(NamedTuple):
    """The place of a chunk's compressed pixels, and the checksum of what comes before them."""

    start: int
    length: int
    checksum: int


def read_png(stream: BinaryIO, limit: int) -> Stored:
    """Decode a still PNG of at most `limit` pixels."""
    png = PngFile(stream, limit)
    if png.frame_count > 1:
        raise animation_error()
    return Stored(png.pixels(stream, png.image, png.size), png.metadata, png.orientation)


class PngFile:
    """What the chunks of a PNG say, and where its pixels are."""

    def __init__(self, stream: BinaryIO, limit: int) -> None:
        self.image: list[Span] = []
        self.frames: list[tuple[bytes, list[Span]]] = []  # An animation's, each with its fcTL.
        chunks = self._scan(stream)
        if len(header := chunks.get(b"IHDR", b"")) != 13:
            raise _damaged("its header is missing or fails its checksum")
        width, height, depth, kind, method, interlaced = struct.unpack(">IIBBHB", header)
        valid = kind in _CHANNELS and depth in _DEPTHS.get(kind, (8, 16))
        if not valid or method or interlaced > 1:
            raise _damaged(f"its header is not valid (colour type {kind}, {depth} bits)")
        check_size(width, height, limit)
        self.size, self._passes = (width, height), _ADAM7 if interlaced else ((0, 0, 1, 1),)
        self._layout = _Layout(kind, depth, chunks)
        self.metadata = _metadata(chunks, grey=kind in (_GREY, _GREY_ALPHA))
        self.orientation = _orientation(chunks)
        animation = chunks.get(b"acTL", b"")
        self.frame_count, self.plays = int.from_bytes(animation[:4]), int.from_bytes(animation[4:8])

    def pixels(self, stream: BinaryIO, spans: list[Span], size: tuple[int, int]) -> np.ndarray:
        """Decode the image, or a frame."""
        pixels = np.empty((size[1], size[0], 4 if self._layout.has_alpha else 3), np.uint8)
        data = _Inflater(_pieces(stream, spans))
        for top, left, down, across in self._passes:
            if (part := pixels[top::down, left::across]).size:
                _read_pass(data, self._layout, part)
        data.finish()
        return pixels

    def _scan(self, stream: BinaryIO) -> dict[bytes, bytes]:
        """Note where the pixels are, and return the other sound chunks that we use."""
        chunks: dict[bytes, bytes] = {}
        start, end = len(PNG_SIGNATURE), stream.seek(0, io.SEEK_END)
        while start + 12 <= end:
            stream.seek(start)
            length, kind = struct.unpack(">I4s", stream.read(8))
            if kind == b"IEND" or start + 12 + length > end:
                break
            if kind in (b"IDAT", b"fdAT"):
                number = stream.read(4 if kind == b"fdAT" else 0)
                span = Span(stream.tell(), length - len(number), zlib_ng.crc32(kind + number))
                if kind == b"IDAT":
                    self.image.append(span)
                if self.frames:
                    self.frames[-1][1].append(span)
            elif kind in _WANTED:
                body = stream.read(length)
                if zlib_ng.crc32(kind + body) != int.from_bytes(stream.read(4)):
                    if kind in (b"PLTE", b"tRNS", b"acTL", b"fcTL"):
                        raise _damaged(f"its {kind.decode()} chunk fails its checksum")
                elif kind == b"fcTL":
                    self.frames.append((body, []))
                else:
                    chunks.setdefault(kind, body)
            elif kind[:1].isupper():
                raise InputError(f"the PNG needs the unknown chunk {repr(kind)[1:]}")
            start += 12 + length
        return chunks


def _damaged(reason: str) -> InputError:
    return InputError(f"the PNG is damaged: {reason}")


def _pieces(stream: BinaryIO, spans: list[Span]) -> Iterator[bytearray]:
    """The compressed data, in pieces of about one size however it was cut into chunks."""
    piece = bytearray()
    for start, length, checksum in spans:
        stream.seek(start)
        for done in range(0, length, _PIECE_BYTES):
            part = stream.read(min(_PIECE_BYTES, length - done))
            checksum = zlib_ng.crc32(part, checksum)
            piece += part
            if len(piece) >= _PIECE_BYTES:
                yield piece
                piece = bytearray()
        if checksum != int.from_bytes(stream.read(4)):
            raise _damaged("its pixel data fails its checksum")
    yield piece


class _Inflater:
    """Gives the scanlines a strip at a time, so that they are never all in memory."""

    def __init__(self, pieces: Iterator[bytearray]) -> None:
        self._pieces = pieces
        self._state = zlib_ng.decompressobj()

    def read(self, size: int) -> bytes:
        parts = [self._inflate(self._state.unconsumed_tail, size)]
        while size := size - len(parts[-1]):
            piece = next(self._pieces, None)
            if piece is None:
                raise _damaged("its pixel data is missing or cut short")
            parts.append(self._inflate(piece, size))
        return b"".join(filter(None, parts))

    def finish(self) -> None:
        """Verify the checksums that follow the last pixel."""
        for _ in self._pieces:
            pass

    def _inflate(self, piece: bytes | bytearray, size: int) -> bytes:
        try:
            return self._state.decompress(piece, size)
        except _INFLATE_ERROR as error:
            raise _damaged("its pixel data does not decompress") from error


class _Layout:
    """How the bytes of a row stand for pixels."""

    def __init__(self, kind: int, depth: int, chunks: dict[bytes, bytes]) -> None:
        self.depth, self.channels = depth, _CHANNELS[kind]
        self.bits = depth * self.channels
        transparency = chunks.get(b"tRNS", b"")
        self.table = self.key = None
        if kind == _INDEXED:
            self.table = _palette_table(chunks.get(b"PLTE", b""), transparency)
        elif kind in (_GREY, _RGB) and len(transparency) == 2 * self.channels:
            self.key = np.frombuffer(transparency, ">u2") & (2**depth - 1)
        self.has_alpha = (
            kind in (_GREY_ALPHA, _RGBA)
            or self.key is not None
            or (kind == _INDEXED and bool(transparency))
        )
        self.is_plain = depth == 8 and kind in (_RGB, _RGBA) and self.key is None

    def expand(self, rows: np.ndarray, pixels: np.ndarray) -> None:
        """Fill `pixels` from unfiltered rows."""
        samples = self._samples(rows, pixels.shape[1])
        if self.table is not None:
            pixels[:] = self.table.take(samples[..., 0], axis=0)
            return
        if self.key is not None:
            pixels[..., 3] = (samples != self.key).any(axis=2) * np.uint8(255)
        levels = to_8_bits(samples) if self.depth == 16 else samples * (255 // (2**self.depth - 1))
        for channel in range(3):
            pixels[..., channel] = levels[..., channel if self.channels > 2 else 0]
        if self.channels in (2, 4):
            pixels[..., 3] = levels[..., -1]

    def _samples(self, rows: np.ndarray, width: int) -> np.ndarray:
        if self.depth >= 8:
            return rows.view(f">u{self.depth // 8}").reshape(len(rows), width, self.channels)
        shifts = np.arange(8 - self.depth, -1, -self.depth, dtype=np.uint8)
        by_byte = (np.arange(256, dtype=np.uint8)[:, None] >> shifts) & (2**self.depth - 1)
        return by_byte.take(rows, axis=0).reshape(len(rows), -1, 1)[:, :width]


def _palette_table(colors: bytes, alphas: bytes) -> np.ndarray:
    if not colors or len(colors) % 3 or len(colors) > 768:
        raise _damaged("its palette is missing or not valid")
    # Viewers show an index beyond the palette as opaque black.
    table = np.frombuffer(colors.ljust(768, b"\0"), np.uint8).reshape(256, 3)
    if not alphas:
        return table
    return np.column_stack([table, np.frombuffer(alphas.ljust(256, b"\xff"), np.uint8, 256)])


def _read_pass(data: _Inflater, layout: _Layout, pixels: np.ndarray) -> None:
    height, width = pixels.shape[:2]
    row_bytes = -(-width * layout.bits // 8)
    in_place = layout.is_plain and pixels.flags.c_contiguous
    above = np.zeros(row_bytes, np.uint8)
    for strip in strips(height, width):
        count = strip.stop - strip.start
        lines = np.frombuffer(data.read(count * (1 + row_bytes)), np.uint8).reshape(count, -1)
        shape = (count, row_bytes)
        rows = pixels[strip].reshape(shape) if in_place else np.empty(shape, np.uint8)
        if not unfilter(lines, above, max(1, layout.bits // 8), rows):
            raise _damaged("a row has an unknown filter")
        if not in_place:
            layout.expand(rows, pixels[strip])
        above = rows[-1]


def _metadata(chunks: dict[bytes, bytes], grey: bool) -> Metadata:
    """Like a viewer, this passes over a chunk that makes no sense."""

    def fields(kind: bytes, form: str) -> tuple[int, ...]:
        body = chunks.get(kind, b"")
        return struct.unpack(form, body) if len(body) == struct.calcsize(form) else ()

    icc = None
    with suppress(_INFLATE_ERROR):
        packed = chunks.get(b"iCCP", b"").partition(b"\0\0")[2]
        icc = zlib_ng.decompressobj().decompress(packed, _MAX_PROFILE_BYTES)
    gamma, intent, size = fields(b"gAMA", ">I"), fields(b"sRGB", "B"), fields(b"pHYs", ">IIB")
    return Metadata(
        icc=icc,
        gamma=gamma[0] / PNG_FIXED_POINT if gamma else None,
        chromaticity=tuple(value / PNG_FIXED_POINT for value in fields(b"cHRM", ">8I")),
        srgb_intent=intent[0] if intent else None,
        cicp=bytes(fields(b"cICP", "4B")),
        mdcv=bytes(fields(b"mDCV", "24B")),
        clli=bytes(fields(b"cLLI", "8B")),
        dpi=(size[0] / INCHES_PER_METRE, size[1] / INCHES_PER_METRE) if size[2:] == (1,) else None,
    ).checked(b"GRAY" if grey else b"RGB")


def _orientation(chunks: dict[bytes, bytes]) -> int | None:
    if b"eXIf" not in chunks:
        return None

    return exif_orientation(chunks[b"eXIf"])

"""The frames of a GIF, as layers. FFmpeg decodes their pixels.

We walk the blocks ourselves, since FFmpeg passes over damage in silence and gives no loop count.
"""

import struct
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np
lazy import av

from farm.errors import InputError
from farm.media.layers import Disposal, Layer
from farm.media.profile import Metadata
from farm.media.stored import check_size

_EXTENSION, _IMAGE, _TRAILER = b"!,;"
_CONTROL, _APPLICATION = 0xF9, 0xFF
_LOOPS = (b"\x0bNETSCAPE2.0\x03\x01", b"\x0bANIMEXTS1.0\x03\x01")
# Browsers take 4 for 3, as some old writers did.
_DISPOSALS = {2: Disposal.CLEAR, 3: Disposal.RESTORE, 4: Disposal.RESTORE}


class _Block(NamedTuple):
    control: bytes  # Flags, delay and transparent index, from the extension before the image.
    box: tuple[int, int, int, int]  # Left, top, width and height.
    start: int  # The place of the rest of the image in the file.
    end: int


class GifLayers:
    metadata, orientation = Metadata(), None

    def __init__(self, path: Path, limit: int) -> None:
        self._path, self.plays = path, 1
        self._flags_at: list[int] = []  # of each control extension
        content = path.read_bytes()
        try:
            self._screen = content[10 : 13 + _table_bytes(content[10])]
            self._blocks = list(self._scan(content, 10 + len(self._screen)))
            left, top, across, down = self._blocks[0].box
        except (IndexError, struct.error) as error:
            raise InputError("it is truncated or damaged") from error
        # Browsers enlarge the screen to hold the first frame.
        width, height = struct.unpack_from("<HH", content, 6)
        self.size = max(width, left + across), max(height, top + down)
        for size in (self.size, *(block.box[2:] for block in self._blocks if all(block.box[2:]))):
            check_size(*size, limit)
        # The bytes of each frame, with its control extension and the box of its image.
        self.sizes = [block.end - block.start + 17 for block in self._blocks]
        delays = (int.from_bytes(block.control[1:3], "little") for block in self._blocks)
        self.delays = [Fraction(delay, 100) for delay in delays]

    def copy(self) -> bytearray:
        """The file, with each disposal spelled out. Decoders disagree on those that are not."""
        content = bytearray(self._path.read_bytes())
        for at in self._flags_at:
            code = content[at] >> 2 & 7
            content[at] = content[at] & 0xE3 | (min(code, 3) if code in _DISPOSALS else 1) << 2
        return content

    def __iter__(self) -> Iterator[Layer]:
        decoder = av.CodecContext.create("gif", "r")
        with self._path.open("rb") as stream:
            for control, (left, top, width, height), start, end in self._blocks:
                pixels: np.ndarray = np.empty((0, 0, 4), np.uint8)
                if width and height:
                    # Each frame goes to the decoder as a GIF of its own.
                    size = struct.pack("<HH", width, height)
                    head = b"GIF89a%b%b!\xf9\4%b\0,\0\0\0\0%b" % (size, self._screen, control, size)
                    stream.seek(start)
                    try:
                        (frame,) = decoder.decode(av.Packet(head + stream.read(end - start)))
                    except av.FFmpegError as error:
                        raise InputError(f"it is damaged at byte {start:,}") from error
                    pixels = frame.to_ndarray(format="rgba", threads=1)
                disposal = _DISPOSALS.get(control[0] >> 2 & 7, Disposal.KEEP)
                yield Layer(pixels, left, top, disposal, blends=bool(control[0] & 1))

    def _scan(self, content: bytes, at: int) -> Iterator[_Block]:
        control = bytes(4)
        while (kind := content[at]) != _TRAILER:
            if kind == _IMAGE:
                end = _chain_end(content, at + 11 + _table_bytes(content[at + 9]))
                yield _Block(control, struct.unpack_from("<4H", content, at + 1), at + 9, end)
                control = bytes(4)
            elif kind == _EXTENSION:
                end = _chain_end(content, at + 2)
                if content[at + 1] == _CONTROL and content[at + 2] >= 4:
                    control = content[at + 3 : at + 7]
                    self._flags_at.append(at + 3)
                elif content[at + 1] == _APPLICATION and content.startswith(_LOOPS, at + 2):
                    repeats = int.from_bytes(content[at + 16 : at + 18], "little")
                    self.plays = repeats and repeats + 1  # It counts those after the first play.
            elif kind == 0 and content[at + 1]:  # Some writers end a block twice.
                end = at + 1
            else:
                raise InputError(f"it is truncated or damaged at byte {at:,}")
            at = end


def _chain_end(content: bytes, at: int) -> int:
    """The end of a chain of sub-blocks, each of which begins with its length."""
    while length := content[at]:
        at += length + 1
    return at + 1


def _table_bytes(flags: int) -> int:
    return 6 << (flags & 7) if flags & 0x80 else 0

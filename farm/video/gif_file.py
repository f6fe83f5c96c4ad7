"""Patches as one GIF file, without the bytes that an optimiser would take out.

A patch that changes nothing lengthens the one before it, and small patches share the file's colour
table. That table gains colours as they come, so the first pictures wait for the header.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from farm.media import gif
from farm.video.patches import Patch, shortest
from farm.video.planes import unpack

_ENTRIES = 256
_WAITING_BYTES = 4 << 20
_NEGLIGIBLE = 0.005  # The share of a picture's bytes that is not worth encoding it again.


class GifFile:
    def __init__(
        self, write: Callable[[bytes], object], width: int, height: int, plays: int
    ) -> None:
        gif.check_size(width, height)
        self._write, self._size, self._plays = write, (width, height), plays
        self._table: dict[int, int] = {}  # The index of each packed colour.
        self._entries = 0  # The room in the table, which transparent indices need too.
        self._waiting: bytearray | None = bytearray()
        self._last: gif.GifPicture | None = None
        self._delay = 0

    def add(self, patches: list[Patch], delay: int) -> int:
        """Show a frame for `delay` hundredths of a second. Returns the bytes that this adds."""
        parts = len(patches)
        return sum(self._add(patch, (delay + at) // parts) for at, patch in enumerate(patches))

    def _add(self, patch: Patch, delay: int) -> int:
        if self._last and not (len(patch.colors) or patch.cleared or self._last.cleared):
            self._delay += delay
            return 0
        table = gif.table_size(self._entries) if self._last else 0
        picture = self._smallest_picture(patch)
        self._write_last()
        self._last, self._delay = picture, delay
        return picture.size + gif.table_size(self._entries) - table

    def finish(self) -> None:
        self._write_last()
        self._write_header()
        self._write(gif.TRAILER)

    def _smallest_picture(self, patch: Patch) -> gif.GifPicture:
        own, colors = patch.picture, patch.colors.tolist()
        if self._last is None:
            self._table = {color: index for index, color in enumerate(colors)}
            self._entries = len(colors) + 1
            return replace(own, palette=None)
        new = [color for color in dict.fromkeys(colors) if color not in self._table]
        first_free = max(self._table.values(), default=-1) + 1
        room = _ENTRIES if self._waiting is not None else gif.table_size(self._entries) // 3
        saving = gif.table_size(len(colors) + 1) - 3 * len(new)
        if first_free + len(new) > room or saving < _NEGLIGIBLE * own.size:
            return own
        table = self._table | {color: index for index, color in enumerate(new, first_free)}
        numbers = [table[color] for color in colors]
        transparent = min(set(range(len(numbers) + 1)).difference(numbers))
        entries = max([*numbers, transparent]) + 1
        indices = np.array([*numbers, transparent], np.uint8).take(patch.indices)
        depth = gif.index_bits(entries)
        codes = shortest(indices, indices, depth)[1]
        shared = replace(own, palette=None, transparent=transparent, depth=depth, codes=codes)
        if entries > room or shared.size + 3 * len(new) >= own.size:
            return own
        self._table, self._entries = table, max(self._entries, entries)
        return shared

    def _write_last(self) -> None:
        write = self._write if self._waiting is None else self._waiting.extend
        for block in gif.frame_blocks(self._last, self._delay) if self._last else ():
            write(block)
        if self._waiting and len(self._waiting) > _WAITING_BYTES:
            self._write_header()

    def _write_header(self) -> None:
        if self._waiting is not None:
            colors = np.zeros(self._entries, np.int32)
            colors[list(self._table.values())] = list(self._table)
            self._write(gif.header(*self._size, unpack(colors), self._entries, self._plays))
            self._write(bytes(self._waiting))
            self._waiting = None

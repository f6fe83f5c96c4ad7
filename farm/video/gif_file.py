"""Patches as one GIF file, without the bytes that an optimiser would take out.

A patch that changes nothing lengthens the one before it, and patches share the file's colour table
where that is shorter. The first patches wait for the header, so that the table can suit them.
"""

from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from farm.media import gif
from farm.video.patches import MAX_COLORS, Patch, shortest
from farm.video.planes import unpack

_WAITING_PIXELS, _WAITING_BYTES, _WAITING_PATCHES = 24_000_000, 2_000_000, 2000


@dataclass
class _Timed:
    patch: Patch
    delay: int
    count_bytes: Callable[[int], object]


class GifFile:
    def __init__(
        self, write: Callable[[bytes], object], width: int, height: int, plays: int
    ) -> None:
        gif.check_size(width, height)
        self._write, self._size, self._plays = write, (width, height), plays
        self._table: dict[int, int] | None = None  # The index of each packed colour.
        self._waiting: deque[_Timed] = deque()
        self._pixels = self._bytes = 0

    def add(
        self, patches: list[Patch], delay: int, count_bytes: Callable[[int], object] = int
    ) -> None:
        """Show a frame for `delay` hundredths of a second.

        `count_bytes` is given the size of each of its pictures when that is written.
        """
        for number, patch in enumerate(patches):
            share, last = (delay + number) // len(patches), self._waiting and self._waiting[-1]
            if last and not (len(patch.colors) or patch.cleared or last.patch.cleared):
                last.delay += share
            else:
                self._waiting.append(_Timed(patch, share, count_bytes))
                self._pixels += patch.indices.size
                self._bytes += len(patch.codes)
        full = self._pixels > _WAITING_PIXELS or self._bytes > _WAITING_BYTES
        if full or len(self._waiting) > _WAITING_PATCHES or self._table is not None:
            self._flush(keep=1)  # The last one's delay may still grow.

    def finish(self) -> None:
        self._flush(keep=0)
        self._write(gif.TRAILER)

    def _flush(self, keep: int) -> None:
        if self._table is None:
            colors = _shared_colors([timed.patch for timed in self._waiting])
            self._table = {color: index for index, color in enumerate(colors)}
            palette = unpack(np.array(colors, np.int32))
            self._write(gif.header(*self._size, palette, len(colors) + 1, self._plays))
        while len(self._waiting) > keep:
            timed = self._waiting.popleft()
            picture = _smallest_picture(timed.patch, self._table)
            blocks = b"".join(gif.frame_blocks(picture, timed.delay))
            self._write(blocks)
            timed.count_bytes(len(blocks))


def _shared_colors(patches: Sequence[Patch]) -> list[int]:
    """A table that holds all the colours of many patches.

    The most used colours come first, since a patch with only low indices has shorter codes.
    """
    palettes = [patch.colors.tolist() for patch in patches if len(patch.colors)]
    uses = Counter(chain.from_iterable(palettes))
    palettes.sort(key=lambda palette: -sum(map(uses.__getitem__, palette)) / len(palette))
    table: dict[int, None] = {}
    for palette in palettes:
        if len(table) + len(set(palette).difference(table)) <= MAX_COLORS:
            table |= dict.fromkeys(palette)
    return list(table)


def _smallest_picture(patch: Patch, table: dict[int, int]) -> gif.GifPicture:
    """The patch with a colour table of its own, or in the colours of the file's `table`."""
    own, colors = patch.picture, patch.colors.tolist()
    if not table.keys() >= set(colors):
        return own
    numbers = [table[color] for color in colors]
    if numbers == list(range(len(numbers))):
        return replace(own, palette=None)
    transparent = min(set(range(len(numbers) + 1)).difference(numbers))
    indices = np.array([*numbers, transparent], np.uint8).take(patch.indices)
    depth = gif.index_bits(max([*numbers, transparent]) + 1)
    codes = shortest(indices, indices, depth)[1]
    shared = replace(own, palette=None, transparent=transparent, depth=depth, codes=codes)
    return min(shared, own, key=lambda picture: picture.size)

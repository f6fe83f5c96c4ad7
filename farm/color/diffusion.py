"""The settings of error diffusion, for a palette that was designed for the image or is fixed."""

from typing import NamedTuple

import numpy as np

from farm.color.options import DEFAULT_DITHER, MAX_COLORS
from farm.kernels import dither
from farm.kernels.color import OPAQUE
from farm.kernels.memo import ENTRY_SLOT_BITS

# An entry's spacing is its distance to the next one. The constants are fitted, and a pair of them
# runs from the fewest colours to the most.
# With a designed palette, a pixel aims short of the colour that it is owed, and passes on a limited
# error. Both keep distant entries from showing as specks.
_AIM, _LIMIT_SPACINGS = (0.72, 0.5), 1.5
_SLACK = 1.7  # In squared spacings: the error that repeating an entry may cost in texture.
_SMOOTH = 0.34, 0.2  # With less texture than this, as in a sky, repeats would show as lines.
# An error that never fades piles up, until a distant entry shows it as a speck.
_MOST_STRENGTH = 0.9
# With a fixed palette every error must be made up for, so only a large one leaks, and slowly.
_LEAK_SPACINGS, _FIXED_LIMIT_SPACINGS, _NO_LIMIT = 1.5, 2.0, 2000.0
# Entries are looked up on a grid of this side. A finer one looks no better and misses the cache.
_CELL_SPACINGS, _MAX_CELL = 0.33, 12.0


class Diffusion(NamedTuple):
    """The arguments of `map_dithered` that depend on the palette."""

    settings: np.ndarray
    spaced: np.ndarray
    palette: np.ndarray
    entries: np.ndarray
    scramble: int


def plan_diffusion(
    packed: np.ndarray, points: np.ndarray, strength: float, fixed: bool, in_gamut: bool
) -> Diffusion:
    """`in_gamut` says that the fixed palette can mix every colour that it will be given."""
    apart = np.zeros((len(points), len(points)), np.float32)
    for axis in points.T:
        apart += np.square(axis[:, None] - axis)
    apart[apart == 0] = _NO_LIMIT**2
    spacings = np.sqrt(apart.min(axis=1))
    median = np.sort(spacings)[len(points) // 2]
    settings = np.zeros(dither.SETTINGS, np.float32)
    settings[dither.STRENGTH] = strength
    fullness = len(points) / MAX_COLORS
    settings[dither.CELL] = min(_CELL_SPACINGS * median * fullness**0.25, _MAX_CELL)
    if (points[:, 3] < OPAQUE).sum() > 1:  # The levels of a shadow lie close together.
        settings[dither.CELL] = 0
    if fixed:
        # Errors must be able to cross the widest gap of a palette that is not evenly spread.
        gap = np.diff(np.sort(points, axis=0), axis=0).max(initial=0)
        spacings[:] = _NO_LIMIT if in_gamut else max(gap, _FIXED_LIMIT_SPACINGS * median)
        settings[[dither.AIM, dither.LIMIT]] = 1
        settings[dither.LEAK_FROM] = _LEAK_SPACINGS * max(median, gap / 2)
    else:
        spacings, share = np.sqrt(spacings * median), min(strength / DEFAULT_DITHER, 1)
        settings[dither.AIM] = np.interp(fullness, (0, 1), _AIM)
        settings[dither.SLACK] = _SLACK * share
        settings[dither.SMOOTH] = np.interp(fullness, (0, 1), _SMOOTH)
        settings[dither.LIMIT] = _LIMIT_SPACINGS
        if strength > DEFAULT_DITHER:
            ends = DEFAULT_DITHER, _MOST_STRENGTH
            settings[dither.STRENGTH] = np.interp(strength, (DEFAULT_DITHER, 1), ends)
    spaced = np.empty((len(points), 4), np.float32)
    spaced[:, :3], spaced[:, 3] = points[:, :3], spacings
    return Diffusion(settings, spaced, packed, *_entry_table(packed))


def _entry_table(packed: np.ndarray) -> tuple[np.ndarray, int]:
    """A hash table from colours to entries, and a multiplier under which no two share a slot."""
    colors, firsts = np.unique(packed, return_index=True)
    table, scramble = np.zeros((1 << ENTRY_SLOT_BITS) + 3, np.uint8), 1  # It is read 4 bytes wide.
    while True:
        scramble = scramble * 0x1E3779B1 % 2**32
        slots = colors.view(np.uint32) * np.uint32(scramble) >> 32 - ENTRY_SLOT_BITS
        table[slots] = firsts
        if (table[slots] == firsts).all():
            return table, scramble

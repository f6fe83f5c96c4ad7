"""Counts and sums of colours in a grid that is as fine as a limit on its cells allows.

A colour's key interleaves the bits of its channels. Dropping a key's lowest bits halves the grid
one axis at a time, and sorted keys keep near colours together. A sample is a key above 32 bits of
weight.
"""

import numpy as np

from farm.kernels.color import channel, read_pixels, read_run
from farm.kernels.jit import kernel
from farm.kernels.lanes import (
    LANES,
    Lanes,
    greatest,
    lane_helper,
    lane_numbers,
    least,
    load,
    lowest_bit,
    magnitude,
    mask_bits,
    maximum,
    minimum,
    spread,
    store,
    to_int,
)

FLAT_WEIGHT = 64  # A pixel's weight in RGB, and in a flat area in the perceptual metric.
FEW_COLORS = 1024  # Up to so many, counting never gives up.
# Texture hides error, so a pixel's perceptual weight falls with the contrast to its neighbours:
# half way to the least at this sum of six differences of level.
_BUSY_WEIGHT, _HALF_CONTRAST = 6, 11.0

# Each byte of a key holds two bits of each channel: here they are, 16 bits apart.
_CHANNEL_OF_BIT = (2, 0, 1, 3)  # Blue is coarsened first and alpha last.
_UNWOVEN = np.array(
    [
        sum((byte >> bit & 1) << (16 * _CHANNEL_OF_BIT[bit % 4] + bit // 4) for bit in range(8))
        for byte in range(256)
    ]
)
_WOVEN = np.array([int(f"{level:b}", 16) for level in range(256)], np.uint64)


def color_keys(colors: np.ndarray) -> np.ndarray:
    """The keys of N x 4 uint8 colours, as uint64."""
    blue, red, green, alpha = (_WOVEN.take(colors[:, number]) for number in _CHANNEL_OF_BIT)
    return blue | red << 1 | green << 2 | alpha << 3


@lane_helper
def _every_fourth_bit(packed: Lanes, number: int) -> Lanes:
    bits = (packed >> 8 * number) & 255
    bits = (bits | bits << 12) & 0x000F000F
    bits = (bits | bits << 6) & 0x03030303
    return (bits | bits << 3) & 0x11111111


@lane_helper
def _contrast(a: Lanes, b: Lanes) -> Lanes:
    red, green = magnitude(channel(a, 0) - channel(b, 0)), magnitude(channel(a, 1) - channel(b, 1))
    return red + green + magnitude(channel(a, 2) - channel(b, 2))


@kernel
def sample_pixels(
    pixels: np.ndarray, period: int, slope: int, perceptual: bool, samples: np.ndarray
) -> int:
    """Sample one pixel in `period`, each row `slope` columns on from the last; return the count.

    Neighbouring samples of one colour become one, so the count tells how much was learnt.
    """
    height, width = pixels.shape[:2]
    block = np.empty((2, LANES), np.uint32)
    count = 0
    for row in range(height):
        rows = spread(row)
        for left in range(row * slope % period, width, period * LANES):
            columns = minimum(lane_numbers() * period + left, width - 1)
            packed = read_pixels(pixels, rows, columns)
            taken = min(LANES, (width - left + period - 1) // period)
            flat = least(packed) == greatest(packed)
            keys = spread(0)
            for bit in range(4):
                keys = keys | _every_fourth_bit(packed, _CHANNEL_OF_BIT[bit]) << bit
            weights = spread(FLAT_WEIGHT)
            if perceptual and not flat:
                contrast = spread(0.0)
                for down in range(2):  # On the calmer side: the edge of a flat area is not texture.
                    calmer = spread(np.inf)
                    for side in range(-1, 2, 2):
                        at_row = min(max(row + side * down, 0), height - 1)
                        at_columns = minimum(maximum(columns + side * (1 - down), 0), width - 1)
                        neighbours = read_pixels(pixels, spread(at_row), at_columns)
                        calmer = minimum(calmer, _contrast(packed, neighbours))
                    contrast += calmer
                opacity = channel(packed, 3) / 255  # Texture fades with it.
                contrast *= opacity * opacity
                calm = _HALF_CONTRAST / (contrast + _HALF_CONTRAST)
                weights = to_int(calm * (FLAT_WEIGHT - _BUSY_WEIGHT)) + _BUSY_WEIGHT
            store(block, 0, keys)
            store(block, LANES, weights * period * (taken if flat else 1))
            weight, previous = np.int64(0), np.int64(-1)
            for lane in range(1 if flat else taken):
                key = np.int64(block[0, lane])
                fresh = key != previous
                count, weight = count + fresh, block[1, lane] + weight * (not fresh)
                samples[np.uint64(count - 1)], previous = key << 32 | weight, key
    return count


@kernel
def count_cells(samples: np.ndarray, dropped_bits: int) -> int:
    """How many cells sorted samples occupy when the keys' lowest bits are dropped."""
    size = np.uint64(1) << np.uint64(32 + dropped_bits)
    count = min(len(samples), 1)
    for at in range(len(samples) - 1):
        count += samples[np.uint64(at)] ^ samples[np.uint64(at + 1)] >= size
    return count


@kernel
def sum_cells(samples: np.ndarray, dropped_bits: int, keys: np.ndarray, sums: np.ndarray) -> None:
    """Give each cell of sorted samples a key, and the sums of weighted RGBA and of weight.

    Totals that run on through all cells need no branch where one ends; differences come last.
    """
    size = np.uint64(1) << np.uint64(32 + dropped_bits)
    red = green = blue = alpha = weights = np.int64(0)
    cell, previous = np.uint64(0), samples[0]
    for sample in samples:
        cell += np.uint64(sample ^ previous >= size)
        previous = sample
        key, weight = np.int64(sample >> np.uint64(32)), np.int64(sample) & 0xFFFFFFFF
        color = 0
        for byte in range(4):
            color |= _UNWOVEN[key >> 8 * byte & 255] << 2 * byte
        red += weight * (color & 255)
        green += weight * (color >> 16 & 255)
        blue += weight * (color >> 32 & 255)
        alpha += weight * (color >> 48)
        weights += weight
        keys[cell] = key >> dropped_bits << dropped_bits
        sums[0, cell], sums[1, cell], sums[2, cell] = red, green, blue
        sums[3, cell], sums[4, cell] = alpha, weights
    for row in range(5):
        before = 0
        for at in range(len(keys)):
            before, sums[row, at] = sums[row, at], sums[row, at] - before


@lane_helper
def _tally(table: np.ndarray, color: int, count: int) -> bool:
    """Add to a colour's count in a hash table of (colour, count) rows. Is the colour new?"""
    last = np.uint64(len(table) - 1)
    slot = np.uint64(color * 0x1E3779B97F4A7C15 >> 40) & last
    while table[slot, 0] != color and table[slot, 1]:
        slot = (slot + np.uint64(1)) & last
    known = table[slot, 1]
    table[slot, 0], table[slot, 1] = color, known + count
    return known == 0


@kernel
def count_colors(pixels: np.ndarray, table: np.ndarray) -> bool:
    """Count every colour of a graphic in a zeroed table, a run of equal pixels at a time.

    Gives up when the table is half full, or sooner on many colours in short runs: a photograph.
    """
    count = pixels.shape[0] * pixels.shape[1]
    block = np.zeros(LANES + 1, np.int32)  # The pixel before a block, then the block.
    colors = runs = start = 0
    for at in range(0, count, LANES):
        source = read_run(pixels, at)
        if at and mask_bits(source == block[LANES]) == -1:
            continue
        block[0] = block[LANES]
        store(block, 1, source)
        changes = ~mask_bits(load(block, 0) == source)
        while changes:
            lane = lowest_bit(changes)
            changes &= changes - 1
            if at + lane > start:
                colors += _tally(table, block[np.uint64(lane)], at + lane - start)
            start = at + lane
            runs += 1
        if colors > len(table) // 2 or (colors > FEW_COLORS and 4 * runs > at + count // 64):
            return False
    _tally(table, block[LANES], count - start)
    return True

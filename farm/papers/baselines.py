"""The quantizers that the two papers compare themselves with. Pixels are (N, 3) uint8."""

from itertools import product
from math import prod

import numpy as np

from farm.color.clusters import ERROR, WEIGHT, WeightedColors, finalise, split_boxes
from farm.color.options import MAX_EFFORT
from farm.color.summary import summarise
from farm.papers.lvq import to_palette

LBG_ITERATIONS = 8  # after each split
LBG_NUDGE = np.array([0.5, 0.3, 0.2])  # Unequal, so that it also parts colours of equal sum.


def minvar_palette(pixels: np.ndarray, colors: int) -> np.ndarray:
    """Split the box whose best cut removes the most variance, until there are `colors`."""
    return to_palette(split_boxes(*_weighted_colors(pixels), colors)[0])


def lbg_palette(pixels: np.ndarray, colors: int) -> np.ndarray:
    """Linde, Buzo and Gray: double the codebook, run Lloyd's steps, and repeat.

    Empty cells are dropped and the worst cells are split first, so no colour is wasted.
    """
    points, weights = _weighted_colors(pixels)
    weighted = WeightedColors(points, weights)
    centres = np.average(points, axis=0, weights=weights)[None]
    errors = np.ones(1)
    for _ in range(2 * colors.bit_length()):
        worst = np.argsort(-errors, kind="stable")[: colors - len(centres)]
        if len(worst) == 0:
            break
        centres = np.vstack([centres, centres[worst] + LBG_NUDGE])
        centres[worst] -= LBG_NUDGE
        for _ in range(LBG_ITERATIONS):
            totals = weighted.assign(centres)[2]
            centres = finalise(totals, centres)
        used = totals[:, WEIGHT] > 0
        centres, errors = centres[used], totals[used, ERROR]
    return to_palette(centres)


def histogram_palette(pixels: np.ndarray, colors: int) -> np.ndarray:
    """Every combination of levels that split each channel's histogram equally: 7x6x6 for 256."""
    counts = [1, 1, 1]
    while prod(counts) // min(counts) * (min(counts) + 1) <= colors:
        counts[counts.index(min(counts))] += 1
    levels = []
    for channel, count in enumerate(counts):
        below = np.bincount(pixels[:, channel]).cumsum()
        levels.append(below.searchsorted((np.arange(count) + 0.5) / count * len(pixels)))
    return to_palette(np.array(list(product(*levels))))


def _weighted_colors(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The fast method's finest summary, which takes every pixel of an image of the papers' size."""
    summary = summarise(pixels[None], "rgb", MAX_EFFORT)
    return summary.colors[:, :3], summary.weights

"""The workers' tasks in plain NumPy, with the same bits as the kernels give.

Loading numba costs a rank a quarter of a second, and the paper's share of work for one rank takes
a fifth of that here.
"""

import math

import numpy as np

from farm.kernels.moments import COLUMNS, ROWS

# Beyond these shares for one worker, loading the kernels is quicker.
MOST_STEPS = 16_000
MOST_PIXELS = 32_000
SHORT_BAND_PIXELS = 500  # Setting up the kernel's search takes longer than mapping these here.


def train(
    weights: np.ndarray,
    pixels: np.ndarray,
    passes: int,
    first_rate: float,
    first_radius: int,
    shrink: float,
    rate_by_wins: bool,
) -> None:
    """As `kernels.competitive.train`."""
    steps, wins = passes * len(pixels), np.zeros(weights.shape[1])
    radii = np.zeros(steps, int)
    for radius in range(1, first_radius + 1):
        narrow_at = steps / shrink * (1 - math.log(radius) / math.log(first_radius + 1))
        radii += np.arange(steps) < narrow_at
    colors, fall = pixels.astype(np.float32)[..., None], first_rate / steps
    for step, radius in enumerate(radii.tolist()):
        gaps = colors[step % len(colors)] - weights
        won = _winner(gaps)
        near = slice(max(won - radius, 0), won + radius + 1)
        rate = np.float32(first_rate - fall * (wins[near] if rate_by_wins else step))
        weights[:, near] += rate * gaps[:, near]
        wins[won] += 1


def recall(weights: np.ndarray, pixels: np.ndarray, moments: np.ndarray) -> None:
    """As `kernels.competitive.recall`."""
    colors = pixels.astype(np.float32)
    terms = np.column_stack([np.ones(len(colors)), colors, colors[:, ROWS] * colors[:, COLUMNS]])
    np.add.at(moments, [_winner(color[:, None] - weights) for color in colors], terms)


def map_band(palette: np.ndarray, band: np.ndarray) -> tuple[np.ndarray, int]:
    """Each pixel's nearest entry, the first of equals, and the sum of their squared distances."""
    # Floats hold these whole numbers exactly, and multiply faster than integers.
    colors, entries = band.reshape(-1, 3).astype(np.float32), palette.astype(np.float32)
    distances = colors @ (-2 * entries.T)
    distances += np.square(entries).sum(axis=1)
    nearest = distances.argmin(axis=1)
    error = np.square(colors - entries[nearest]).sum(dtype=np.float64)
    return nearest.astype(np.uint8).reshape(band.shape[:2]), int(error)


def _winner(gaps: np.ndarray) -> int:
    squares = gaps * gaps
    return int(((squares[0] + squares[1] + squares[2]).view(np.int32) >> 8).argmin())

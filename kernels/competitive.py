"""Competitive learning on a 1-D map: the LVQ of the first paper and the SOM of the second.

Weights are float32, with one row per channel, so that a search runs along memory.
"""

import math

import numpy as np

from farm.kernels.jit import helper, kernel


@helper
def winner(weights: np.ndarray, red: float, green: float, blue: float) -> int:
    """The nearest of at most 256 units. Distances within 2**-15 of each other count as a tie.

    LLVM vectorises an integer minimum but not a float argmin, and positive floats order as their
    bits do, so the unit's number takes the place of the distance's lowest eight bits.
    """
    least = np.int32(0x7FFFFFFF)
    for unit in range(weights.shape[1]):
        dr, dg, db = weights[0, unit] - red, weights[1, unit] - green, weights[2, unit] - blue
        bits = np.float32(dr * dr + dg * dg + db * db).view(np.int32)
        least = min(least, np.int32((bits & -256) | unit))
    return int(least & 255)


@helper
def pull(
    weights: np.ndarray, unit: int, rate: np.float32, red: float, green: float, blue: float
) -> None:
    """Move a unit the fraction `rate` of the way to a colour."""
    weights[0, unit] += rate * (red - weights[0, unit])
    weights[1, unit] += rate * (green - weights[1, unit])
    weights[2, unit] += rate * (blue - weights[2, unit])


@helper
def _colour(pixels: np.ndarray, index: int) -> tuple:
    return np.float32(pixels[index, 0]), np.float32(pixels[index, 1]), np.float32(pixels[index, 2])


@kernel
def train(
    weights: np.ndarray,
    pixels: np.ndarray,
    passes: int,
    first_rate: float,
    first_radius: int,
    shrink: float,
    rate_by_wins: bool,
) -> None:
    """Show `pixels` (N, 3) to `weights` (3, K), in place.

    At the fraction f of all steps, units within ceil((first_radius + 1)**(1 - shrink f)) - 1 of the
    winner move too. The rate falls linearly with the steps taken, or with each unit's own wins.
    """
    units, steps = weights.shape[1], passes * len(pixels)
    wins = np.zeros(units, np.int64)
    radius, narrow_at = first_radius + 1, 0.0
    fall = first_rate / steps
    step = 0
    for _ in range(passes):
        for index in range(len(pixels)):
            while radius > 0 and step >= narrow_at:
                radius -= 1
                if radius > 0:
                    narrow_at = steps / shrink * (1 - math.log(radius) / math.log(first_radius + 1))
            red, green, blue = _colour(pixels, index)
            won = winner(weights, red, green, blue)
            for unit in range(max(won - radius, 0), min(won + radius + 1, units)):
                age = wins[unit] if rate_by_wins else step
                pull(weights, unit, np.float32(first_rate - fall * age), red, green, blue)
            wins[won] += 1
            step += 1


@kernel
def recall(weights: np.ndarray, pixels: np.ndarray, moments: np.ndarray) -> None:
    """Add each of `pixels` (N, 3) to the row of `moments` (K, 10) of its nearest unit."""
    for index in range(len(pixels)):
        red, green, blue = _colour(pixels, index)
        won = winner(weights, red, green, blue)
        products = (red * red, green * green, blue * blue, red * green, red * blue, green * blue)
        for column, term in enumerate((np.float32(1), red, green, blue) + products):  # noqa: RUF005
            moments[won, column] += term

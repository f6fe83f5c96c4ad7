"""The exact nearest centre of 64 points at once.

Points that lie close together, such as a block of pixels, can be won by few centres. The search
puts a box round the points, drops every centre that loses in the whole box to the one nearest its
middle (the filter of Kanungo and others), and tries the rest on all lanes.

A codebook is 5 x K floats, K a multiple of LANES: the centres' four coordinates, then a penalty
that opaque points pay, which keeps them from centres that are not opaque.
"""

from typing import Any

import numpy as np

from farm.kernels.color import OPAQUE
from farm.kernels.lanes import (
    LANES,
    Lanes,
    float_bits,
    fma,
    greatest,
    lane_helper,
    lane_numbers,
    least,
    load,
    lowest_bit,
    magnitude,
    mask_bits,
    minimum,
    spread,
    where,
)

MAX_CENTRES = 1024
FAR = 1e6  # The coordinate of the centres that pad a codebook.
PENALTY = 1e8  # More than any distance between colours, and less than one to the padding.


@lane_helper
def square(x: Lanes, y: Lanes, z: Lanes) -> Lanes:
    return fma(x, x, fma(y, y, z * z))


@lane_helper
def _extent(values: Lanes) -> tuple[Any, Any]:
    """The middle of the values and their whole width."""
    low, high = least(values), greatest(values)
    return (low + high) * np.float32(0.5), high - low


@lane_helper
def distances_to(
    codebook: np.ndarray, at: int, x: float, y: float, z: float, alpha: float, with_alpha: bool
) -> Lanes:
    """The squared distances from one point to a run of centres."""
    size = codebook.shape[1]
    dx, dy = load(codebook, at) - x, load(codebook, size + at) - y
    dz = load(codebook, 2 * size + at) - z
    distance = square(dx, dy, dz)
    if with_alpha:
        da = load(codebook, 3 * size + at) - alpha
        distance = fma(da, da, distance)
    return distance


@lane_helper
def near_centre(
    codebook: np.ndarray, x: float, y: float, z: float, alpha: float, with_alpha: bool, opaque: bool
) -> tuple[int, Any]:
    """The centre nearest to one point and its squared distance, both good to a part in 8,000."""
    size = codebook.shape[1]
    keys = spread(0x7FFFFFFF)
    for at in range(0, size, LANES):
        distance = distances_to(codebook, at, x, y, z, alpha, with_alpha)
        if opaque:
            distance += load(codebook, 4 * size + at)
        # The centre's number replaces the lowest bits, so one minimum finds both.
        keys = minimum(keys, (float_bits(distance) & -MAX_CENTRES) | (lane_numbers() + at))
    key = least(keys)
    return key & (MAX_CENTRES - 1), np.int32(key).view(np.float32)


@lane_helper
def search(
    codebook: np.ndarray, x: Lanes, y: Lanes, z: Lanes, alpha: Lanes, with_alpha: bool
) -> tuple[Lanes, Lanes]:
    """Each point's nearest centre, the first of equals, and the squared distance to it."""
    size = codebook.shape[1]
    mid_x, width_x = _extent(x)
    mid_y, width_y = _extent(y)
    mid_z, width_z = _extent(z)
    mid_alpha, width_alpha = _extent(alpha if with_alpha else spread(0.0))
    opaque = where(alpha == OPAQUE, 1.0, 0.0)
    any_opaque = with_alpha and mask_bits(alpha == OPAQUE) != 0

    rival, bound = near_centre(codebook, mid_x, mid_y, mid_z, mid_alpha, with_alpha, any_opaque)
    # The slack covers all rounding, so no centre that could win or tie is dropped.
    bound = bound * np.float32(1.001) + np.float32(0.01)

    best, labels = spread(np.inf), spread(0)
    for at in range(0, size, LANES):
        reach = fma(magnitude(load(codebook, at) - codebook[0, rival]), width_x, bound)
        reach = fma(magnitude(load(codebook, size + at) - codebook[1, rival]), width_y, reach)
        reach = fma(magnitude(load(codebook, 2 * size + at) - codebook[2, rival]), width_z, reach)
        if with_alpha:
            apart = magnitude(load(codebook, 3 * size + at) - codebook[3, rival])
            reach = fma(apart, width_alpha, reach)
        distance = distances_to(codebook, at, mid_x, mid_y, mid_z, mid_alpha, with_alpha)
        candidates = mask_bits(distance * 0.999 <= reach)
        while candidates:
            centre = np.uint64(at + lowest_bit(candidates))
            candidates &= candidates - 1
            distance = square(
                x - codebook[0, centre], y - codebook[1, centre], z - codebook[2, centre]
            )
            if with_alpha:
                da = alpha - codebook[3, centre]
                distance = fma(opaque, codebook[4, centre], fma(da, da, distance))
            labels = where(distance < best, centre, labels)
            best = minimum(distance, best)
    return labels, best

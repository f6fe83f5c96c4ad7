"""Minimum-variance splitting: cut the box whose best cut removes the most error, again and again."""

import numpy as np

from kernels.jit import helper, kernel

_BINS = 32  # The places along an axis at which a cut is tried.


@helper
def _plan_cut(points: np.ndarray, start: int, stop: int, bins: np.ndarray, box: np.ndarray) -> None:
    """Fill `box` with its points' mean, and the gain, axis and position of their best cut."""
    weight = sum_x = sum_y = sum_z = sum_a = xx = yy = zz = aa = 0.0
    # Moments about one of the points lose nothing to cancellation.
    for at in range(start, stop):
        point = np.uint64(at)
        w = np.float64(points[point, 4])
        x, y = points[point, 0] - points[start, 0], points[point, 1] - points[start, 1]
        z, a = points[point, 2] - points[start, 2], points[point, 3] - points[start, 3]
        weight += w
        sum_x, sum_y, sum_z, sum_a = sum_x + w * x, sum_y + w * y, sum_z + w * z, sum_a + w * a
        xx, yy, zz, aa = xx + w * x * x, yy + w * y * y, zz + w * z * z, aa + w * a * a
    sums, squares = (sum_x, sum_y, sum_z, sum_a), (xx, yy, zz, aa)
    axis, widest = 0, 0.0
    for other in range(4):
        box[other] = points[start, other] + sums[other] / weight
        variance = (squares[other] - sums[other] * sums[other] / weight) / weight
        if variance > widest:
            axis, widest = other, variance
    box[4] = 0.0
    if widest == 0:
        return

    low, scale = box[axis] - 3 * np.sqrt(widest), _BINS / (6 * np.sqrt(widest))
    for slot in range(_BINS):
        for column in range(5):
            bins[slot, column] = 0.0
    for at in range(start, stop):
        point = np.uint64(at)
        slot = np.uint64(min(max((points[point, axis] - low) * scale, 0.0), _BINS - 1.0))
        w = np.float64(points[point, 4])
        for column in range(4):
            bins[slot, column] += w * (points[point, column] - box[column])
        bins[slot, 4] += w
    left = x = y = z = a = 0.0
    for cut in range(_BINS - 1):
        x, y, z, a = x + bins[cut, 0], y + bins[cut, 1], z + bins[cut, 2], a + bins[cut, 3]
        left += bins[cut, 4]
        if 0 < left < weight * (1 - 1e-12):
            gain = (x * x + y * y + z * z + a * a) * weight / (left * (weight - left))
            if gain > box[4]:
                box[4], box[5], box[6] = gain, axis, low + (cut + 1) / scale


@helper
def _partition(points: np.ndarray, start: int, stop: int, axis: int, position: float) -> int:
    """Move the points below the position to the front, without a branch; return where they end."""
    middle = np.uint64(start)
    for at in range(start, stop):
        point = np.uint64(at)
        below = points[point, axis] < position
        for column in range(5):
            moved = points[point, column]
            points[point, column] = points[middle, column]
            points[middle, column] = moved
        middle += np.uint64(below)
    return np.int64(middle)


@kernel
def split(points: np.ndarray, boxes: np.ndarray) -> tuple[int, int]:
    """Split N x 5 points (four coordinates and a positive weight), reordering them.

    The first four columns of K x 7 `boxes` get the means. Returns the number of boxes, less than K
    if the points run out, and the summed sizes of all boxes that were examined.
    """
    bins = np.empty((_BINS, 5))
    spans = np.empty((len(boxes), 2), np.int64)
    spans[0, 0], spans[0, 1] = 0, len(points)
    count, visits, chosen = 1, 0, 0
    while True:
        for side in range(min(count, 2)):
            box = count - 1 if side else chosen
            _plan_cut(points, spans[box, 0], spans[box, 1], bins, boxes[box])
            visits += spans[box, 1] - spans[box, 0]
        while True:
            gain = 0.0
            for box in range(count):
                if boxes[box, 4] > gain:
                    chosen, gain = box, boxes[box, 4]
            if count == len(boxes) or gain == 0:
                return count, visits
            start, stop = spans[chosen, 0], spans[chosen, 1]
            middle = _partition(points, start, stop, int(boxes[chosen, 5]), boxes[chosen, 6])
            if start < middle < stop:
                break
            boxes[chosen, 4] = 0.0  # Rounding left one side empty.
        spans[chosen, 1], spans[count, 0], spans[count, 1] = middle, middle, stop
        count += 1

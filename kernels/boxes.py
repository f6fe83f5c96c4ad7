"""Minimum-variance splitting: cut the box that gains most. And its reverse, merging."""

from typing import Any

import numpy as np

from farm.kernels.jit import kernel
from farm.kernels.lanes import LANES, lane_helper, lane_numbers, least, load, minimum, spread, where
from farm.kernels.nearest import distances_to


@lane_helper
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

    low, scale = box[axis] - 3 * np.sqrt(widest), len(bins) / (6 * np.sqrt(widest))
    for slot in range(len(bins)):
        for column in range(5):
            bins[slot, column] = 0.0
    for at in range(start, stop):
        point = np.uint64(at)
        place = np.uint64(min(max((points[point, axis] - low) * scale, 0.0), len(bins) - 1.0))
        w = np.float64(points[point, 4])
        for column in range(4):
            bins[place, column] += w * (points[point, column] - box[column])
        bins[place, 4] += w
    left = x = y = z = a = 0.0
    for cut in range(len(bins) - 1):
        x, y, z, a = x + bins[cut, 0], y + bins[cut, 1], z + bins[cut, 2], a + bins[cut, 3]
        left += bins[cut, 4]
        if 0 < left < weight * (1 - 1e-12):
            gain = (x * x + y * y + z * z + a * a) * weight / (left * (weight - left))
            if gain > box[4]:
                box[4], box[5], box[6] = gain, axis, low + (cut + 1) / scale


@lane_helper
def _partition(points: np.ndarray, start: int, stop: int, axis: int, position: float) -> Any:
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


@lane_helper
def _first_least(values: np.ndarray) -> int:
    """The position of the first least of floats that fill whole LANES."""
    lowest, leaders = spread(np.inf), spread(0)
    for at in range(0, len(values), LANES):
        leaders = where(load(values, at) < lowest, lane_numbers() + at, leaders)
        lowest = minimum(load(values, at), lowest)
    return least(where(lowest == least(lowest), leaders, len(values)))


@kernel
def split(points: np.ndarray, boxes: np.ndarray, bins: np.ndarray) -> tuple[int, int]:
    """Split N x 5 points (four coordinates and a positive weight), reordering them.

    The first four columns of K x 7 `boxes` get the means. Returns the number of boxes, less than K
    if the points run out, and the summed sizes of all boxes that were examined. `bins` is
    scratch space, five wide, and cuts are tried between its rows.
    """
    spans = np.empty((len(boxes), 2), np.int64)
    losses = np.zeros(len(boxes) + -len(boxes) % LANES, np.float32)  # The gains, negated.
    spans[0, 0], spans[0, 1] = 0, len(points)
    count, visits, chosen = 1, 0, 0
    while True:
        for side in range(min(count, 2)):
            box = count - 1 if side else chosen
            _plan_cut(points, spans[box, 0], spans[box, 1], bins, boxes[box])
            losses[box] = -boxes[box, 4]
            visits += spans[box, 1] - spans[box, 0]
        while True:
            chosen = _first_least(losses)
            if count == len(boxes) or losses[chosen] == 0:
                return count, visits
            start, stop = spans[chosen, 0], spans[chosen, 1]
            middle = _partition(points, start, stop, int(boxes[chosen, 5]), boxes[chosen, 6])
            if start < middle < stop:
                break
            # Points lay on the cut, and rounding left one side empty. The mean lies between them.
            mean = boxes[chosen, int(boxes[chosen, 5])]
            if boxes[chosen, 6] == mean:
                losses[chosen] = 0
            boxes[chosen, 6] = mean
        spans[chosen, 1], spans[count, 0], spans[count, 1] = middle, middle, stop
        count += 1


@lane_helper
def _cheapest_partner(clusters: np.ndarray, cluster: int) -> tuple[int, float]:
    """The cluster whose merger with this one adds the least error, and that error."""
    size, weight = clusters.shape[1], clusters[4, cluster]
    x, y, z, alpha = (
        clusters[0, cluster],
        clusters[1, cluster],
        clusters[2, cluster],
        clusters[3, cluster],
    )
    costs, partners = spread(np.inf), spread(0)
    for at in range(0, size, LANES):
        weights, others = load(clusters, 4 * size + at), lane_numbers() + at
        cost = distances_to(clusters, at, x, y, z, alpha, True) * (weights / (weights + weight))
        cost = where((others == cluster) | (weights == 0), np.inf, cost)
        partners = where(cost < costs, others, partners)
        costs = minimum(cost, costs)
    lowest = least(costs)
    return least(where(costs == lowest, partners, size)), lowest * weight


@kernel
def merge_pairs(clusters: np.ndarray, mergers: int) -> None:
    """Merge the pair that adds the least error (Ward's rule), so many times.

    `clusters` is 5 x K, means and weights, K a multiple of LANES. A weight of 0 marks a free place.
    """
    size = clusters.shape[1]
    # A merger never lowers another cluster's cost, so an old cost is checked only when it leads.
    costs = np.empty(size, np.float32)
    for cluster in range(size):
        costs[cluster] = 0 if clusters[4, cluster] else np.inf
    while mergers > 0:
        cluster = _first_least(costs)
        partner, cost = _cheapest_partner(clusters, cluster)
        if np.float32(cost) > costs[cluster]:
            costs[cluster] = cost
            continue
        clusters[4, cluster] += clusters[4, partner]
        share = clusters[4, partner] / clusters[4, cluster]
        for axis in range(4):
            clusters[axis, cluster] += (clusters[axis, partner] - clusters[axis, cluster]) * share
        clusters[4, partner], costs[partner] = 0, np.inf
        mergers -= 1

"""Mixtures of a palette's entries that average to a colour, or come as near to it as any can.

They are worked out when first needed, for the nodes of a grid over the RGB cube. Any other colour
is a blend of the four nodes of the tetrahedron around it, so a grey blends only greys.
"""

from typing import Any

import numpy as np

from farm.kernels.color import channel, read_run
from farm.kernels.jit import kernel
from farm.kernels.lanes import (
    LANES,
    Lanes,
    fma,
    gather,
    lane_helper,
    lowest_bit,
    mask_bits,
    maximum,
    minimum,
    spread,
    store,
    to_float,
    to_int,
    where,
)
from farm.kernels.memo import find_entries
from farm.kernels.ordered import RANKS, rank_at

_SIDE = 31
_STEP = 255 / (_SIDE - 1)  # Evenly spaced palettes of 2, 4, 6 or 16 levels then lie on nodes.
_RANKS_PER_LEVEL = int(RANKS / _STEP)
_MOST = 5  # Four entries mix any colour, and a fifth is needed while one replaces another.
# A fourth coordinate, this share of an entry's squared distance, makes near entries win ties.
_NEARNESS = 3e-5
_MAX_ROUNDS = 40
# A node holds its mixture's colour in quarter levels, 10 bits per channel, under a bit that says it
# is known. Then four entries from dark to light, 8 bits each, and the three ranks that part them.
_COLOR, _ENTRIES, _BOUNDS, _KNOWN = 0, 1, 2, 1 << 30
NODES_SHAPE = _SIDE**3, 5


@lane_helper
def _dot(a: np.ndarray, row: int, b: np.ndarray, other: int) -> float:
    first = a[row, 0] * b[other, 0] + a[row, 1] * b[other, 1]
    return first + (a[row, 2] * b[other, 2] + a[row, 3] * b[other, 3])


@lane_helper
def _affine_shares(points: np.ndarray, used: np.ndarray, count: int, work: np.ndarray) -> bool:
    """Put in `work[0]` the shares, of any sign, that bring the used points' mean nearest to 0.

    Returns False if the points are too nearly in one plane to tell.
    """
    edges, system = work[1:_MOST], work[_MOST:]
    for row in range(count - 1):
        for axis in range(4):
            edges[row, axis] = points[used[row + 1], axis] - points[used[0], axis]
    for row in range(count - 1):
        system[row, 4] = -_dot(edges, row, points, used[0])
        for column in range(count - 1):
            system[row, column] = _dot(edges, row, edges, column)
    for pivot in range(count - 1):
        if system[pivot, pivot] < 1e-10:
            return False
        for row in range(count - 1):
            factor = system[row, pivot] / system[pivot, pivot] * (row != pivot)
            for column in range(5):
                system[row, column] -= factor * system[pivot, column]
    work[0, 0] = 1.0
    for row in range(count - 1):
        work[0, row + 1] = system[row, 4] / system[row, row]
        work[0, 0] -= work[0, row + 1]
    return True


@lane_helper
def _nearest_mean(
    points: np.ndarray, used: np.ndarray, shares: np.ndarray, work: np.ndarray
) -> int:
    """Wolfe's algorithm: which of K x 4 points have the mean nearest to 0. Returns how many."""
    count: Any = np.int64(1)
    used[0], shares[0] = 0, 1.0
    for entry in range(len(points)):
        if points[entry, 3] < points[used[0], 3]:
            used[0] = entry
    for _ in range(_MAX_ROUNDS):
        for axis in range(4):
            work[0, axis] = 0.0
            for slot in range(count):
                work[0, axis] += shares[slot] * points[used[slot], axis]
        best, lowest = -1, _dot(work, 0, work, 0) * (1 - 1e-6) - 1e-9
        for entry in range(len(points)):
            along = _dot(work, 0, points, entry)
            if along < lowest:
                best, lowest = entry, along
        if best < 0 or count == _MOST:
            break
        used[count], shares[count] = best, 0.0
        count += 1
        for _ in range(_MOST):  # Move towards the best shares; drop an entry whose share runs out.
            if not _affine_shares(points, used, count, work):
                return count - 1 if shares[count - 1] == 0 else count
            way, spent = 1.0, -1
            for slot in range(count):
                if work[0, slot] < 0 and shares[slot] < way * (shares[slot] - work[0, slot]):
                    way, spent = shares[slot] / (shares[slot] - work[0, slot]), slot
            for slot in range(count):
                shares[slot] += way * (work[0, slot] - shares[slot])
            if spent < 0:
                break
            count -= 1
            used[spent], shares[spent] = used[count], shares[count]
    return count


@kernel
def _fill_node(node: int, entries: np.ndarray, axes: np.ndarray, nodes: np.ndarray) -> None:
    points, work = np.empty((len(entries), 4)), np.zeros((2 * _MOST, _MOST))
    used, shares = np.empty(_MOST, np.int64), np.empty(_MOST)
    color = node // _SIDE**2 * _STEP, node // _SIDE % _SIDE * _STEP, node % _SIDE * _STEP
    for entry in range(len(entries)):
        red, green = entries[entry, 0] - color[0], entries[entry, 1] - color[1]
        blue = entries[entry, 2] - color[2]
        for axis in range(3):
            points[entry, axis] = axes[axis, 0] * red + axes[axis, 1] * green + axes[axis, 2] * blue
        hue = (red - green) ** 2 + (green - blue) ** 2 + (blue - red) ** 2
        points[entry, 3] = _NEARNESS * (red * red + green * green + blue * blue + hue / 3)
    count = min(_nearest_mean(points, used, shares, work), 4)
    total = red = green = blue = 0.0
    for place in range(count):
        slot = 0
        for other in range(count - place):
            if points[used[other], 0] < points[used[slot], 0]:
                slot = other
        entry, share = used[slot], shares[slot]
        red, green = red + share * entries[entry, 0], green + share * entries[entry, 1]
        blue, total = blue + share * entries[entry, 2], total + share
        nodes[node, _ENTRIES] |= entries[entry, 3] << 8 * place
        if place < 3:
            nodes[node, _BOUNDS + place] = total * RANKS
        used[slot], shares[slot] = used[count - place - 1], shares[count - place - 1]
    for place in range(count - 1, 3):
        nodes[node, _BOUNDS + place] = RANKS
    packed = int(4 * red + 0.5) | int(4 * green + 0.5) << 10 | int(4 * blue + 0.5) << 20
    nodes[node, _COLOR] = _KNOWN | packed


@lane_helper
def _place(levels: Lanes) -> tuple[Lanes, Lanes]:
    """The nodes at or below levels, and how far the levels are towards the next."""
    below = minimum(to_int(levels * (1 / _STEP)), _SIDE - 2)
    return below, levels * (1 / _STEP) - to_float(below)


@kernel
def bring_into_gamut(
    pixels: np.ndarray,
    entries: np.ndarray,
    axes: np.ndarray,
    nodes: np.ndarray,
    palette: np.ndarray,
    table: np.ndarray,
    scramble: int,
    out: np.ndarray,
) -> None:
    """Fill flat, padded `out` with packed pixels of the nearest colours that mixtures can have.

    `entries` is K x 4 uint8: RGB and an index. `axes` is the 3 x 3 matrix from RGB to the space in
    which distance counts, with brightness first. `nodes` starts as zeros. A colour of the packed
    `palette`, as its hash `table` finds, stays as it is.
    """
    wanted = np.empty(LANES, np.int32)
    for at in range(0, len(out), LANES):
        source = read_run(pixels, at)
        (red, r), (green, g) = _place(channel(source, 0)), _place(channel(source, 1))
        blue, b = _place(channel(source, 2))
        first = (red * _SIDE + green) * _SIDE + blue
        high, low = maximum(maximum(r, g), b), minimum(minimum(r, g), b)
        middle = maximum(minimum(r, g), minimum(maximum(r, g), b))
        mixed_red = mixed_green = mixed_blue = spread(0.5)
        above = spread(1.0)
        for corner in range(4):
            below = (
                high
                if corner == 0
                else middle
                if corner == 1
                else low
                if corner == 2
                else spread(0.0)
            )
            node = first + where(r > below, _SIDE**2, 0) + where(g > below, _SIDE, 0)
            node += where(b > below, 1, 0)
            colors = gather(nodes, node * NODES_SHAPE[1])
            unknown = mask_bits(colors == 0)
            if unknown:
                store(wanted, 0, node)
                while unknown:
                    number: Any = np.int64(wanted[lowest_bit(unknown)])
                    unknown &= unknown - 1
                    if not nodes[number, _COLOR]:
                        _fill_node(number, entries, axes, nodes)
                colors = gather(nodes, node * NODES_SHAPE[1])
            share, above = (above - below) * 0.25, below
            mixed_red = fma(to_float(colors & 1023), share, mixed_red)
            mixed_green = fma(to_float(colors >> 10 & 1023), share, mixed_green)
            mixed_blue = fma(to_float(colors >> 20 & 1023), share, mixed_blue)
        mixed = to_int(mixed_red) | to_int(mixed_green) << 8 | to_int(mixed_blue) << 16
        exact = find_entries(source, palette, table, scramble)[1]
        store(out, at, where(exact, source, mixed | source >> 24 << 24))


@kernel
def mix_in_order(
    pixels: np.ndarray,
    top: int,
    entries: np.ndarray,
    axes: np.ndarray,
    nodes: np.ndarray,
    palette: np.ndarray,
    strength: float,
    indices: np.ndarray,
) -> None:
    """Replace the nearest `indices` by the ordered pattern's choice from each pixel's mixture.

    The pixels begin at row `top` of the image. One keeps an entry of the K x 4 `palette` that has
    its exact colour, or that is not opaque.
    """
    height, width = indices.shape
    for y in range(np.uint64(height)):
        row = top + np.int64(y)
        for x in range(np.uint64(width)):
            # A second pattern, unrelated to the ranks, chooses among the nodes around the colour.
            turn = np.int64(x) * 40503 + row * 27146 & RANKS - 1
            own, node, exact = indices[y, x], 0, True
            for number in range(3):
                level: Any = np.int64(pixels[y, x, number])
                exact &= level == palette[own, number]
                node = node * _SIDE + (level * _RANKS_PER_LEVEL + turn >> 16)
            if exact or palette[own, 3] < 255:
                continue
            if not nodes[node, _COLOR]:
                _fill_node(node, entries, axes, nodes)
            rank, place = RANKS / 2 + (rank_at(x, row) - RANKS / 2) * strength, 0
            for slot in range(3):
                place += nodes[np.uint64(node), _BOUNDS + slot] <= rank
            indices[y, x] = nodes[np.uint64(node), _ENTRIES] >> 8 * place & 255

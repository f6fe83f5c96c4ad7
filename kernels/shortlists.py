"""Shortlists of eight colours, each in one cache line, and the nearest colour on one.

The LZW encoder keeps a shortlist for each string: the colours that may continue it. The painter
keeps one for each cell of a grid over the colours: the entries nearest to the middle of the cell.

A point is two numbers: y above x, in 16 bits each, and z. A shortlist is the first number of each
of its points, and then each one's z above a label of 16 bits.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from farm.kernels.jit import helper
from farm.kernels.lanes import Lanes, fma, intrinsic, lane_helper, to_int

LENGTH = 8
INDEX_BITS = 8
CELL_SLOTS = 1 << 14
LEAST_CELL_SIDE = 4  # With a smaller one, a cell's number would not fit in 31 bits.
NO_CELL = -1
_NUMBERS = 2 * LENGTH
_FAR = 1 << 13  # A coordinate far from every colour.
_AXIS_BITS, _ORIGIN = 10, 512
_SCRAMBLE = 0x9E3779B1


@intrinsic
def nearest_listed(
    typing: Any, lists: Any, number: Any, xy: Any, z: Any, bits: Any, most: Any
) -> Any:
    """The least squared distance from (xy, z) to a shortlist, above `bits` bits of its label.

    Distances are cut off at `most`.
    LLVM does not vectorise so short a loop, and `kernels.lanes` is eight times too wide.
    """

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        int32 = ir.IntType(32)
        ints, halves = ir.VectorType(int32, LENGTH), ir.VectorType(ir.IntType(16), 2 * LENGTH)

        def pick(vector: Any, order: Any) -> Any:
            return builder.shuffle_vector(vector, vector, ints(list(order)))

        def least(a: Any, b: Any) -> Any:
            return builder.select(builder.icmp_signed("<", a, b), a, b)

        data = context.make_array(lists)(context, builder, values[0]).data
        line = builder.bitcast(data, ints.as_pointer())
        line = builder.gep(line, [builder.add(values[1], values[1])], source_etype=ints)
        pairs, rest = (
            builder.load(builder.gep(line, [int32(half)], source_etype=ints), align=4, typ=ints)
            for half in (0, 1)
        )
        xy, z, bits, most = (
            pick(builder.insert_element(ints(None), value, int32(0)), [0] * LENGTH)
            for value in values[2:]
        )
        steps = builder.sub(builder.bitcast(pairs, halves), builder.bitcast(xy, halves))
        steps = builder.sext(steps, ir.VectorType(int32, 2 * LENGTH))
        squares, dz = builder.mul(steps, steps), builder.sub(builder.ashr(rest, ints(16)), z)
        cost = builder.add(*(pick(squares, range(n, 2 * LENGTH, 2)) for n in (0, 1)))
        cost = least(builder.add(cost, builder.mul(dz, dz)), most)
        keys = builder.or_(builder.shl(cost, bits), builder.and_(rest, ints(_FAR - 1)))
        for span in (4, 2, 1):
            keys = least(keys, pick(keys, [lane ^ span for lane in range(LENGTH)]))
        return builder.extract_element(keys, int32(0))

    return types.int32(lists, types.intp, *[types.int32] * 4), lower


@helper
def new_lists(count: int) -> np.ndarray:
    """Room for shortlists, which starts at a cache line."""
    lines = np.empty((count + 1) * _NUMBERS, np.int32)
    return lines[-np.int64(lines.ctypes.data) % 64 // 4 :]


@lane_helper
def empty_list(lists: np.ndarray, number: np.uint64) -> None:
    for at in range(np.uint64(_NUMBERS)):
        lists[number * np.uint64(_NUMBERS) + at] = _FAR


@lane_helper
def put_on_list(
    lists: np.ndarray, number: np.uint64, place: int, points: np.ndarray, index: int, label: int
) -> None:
    """Put a palette's entry on a shortlist. `points` are the 3 x K coordinates of the palette."""
    at = number * np.uint64(_NUMBERS) + np.uint64(place)
    lists[at] = points[1, index] << 16 | points[0, index] & 0xFFFF
    lists[at + np.uint64(LENGTH)] = points[2, index] << 16 | label


@lane_helper
def cell_numbers(x: Lanes, y: Lanes, z: Lanes, side: np.float32) -> Lanes:
    scale = np.float32(1) / side
    number = to_int(fma(x, scale, _ORIGIN)) << _AXIS_BITS | to_int(fma(y, scale, _ORIGIN))
    return number << _AXIS_BITS | to_int(fma(z, scale, _ORIGIN))


@lane_helper
def cell_list(
    lists: np.ndarray,
    owners: np.ndarray,
    cell: int,
    side: float,
    points: np.ndarray,
    keys: np.ndarray,
) -> np.uint64:
    """The number of a cell's shortlist, which is made if it is not among `lists`.

    `owners` has the cell of each list, and `keys` is scratch space for each of the `points`.
    """
    number = np.uint64(cell * _SCRAMBLE >> 18 & CELL_SLOTS - 1)
    if owners[number] == cell:
        return number
    owners[number], mask = cell, (1 << _AXIS_BITS) - 1
    x = np.int32(((cell >> 2 * _AXIS_BITS) - _ORIGIN + 0.5) * side)
    y = np.int32(((cell >> _AXIS_BITS & mask) - _ORIGIN + 0.5) * side)
    z = np.int32(((cell & mask) - _ORIGIN + 0.5) * side)
    for at in range(np.uint64(len(keys))):
        dx, dy = np.int32(points[0, at] - x), np.int32(points[1, at] - y)
        dz = np.int32(points[2, at] - z)
        distance = min(np.uint32(dx * dx + dy * dy + dz * dz), np.uint32(2**24 - 1))
        keys[at] = np.uint32(distance << INDEX_BITS) | np.uint32(at)
    floor = np.uint32(0)
    for place in range(LENGTH):
        # Keys below the floor wrap round, and so come last.
        gap = np.uint32(2**32 - 1)
        for at in range(np.uint64(len(keys))):
            gap = min(gap, np.uint32(keys[at] - floor))
        index = int((floor + gap) & 255)
        put_on_list(lists, number, place, points, index, index)
        floor = np.uint32(floor + gap + 1)
    return number

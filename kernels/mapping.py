"""Pixels to the indices of their nearest palette entries, and the error of the result."""

import numpy as np

from kernels.color import packed_to_point, read_run, rgb_error
from kernels.jit import kernel
from kernels.lanes import (
    LANES,
    gather,
    lane_numbers,
    load,
    lowest_bit,
    mask_bits,
    spread,
    store,
    total,
    where,
)
from kernels.memo import clear_cache, look_up, remember
from kernels.nearest import search

UNSEEN = 1  # Red without alpha: no visible pixel or entry is packed like this.


@kernel
def map_nearest(
    pixels: np.ndarray,
    codebook: np.ndarray,
    perceptual: bool,
    with_alpha: bool,
    slot_bits: int,
    indices: np.ndarray,
) -> None:
    """Fill flat `indices`, padded to whole LANES, from H x W x 3|4 pixels.

    Most pixels repeat a colour, so answers are cached. Misses wait until they fill the lanes.
    """
    count = pixels.shape[0] * pixels.shape[1]
    cache = np.empty(1 << slot_bits, np.int32)
    clear_cache(cache, slot_bits)
    run, waiting = np.empty(LANES, np.int32), np.zeros(2 * LANES, np.int32)
    found, places = np.empty(LANES, np.int32), np.empty(2 * LANES, np.uint64)
    pending, misses = 0, -1
    previous = answers = spread(0)
    for at in range(0, count, LANES):
        source = read_run(pixels, at)
        if misses or mask_bits(source == previous) != -1:
            answers, misses = look_up(cache, slot_bits, source)
            previous = source
            store(run, 0, source)
        store(indices, at, answers)
        left = misses
        while left:
            lane = np.uint64(lowest_bit(left))
            left &= left - 1
            waiting[np.uint64(pending)], places[np.uint64(pending)] = (
                run[lane],
                np.uint64(at) + lane,
            )
            pending += 1
        while pending >= LANES or (pending and at + LANES >= count):
            taken = min(pending, LANES)
            pending -= taken
            colors = load(waiting, pending)
            x, y, z, alpha = packed_to_point(colors, perceptual, with_alpha)
            labels, _ = search(codebook, x, y, z, alpha, with_alpha)
            store(found, 0, labels)
            for miss in range(taken):
                place = np.uint64(pending + miss)
                remember(cache, slot_bits, waiting[place], found[miss])
                indices[places[place]] = found[miss]


@kernel
def measure(
    pixels: np.ndarray, indices: np.ndarray, palette: np.ndarray, with_alpha: bool, seen: np.ndarray
) -> float:
    """The summed squared RGB error of flat, padded indices into a packed palette.

    `seen` starts as UNSEEN, and gets the colour of each entry that is used.
    """
    count = pixels.shape[0] * pixels.shape[1]
    error = run_error = 0.0
    previous, previous_labels = spread(UNSEEN), spread(0)
    for at in range(0, count, LANES):
        source, labels, size = read_run(pixels, at), load(indices, at), min(LANES, count - at)
        if size < LANES or mask_bits((source == previous) & (labels == previous_labels)) != -1:
            previous, previous_labels = source, labels
            labels = where(lane_numbers() < size, labels, indices[at])
            output = gather(seen, labels)
            if mask_bits(output == UNSEEN):
                for place in range(at, at + size):
                    seen[indices[place]] = palette[indices[place]]
                output = gather(seen, labels)
            errors = rgb_error(source, output, with_alpha)
            run_error = total(where(lane_numbers() < size, errors, 0.0))
        error += run_error
    return error

"""Pixels to the indices of their nearest palette entries, and the error of the result."""

import numpy as np

from farm.kernels.color import packed_to_point, read_run, rgb_error
from farm.kernels.jit import kernel
from farm.kernels.lanes import (
    LANES,
    gather,
    lane_helper,
    lane_numbers,
    load,
    lowest_bit,
    mask_bits,
    spread,
    store,
    total,
    where,
)
from farm.kernels.memo import clear_cache, look_up, remember
from farm.kernels.nearest import search

_QUEUES = 512  # Three bits of each channel.
UNSEEN = 1  # Red without alpha: no visible pixel or entry is packed like this.


@lane_helper
def _enqueue(queues: np.ndarray, lengths: np.ndarray, queue: int, color: int, place: int) -> int:
    """Add a miss to a queue, and return its length."""
    row = np.uint32(queue)  # An unsigned index needs no check for counting from the end.
    length = np.int64(lengths[row])
    queues[row, length], queues[row, LANES + length], lengths[row] = color, place, length + 1
    return lengths[row]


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

    Most pixels repeat a colour, so answers are cached. A miss waits in the queue of its part of
    the RGB cube until that fills the lanes, because a search among like colours is short.
    """
    count = pixels.shape[0] * pixels.shape[1]
    cache = np.empty(1 << slot_bits, np.int32)
    clear_cache(cache, slot_bits)
    # A queue holds colours, then their places. The spare lanes keep queues from sharing cache sets.
    queues, lengths = np.empty((_QUEUES, 2 * LANES + 16), np.int32), np.zeros(_QUEUES, np.uint32)
    run, found = np.empty((2, LANES), np.int32), np.empty(LANES, np.int32)
    misses = -1
    previous = answers = spread(0)
    for at in range(0, count, LANES):
        source = read_run(pixels, at)
        if misses or mask_bits(source == previous) != -1:
            answers, misses = look_up(cache, slot_bits, source)
            previous = source
            store(run, 0, source)
            store(run, LANES, (source >> 5 & 7) | (source >> 10 & 0o70) | (source >> 15 & 0o700))
        store(indices, at, answers)
        left, at_end = misses, at + LANES >= count
        while left or at_end:
            first = stop = 0  # The queues to answer now.
            while left and first == stop:
                lane = lowest_bit(left)
                left &= left - 1
                queue = run[1, np.uint64(lane)]
                if _enqueue(queues, lengths, queue, run[0, np.uint64(lane)], at + lane) == LANES:
                    first, stop = queue, queue + 1
            if at_end and not left:
                first, stop, at_end = 0, _QUEUES, False
            for queue in range(first, stop):
                if not lengths[queue]:
                    continue
                colors = load(queues, queue * queues.shape[1])
                colors = where(lane_numbers() < lengths[queue], colors, queues[queue, 0])
                x, y, z, alpha = packed_to_point(colors, perceptual, with_alpha)
                store(found, 0, search(codebook, x, y, z, alpha, with_alpha)[0])
                for miss in range(lengths[queue]):
                    remember(cache, slot_bits, queues[queue, miss], found[miss])
                    indices[np.uint32(queues[queue, LANES + miss])] = found[miss]
                lengths[queue] = 0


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

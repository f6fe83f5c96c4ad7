"""The queue of a simulation's events, earliest first.

Equal times keep the order in which they were scheduled, so that a run repeats exactly. Most events
go into a heap. The hops of messages on long routes come almost in order, so they go into two sorted
lanes instead, one for each direction, where an event costs a few comparisons.
"""

from typing import Any, NamedTuple

import numpy as np

from farm.kernels.jit import helper

EVENT = np.dtype([("time", "f8"), ("order", "i8"), ("kind", "i4"), ("subject", "i4")])
# A lane is a ring of events. An event at infinite time marks the end of each lane and of the heap.
LANE = np.dtype([("head", "i8"), ("tail", "i8")])
# An event that was taken stays at the top of the heap until the next one replaces it, which is
# cheaper than removing one and adding the other.
COUNTS = np.dtype([("in_heap", "i8"), ("order", "i8"), ("top_taken", "i8")])
# Numba tests a signed index for being negative, which would take much of these loops' time.
unsigned: Any = np.uint64
_MOST_SHIFTS = 8


class Queue(NamedTuple):
    heap: np.ndarray
    rings: np.ndarray  # (2, a power of two)
    lanes: np.ndarray
    counts: np.record


def new_queue(most_events: int) -> tuple[np.ndarray, ...]:
    """The arrays of an empty queue."""
    heap = np.empty(most_events + 1, EVENT)
    rings = np.empty((2, 1 << min(most_events.bit_length(), 13)), EVENT)
    heap[0] = rings[0, 0] = rings[1, 0] = (np.inf, 0, -1, 0)
    return heap, rings, np.zeros(2, LANE), np.zeros(1, COUNTS)


@helper
def schedule(queue: Queue, time: float, kind: int, subject: int) -> None:
    counts = queue.counts
    if counts.top_taken:
        counts.top_taken = 0
        _replace_top(queue.heap, counts.in_heap, time, counts.order, kind, subject)
    else:
        heap_push(queue.heap, counts.in_heap, time, counts.order, kind, subject)
        counts.in_heap += 1
    counts.order += 1


@helper
def schedule_hop(queue: Queue, direction: int, time: float, kind: int, subject: int) -> None:
    """As `schedule`, but quicker if few events of this direction's lane are later."""
    ring, lane = queue.rings[direction], queue.lanes[direction]
    mask, head, tail = len(ring) - 1, lane.head, lane.tail
    early = tail - _MOST_SHIFTS
    if tail - head == mask or (early >= head and ring[unsigned(early & mask)].time > time):
        schedule(queue, time, kind, subject)
        return
    hole = tail
    while hole > head and ring[unsigned((hole - 1) & mask)].time > time:
        ring[unsigned(hole & mask)] = ring[unsigned((hole - 1) & mask)]
        hole -= 1
    _fill(ring[unsigned(hole & mask)], time, queue.counts.order, kind, subject)
    queue.counts.order += 1
    lane.tail = tail + 1
    ring[unsigned((tail + 1) & mask)].time = np.inf


@helper
def take_earliest(queue: Queue) -> tuple[float, int, int]:
    """The time, kind and subject of the next event. The time is infinite if there is none."""
    rings, counts = queue.rings, queue.counts
    if counts.top_taken:
        heap_pop(queue.heap, counts.in_heap)
        counts.in_heap -= 1
        counts.top_taken = 0
    mask, top = rings.shape[1] - 1, queue.heap[0]
    down = rings[0, unsigned(queue.lanes[0].head & mask)]
    up = rings[1, unsigned(queue.lanes[1].head & mask)]
    if _before(down, up):
        if down.time < np.inf and _before(down, top):
            queue.lanes[0].head += 1
            return down.time, down.kind, down.subject
    elif up.time < np.inf and _before(up, top):
        queue.lanes[1].head += 1
        return up.time, up.kind, up.subject
    counts.top_taken = min(counts.in_heap, 1)
    return top.time, top.kind, top.subject


@helper
def heap_push(
    heap: np.ndarray, size: int, time: float, order: int, kind: int, subject: int
) -> None:
    """Add an event to a heap of `size` events. It goes behind those of the same time."""
    hole = size
    while hole and heap[unsigned((hole - 1) >> 1)].time > time:
        heap[unsigned(hole)] = heap[unsigned((hole - 1) >> 1)]
        hole = (hole - 1) >> 1
    _fill(heap[unsigned(hole)], time, order, kind, subject)


@helper
def heap_pop(heap: np.ndarray, size: int) -> None:
    """Remove the first event of a heap of `size` events."""
    last = heap[unsigned(size - 1)]
    _replace_top(heap, size - 1, last.time, last.order, last.kind, last.subject)
    last.time = np.inf


@helper
def _replace_top(
    heap: np.ndarray, size: int, time: float, order: int, kind: int, subject: int
) -> None:
    hole = 0
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        if child + 1 < size:
            child += _before(heap[unsigned(child + 1)], heap[unsigned(child)])
        event = heap[unsigned(child)]
        if event.time > time or (event.time == time and event.order > order):
            break
        heap[unsigned(hole)] = event
        hole = child
    _fill(heap[unsigned(hole)], time, order, kind, subject)


@helper
def _fill(event: np.record, time: float, order: int, kind: int, subject: int) -> None:
    event.time, event.order, event.kind, event.subject = time, order, kind, subject


@helper
def _before(event: np.record, other: np.record) -> bool:
    return (event.time < other.time) | ((event.time == other.time) & (event.order < other.order))

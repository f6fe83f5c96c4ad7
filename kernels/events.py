"""The queue of a simulation's events, earliest first.

Equal times keep the order in which they were scheduled, so that a run repeats exactly. Most events
go into a heap. The hops of messages on long routes come almost in order, so they go into two sorted
lanes instead, one for each direction, where an event costs a few comparisons.
"""

from typing import NamedTuple

import numpy as np

from farm.kernels.jit import helper

EVENT = np.dtype([("time", "f8"), ("order", "i8"), ("kind", "i4"), ("subject", "i4")])
# A lane is a ring of events. An event at infinite time marks the end of each lane and of the heap.
LANE = np.dtype([("head", "i8"), ("tail", "i8")])
COUNTS = np.dtype([("in_heap", "i8"), ("order", "i8")])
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
    heap_push(queue.heap, counts.in_heap, time, counts.order, kind, subject)
    counts.in_heap += 1
    counts.order += 1


@helper
def schedule_hop(queue: Queue, direction: int, time: float, kind: int, subject: int) -> None:
    """As `schedule`, but quicker if few events of this direction's lane are later."""
    rings, lane = queue.rings, queue.lanes[direction]
    mask, hole = rings.shape[1] - 1, lane.tail
    while hole > lane.head and rings[direction, (hole - 1) & mask].time > time:
        hole -= 1
        if lane.tail - hole > _MOST_SHIFTS:
            break
    if lane.tail - hole > _MOST_SHIFTS or lane.tail - lane.head == mask:
        schedule(queue, time, kind, subject)
        return
    for place in range(lane.tail, hole, -1):
        rings[direction, place & mask] = rings[direction, (place - 1) & mask]
    event = rings[direction, hole & mask]
    event.time, event.order, event.kind, event.subject = time, queue.counts.order, kind, subject
    queue.counts.order += 1
    lane.tail += 1
    rings[direction, lane.tail & mask].time = np.inf


@helper
def take_earliest(queue: Queue) -> tuple[float, int, int]:
    """The time, kind and subject of the next event. The time is infinite if there is none."""
    rings, lanes, counts = queue.rings, queue.lanes, queue.counts
    mask = rings.shape[1] - 1
    direction = int(_before(rings[1, lanes[1].head & mask], rings[0, lanes[0].head & mask]))
    event, top = rings[direction, lanes[direction].head & mask], queue.heap[0]
    if event.time < np.inf and _before(event, top):
        lanes[direction].head += 1
        return event.time, event.kind, event.subject
    earliest = top.time, top.kind, top.subject
    if counts.in_heap:
        heap_pop(queue.heap, counts.in_heap)
        counts.in_heap -= 1
    return earliest


@helper
def heap_push(
    heap: np.ndarray, size: int, time: float, order: int, kind: int, subject: int
) -> None:
    """Add an event to a heap of `size` events. It goes behind those of the same time."""
    hole = size
    while hole and heap[(hole - 1) >> 1].time > time:
        heap[hole] = heap[(hole - 1) >> 1]
        hole = (hole - 1) >> 1
    event = heap[hole]
    event.time, event.order, event.kind, event.subject = time, order, kind, subject


@helper
def heap_pop(heap: np.ndarray, size: int) -> None:
    """Remove the first event of a heap of `size` events."""
    size -= 1
    last, hole = heap[size], 0
    while 2 * hole + 1 < size:
        left = 2 * hole + 1
        child = left + int(_before(heap[left + 1], heap[left]))
        if not _before(heap[child], last):
            break
        heap[hole] = heap[child]
        hole = child
    heap[hole] = last
    last.time = np.inf


@helper
def _before(event: np.record, other: np.record) -> bool:
    return (event.time < other.time) | ((event.time == other.time) & (event.order < other.order))

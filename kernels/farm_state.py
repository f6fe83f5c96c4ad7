"""The records that hold a simulated farm phase, and the cutting of its tasks into chunks."""

import math
from typing import NamedTuple

import numpy as np

from farm.kernels.jit import helper

# A run of equal tasks. Sending the same data to each worker is one task each, with no replies.
GROUP = np.dtype(
    [
        ("work", "f8"),  # Seconds at speed 1.
        ("send", "f8"),  # Bytes to the worker, and back.
        ("receive", "f8"),
        ("end", "i8"),  # The number of the task after its last.
        ("sends", "i4"),  # Messages to the worker, and back.
        ("replies", "i4"),
    ]
)
# Tasks that travel together: `count` of them from number `first`, which lies in `group`. The
# worker has `done` some of them, and has handed back the `rest` that followed them.
CHUNK = np.dtype(
    [(name, "f8") for name in ("send", "receive", "seconds", "left_at")]
    + [("first", "i8")]
    + [(name, "i4") for name in ("group", "count", "done", "rest", "worker", "replies", "next")]
)
# Entry 0 is the master's.
WORKER = np.dtype(
    [
        ("speed", "f8"),
        ("one_way", "f8"),  # The latency between it and the master.
        ("free", "f8"),  # When it has done all that it is committed to.
        ("busy", "f8"),
        ("tasks", "i8"),
        ("wanting_since", "i8"),  # Its place among all the requests for a chunk.
        ("held", "i4"),  # Chunks that it has not yet answered.
        ("next", "i4"),  # In its queue of workers that want a chunk; -1 outside it.
    ]
)
# The ends of a queue of workers that want a chunk. Those whose messages are paced queue apart.
WANTING = np.dtype([("first", "i8"), ("last", "i8")])
# Large messages in one direction: how many may be under way, and how many are.
PACING = np.dtype([("window", "i8"), ("under_way", "i8")])
_SETTINGS = [
    *((name, "i8") for name in ("schedule", "wanted", "prefetch", "first_paced_worker")),
    *((name, "f8") for name in ("round_trip", "master_seconds", "mtbf", "startup")),
    ("random", "u8"),
]
_PROGRESS = [
    *((name, "i8") for name in ("depth", "remaining", "next_task", "next_group", "returned")),
    *((name, "i8") for name in ("handed_out", "answered", "failures", "unused", "slots", "spans")),
    ("requests", "i8"),
    ("first_result", "i8"),  # The ends of the queue of large results that wait to leave.
    ("last_result", "i8"),
    ("blocked", "i8"),  # Whether the next chunk is large, and has to wait for an acknowledgement.
    ("owed", "f8"),  # The master's work on results, which it does after handing out.
]
STATE = np.dtype(_SETTINGS + _PROGRESS)
# The kinds of span, as in farm.model.timeline, which also has the record of a span.
COMPUTE, SEND, RECEIVE, LOST = range(4)


class Farm(NamedTuple):
    state: np.record
    groups: np.ndarray
    workers: np.ndarray
    chunks: np.ndarray  # No chunk has the number 0.
    returned: np.ndarray  # A heap of ranges that came back: first task, order, group, count.
    wanting: np.ndarray  # Workers that are not paced, and those that are.
    pacing: np.ndarray  # For sends, and for results.
    spans: np.ndarray


@helper
def measure(groups: np.ndarray, group: int, first: int, count: int) -> tuple[float, int, int]:
    """The bytes and messages that carry `count` tasks, and the group of the task after them."""
    size, messages, end = 0.0, 1, first + count
    while first < end:
        run = groups[group]
        taken = min(run.end, end) - first
        size, messages = size + taken * run.send, max(messages, run.sends)
        first += taken
        group += first == run.end
    return size, messages, group


@helper
def work_through(groups: np.ndarray, chunk: np.record, speed: float, limit: float) -> None:
    """Note what a worker does of a chunk, if it starts no task after `limit` seconds."""
    group, task, end = chunk.group, chunk.first, chunk.first + chunk.count
    seconds, receive, replies = 0.0, 0.0, 0
    while task < end and seconds <= limit:
        run = groups[group]
        taken, each = min(run.end, end) - task, run.work / speed
        if seconds + taken * each > limit:
            taken = min(taken, int((limit - seconds) / each) + 1)
        seconds, receive = seconds + taken * each, receive + taken * run.receive
        replies, task = max(replies, run.replies), task + taken
        if task < run.end:
            break
        group += 1
    chunk.done, chunk.seconds = task - chunk.first, seconds
    chunk.receive, chunk.replies = receive, replies


@helper
def time_to_failure(state: np.record) -> float:
    """An exponential draw, from the SplitMix64 generator."""
    state.random += np.uint64(0x9E3779B97F4A7C15)
    bits = state.random
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return -state.mtbf * math.log((float(bits >> np.uint64(11)) + 0.5) / 2.0**53)


@helper
def occupy(farm: Farm, node: int, now: float, seconds: float, kind: int, task: int) -> float:
    """Keep a processor busy from when it is next free, and return that time."""
    processor = farm.workers[node]
    start = max(now, processor.free)
    processor.free = start + seconds
    if kind != LOST:
        processor.busy += seconds
    if len(farm.spans) and (seconds or node):
        span = farm.spans[farm.state.spans]
        span.start, span.end = start, start + seconds
        span.node, span.kind, span.task = node, kind, task
        farm.state.spans += 1
    return start

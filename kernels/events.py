"""The event loop of one farm phase, over a tree of routes.

Node 0 is the master. The link between a node and its parent has two channels: 2 x node carries
messages down to the node, and 2 x node + 1 carries them up.
"""

import numpy as np

from farm.kernels.jit import helper, kernel

# A run of equal tasks. A broadcast is one task a worker, with no replies.
GROUP = np.dtype(
    [
        ("count", "i8"),
        ("work", "f8"),  # Seconds at speed 1.
        ("sends", "i8"),  # Messages to the worker,
        ("send_size", "f8"),  # and the bytes of each.
        ("replies", "i8"),
        ("reply_size", "f8"),
    ]
)
NODE = np.dtype(
    [
        ("parent", "i4"),
        ("first_child", "i4"),  # Its children are `children[first_child:last_child + 1]`.
        ("last_child", "i4"),
        ("place", "i4"),  # Its place in a depth-first walk.
        ("speed", "f8"),
        ("byte_time", "f8"),  # The rest describe the link to its parent.
        ("duplex_byte_time", "f8"),
        ("latency", "f8"),
    ],
    align=True,
)
# What the loop adds up for each node and for the link to its parent.
USE = np.dtype([("tasks", "i8"), ("busy", "f8"), ("down", "f8"), ("up", "f8"), ("both", "f8")])
SPAN = np.dtype([("start", "f8"), ("end", "f8"), ("node", "i4"), ("kind", "i4"), ("task", "i8")])
COMPUTE, SEND, RECEIVE = range(3)

_MESSAGE = np.dtype(
    [
        ("size", "f8"),
        ("tail", "f8"),  # When its last byte reaches `node`.
        ("task", "i4"),
        ("group", "i4"),
        ("worker", "i4"),
        ("node", "i4"),
        ("following", "i4"),  # How many more messages its task has in this direction.
        ("next", "i4"),  # In a channel's queue, or among the unused.
        ("upward", "?"),
    ],
    align=True,
)
_CHANNEL = np.dtype([("free", "f8"), ("first", "i4"), ("last", "i4")])
# Equal times keep the order in which they were scheduled, so that a run repeats exactly.
_EVENT = np.dtype([("time", "f8"), ("order", "i8"), ("kind", "i4"), ("subject", "i4")])
_SENT, _ARRIVED, _COMPUTED, _FREED = range(4)
_COUNTERS = np.dtype(
    [(name, "i8") for name in ("events", "order", "messages", "unused", "spans", "task", "group")]
    + [("left_in_group", "i8"), ("master_free", "f8")]
)


@kernel
def run_phase(
    groups: np.ndarray,
    nodes: np.ndarray,
    children: np.ndarray,
    workers: int,
    prefetch: int,
    overhead: float,
    header: float,
    cut_through: bool,
    in_flight: int,
    use: np.ndarray,
    spans: np.ndarray,
) -> tuple[float, int]:
    """Run the tasks from time 0. Return the time of the end, and how many spans were recorded.

    `in_flight` bounds the messages that exist at once. Busy times are added to `use`. Spans are
    recorded unless `spans` is empty; it needs room for each task twice and each reply.
    """
    messages = np.empty(in_flight, _MESSAGE)
    heap = np.empty(in_flight + 2 * len(nodes), _EVENT)
    channels = np.empty(2 * len(nodes), _CHANNEL)
    for channel in range(len(channels)):
        channels[channel].free = 0.0
        channels[channel].first = -1
    node_free = np.zeros(len(nodes))
    duplex_free = np.zeros(len(nodes))
    state = np.zeros(1, _COUNTERS)[0]
    state.unused = -1
    state.left_in_group = groups[0].count

    for slot in range(workers * prefetch):
        if state.group == len(groups):
            break
        _dispatch(1 + slot % workers, groups, overhead, messages, heap, use, spans, state)

    now = 0.0
    while state.events:
        now, kind, subject = _pop(heap, state)
        if kind == _FREED:
            channel = subject
        else:
            message = messages[subject]
            if kind != _ARRIVED:
                message.tail = now
                if message.following:
                    _follow(subject, now + overhead * (kind == _SENT), kind, messages, heap, state)
            node = message.node
            if message.upward and node == 0:
                start = max(now, state.master_free)
                _occupy_master(start, overhead, RECEIVE, message.task, use, spans, state)
                worker, last = message.worker, message.following == 0
                _discard(subject, messages, state)
                if last and state.group < len(groups):
                    _dispatch(worker, groups, overhead, messages, heap, use, spans, state)
                continue
            if not message.upward and node == message.worker:
                group = groups[message.group]
                if message.following or not group.replies:
                    _discard(subject, messages, state)
                    continue
                start, duration = max(now, node_free[node]), group.work / nodes[node].speed
                node_free[node] = start + duration
                use[node].tasks += 1
                use[node].busy += duration
                _record(start, start + duration, node, COMPUTE, message.task, spans, state)
                message.upward = True
                message.size = group.reply_size
                message.following = group.replies - 1
                _push(start + duration, _COMPUTED, subject, heap, state)
                continue

            if message.upward:
                channel = 2 * node + 1
            else:
                channel = 2 * _child_towards(node, message.worker, nodes, children)
            queue = channels[channel]
            message.next = -1
            if queue.first >= 0:
                messages[queue.last].next = subject
                queue.last = subject
                continue
            queue.first = queue.last = subject
            if queue.free > now:
                _push(queue.free, _FREED, channel, heap, state)
                continue

        # The channel is free, so the first message of its queue goes on the wire.
        queue, far = channels[channel], channel // 2
        link, subject = nodes[far], queue.first
        message = messages[subject]
        start, wire = now, message.size * link.byte_time
        if link.duplex_byte_time:
            start = max(now, duplex_free[far])
            duplex_free[far] = start + message.size * link.duplex_byte_time
            use[far].both += message.size * link.duplex_byte_time
        queue.free = max(start + wire, message.tail)
        message.tail = queue.free + link.latency
        if message.upward:
            use[far].up += wire
            message.node, goal = link.parent, 0
        else:
            use[far].down += wire
            message.node, goal = far, message.worker
        arrival = message.tail
        if cut_through and message.node != goal:
            arrival = start + header * link.byte_time + link.latency
        _push(arrival, _ARRIVED, subject, heap, state)
        queue.first = message.next
        if queue.first >= 0:
            _push(queue.free, _FREED, channel, heap, state)
    return max(now, state.master_free), state.spans


@helper
def _dispatch(
    worker: int,
    groups: np.ndarray,
    overhead: float,
    messages: np.ndarray,
    heap: np.ndarray,
    use: np.ndarray,
    spans: np.ndarray,
    state: np.record,
) -> None:
    """The master sends the next task as soon as it has done what it is committed to."""
    group, start = groups[state.group], state.master_free
    _occupy_master(start, overhead * group.sends, SEND, state.task, use, spans, state)
    subject = _new_message(messages, state)
    message = messages[subject]
    message.size, message.following, message.upward = group.send_size, group.sends - 1, False
    message.task, message.group, message.worker, message.node = state.task, state.group, worker, 0
    _push(start + overhead, _SENT, subject, heap, state)
    state.task += 1
    state.left_in_group -= 1
    if state.left_in_group == 0:
        state.group += 1
        if state.group < len(groups):
            state.left_in_group = groups[state.group].count


@helper
def _follow(
    subject: int, time: float, kind: int, messages: np.ndarray, heap: np.ndarray, state: np.record
) -> None:
    """Schedule the next message of the same task. One at a time keeps the heap small."""
    follower = _new_message(messages, state)
    messages[follower] = messages[subject]
    messages[follower].following -= 1
    _push(time, kind, follower, heap, state)


@helper
def _child_towards(node: int, worker: int, nodes: np.ndarray, children: np.ndarray) -> int:
    if nodes[worker].parent == node:
        return worker
    low, high = nodes[node].first_child, nodes[node].last_child
    while low < high:
        middle = (low + high + 1) // 2
        if nodes[children[middle]].place <= nodes[worker].place:
            low = middle
        else:
            high = middle - 1
    return children[low]


@helper
def _occupy_master(
    start: float,
    duration: float,
    kind: int,
    task: int,
    use: np.ndarray,
    spans: np.ndarray,
    state: np.record,
) -> None:
    state.master_free = start + duration
    use[0].busy += duration
    if duration:
        _record(start, start + duration, 0, kind, task, spans, state)


@helper
def _record(
    start: float, end: float, node: int, kind: int, task: int, spans: np.ndarray, state: np.record
) -> None:
    if len(spans):
        span = spans[state.spans]
        span.start, span.end, span.node, span.kind, span.task = start, end, node, kind, task
        state.spans += 1


@helper
def _new_message(messages: np.ndarray, state: np.record) -> int:
    subject = state.unused
    if subject >= 0:
        state.unused = messages[subject].next
        return subject
    state.messages += 1
    return state.messages - 1


@helper
def _discard(subject: int, messages: np.ndarray, state: np.record) -> None:
    messages[subject].next = state.unused
    state.unused = subject


@helper
def _push(time: float, kind: int, subject: int, heap: np.ndarray, state: np.record) -> None:
    hole = state.events
    while hole and heap[(hole - 1) >> 1].time > time:
        heap[hole] = heap[(hole - 1) >> 1]
        hole = (hole - 1) >> 1
    event = heap[hole]
    event.time, event.order, event.kind, event.subject = time, state.order, kind, subject
    state.events += 1
    state.order += 1


@helper
def _pop(heap: np.ndarray, state: np.record) -> tuple[float, int, int]:
    earliest = heap[0].time, heap[0].kind, heap[0].subject
    state.events -= 1
    last, hole = heap[state.events], 0
    while 2 * hole + 1 < state.events:
        left = 2 * hole + 1
        child = left + int(_before(heap[left + 1], heap[left]))
        if not _before(heap[child], last):
            break
        heap[hole] = heap[child]
        hole = child
    heap[hole] = last
    return earliest


@helper
def _before(event: np.record, other: np.record) -> bool:
    return (event.time < other.time) | ((event.time == other.time) & (event.order < other.order))

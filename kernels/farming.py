"""The event loop of one farm phase. Its schedule is the real pools' own code."""

import numpy as np

from farm.kernels.events import Queue, heap_pop, heap_push, schedule
from farm.kernels.farm_state import (
    COMPUTE,
    LOST,
    RECEIVE,
    SEND,
    Farm,
    measure,
    occupy,
    time_to_failure,
    work_through,
)
from farm.kernels.jit import helper
from farm.kernels.transport import (
    AT_ONCE,
    DELIVERED,
    FINISHED,
    FIRST_OWN_KIND,
    PAUSED,
    SPACED,
    Network,
    advance,
    post,
    resumable_kernel,
)
from farm.pools.schedule import (
    AUTO,
    HAND_BACK_SLICES,
    LARGE_BYTES,
    STUCK_SLICES,
    auto_size,
    chunk_size,
    pacing_window,
    prefetch,
    slice_seconds,
)

_auto_size = helper(auto_size)
_chunk_size = helper(chunk_size)
_pacing_window = helper(pacing_window)
_prefetch = helper(prefetch)
_slice_seconds = helper(slice_seconds)

_ACKNOWLEDGED, _ANNOUNCED = FIRST_OWN_KIND, FIRST_OWN_KIND + 1
_SENDS, _RESULTS = range(2)
_MOST_SPANS_PER_STEP = 2


@resumable_kernel
def run_farm(
    states: np.ndarray,
    groups: np.ndarray,
    workers: np.ndarray,
    chunks: np.ndarray,
    returned: np.ndarray,
    wanting: np.ndarray,
    pacing: np.ndarray,
    spans: np.ndarray,
    nodes: np.ndarray,
    children: np.ndarray,
    channels: np.ndarray,
    messages: np.ndarray,
    traffic: np.ndarray,
    heap: np.ndarray,
    rings: np.ndarray,
    lanes: np.ndarray,
    counts: np.ndarray,
) -> bool:
    """Go on until the phase ends, and say if it has.

    It returns early when the steps run out, or when `returned` or `spans` is full. Spans are
    recorded unless `spans` is empty.
    """
    queue = Queue(heap, rings, lanes, counts[0])
    network = Network(nodes, children, channels, messages, traffic[0], queue)
    state = states[0]
    farm = Farm(state, groups, workers, chunks, returned, wanting, pacing, spans)
    most_spans = len(spans) - _MOST_SPANS_PER_STEP if len(spans) else 0
    while state.spans <= most_spans and state.returned < len(returned):
        node = _longest_waiting(farm) if state.remaining else 0
        if node:
            if network.traffic.steps_left <= 0:
                break
            _hand_out(farm, network, node)
            continue
        if state.owed:
            occupy(farm, 0, 0.0, state.owed, RECEIVE, -1)
            state.owed = 0.0
        kind, subject = advance(network)
        now = network.traffic.now
        if kind == DELIVERED:
            message = messages[subject]
            if message.content < 0:
                _take_back_rest(farm, network, -message.content)
            elif message.goal == 0:
                _receive(farm, network, message.content, message.following == 0)
            elif not message.following:
                _compute(farm, network, message.content)
        elif kind == _ACKNOWLEDGED:
            occupy(farm, 0, now, network.traffic.overhead, RECEIVE, -1)
            _note_delivery(farm, _SENDS, now - chunks[subject].left_at)
            state.blocked = 0
        elif kind == _ANNOUNCED:
            chunks[subject].next = 0
            if state.first_result:
                chunks[state.last_result].next = subject
            else:
                state.first_result = subject
            state.last_result = subject
        elif kind == PAUSED:
            break
        elif kind == FINISHED:
            return True
        while state.first_result and pacing[_RESULTS].under_way < pacing[_RESULTS].window:
            number = state.first_result
            chunk = chunks[number]
            state.first_result, chunk.left_at = chunk.next, now
            pacing[_RESULTS].under_way += 1
            leaves = now + workers[chunk.worker].one_way
            post(network, leaves, AT_ONCE, chunk.worker, 0, chunk.replies, chunk.receive, number)
    return False


@helper
def _longest_waiting(farm: Farm) -> int:
    """The worker that has wanted a chunk for longest and can be sent one, or 0."""
    near, far = farm.wanting[0].first, 0 if farm.state.blocked else farm.wanting[1].first
    if near and far:
        return near if farm.workers[near].wanting_since < farm.workers[far].wanting_since else far
    return near + far


@helper
def _hand_out(farm: Farm, network: Network, node: int) -> None:
    """Send the next chunk to the worker at the head of its queue."""
    state, traffic = farm.state, network.traffic
    worker = farm.workers[node]
    if worker.held < state.depth:
        total, workers = farm.groups[len(farm.groups) - 1].end, len(farm.workers) - 1
        count = _chunk_size(
            state.schedule, state.wanted, total, state.remaining, workers, state.handed_out
        )
        first, group, available = state.next_task, state.next_group, total - state.next_task
        if state.returned:
            oldest = farm.returned[0]
            first, group, available = int(oldest.time), oldest.kind, oldest.subject
            count = count if state.schedule == AUTO else available  # A lost chunk goes out whole.
        count = min(count, available)
        size, sends, next_group = measure(farm.groups, group, first, count)
        traffic.steps_left -= 1 + (next_group - group) // 8
        if _is_paced(state, node, size):
            if farm.pacing[_SENDS].under_way >= farm.pacing[_SENDS].window:
                state.blocked = 1
                return
            farm.pacing[_SENDS].under_way += 1

        if not state.returned:
            state.next_task, state.next_group = first + count, next_group
            state.handed_out += 1
        elif count < available:
            oldest = farm.returned[0]
            oldest.time, oldest.kind, oldest.subject = first + count, next_group, available - count
        else:
            heap_pop(farm.returned, state.returned)
            state.returned -= 1
        state.remaining -= count
        number = state.unused
        if number:
            state.unused = farm.chunks[number].next
        else:
            number = state.slots = state.slots + 1
        chunk = farm.chunks[number]
        chunk.first, chunk.group, chunk.count = first, group, count
        chunk.worker, chunk.send = node, size
        chunk.left_at = occupy(farm, 0, traffic.now, traffic.overhead * sends, SEND, first)
        post(network, chunk.left_at + traffic.overhead, SPACED, 0, node, sends, size, number)
        worker.held += 1
        state.blocked = 0
    farm.wanting[int(node >= state.first_paced_worker)].first, worker.next = worker.next, -1
    _want(farm, node)


@helper
def _compute(farm: Farm, network: Network, number: int) -> None:
    """A worker has all of a chunk. It runs the tasks when it is free, and sends one answer."""
    state, chunk, now = farm.state, farm.chunks[number], network.traffic.now
    worker = farm.workers[chunk.worker]
    if _is_paced(state, chunk.worker, chunk.send):
        schedule(network.queue, now + worker.one_way, _ACKNOWLEDGED, number)
    slice_s = _slice_seconds(state.round_trip) if state.schedule == AUTO else np.inf
    work_through(farm.groups, chunk, worker.speed, HAND_BACK_SLICES * slice_s)
    if not chunk.replies:
        return
    seconds, kind = chunk.seconds, COMPUTE
    life = time_to_failure(state) if state.mtbf < np.inf else np.inf
    if chunk.done < chunk.count and min(seconds, life) > STUCK_SLICES * slice_s:
        # The unstarted tasks go back ahead of the answer, in a message with a negative label.
        leaves = max(now, worker.free) + STUCK_SLICES * slice_s
        post(network, leaves, AT_ONCE, chunk.worker, 0, 1, 0.0, -number)
        chunk.send = chunk.send * chunk.done / chunk.count
        chunk.count, chunk.rest = chunk.done, chunk.count - chunk.done
    if life < seconds:
        seconds, kind = life, LOST
        chunk.done, chunk.receive, chunk.replies = 0, 0.0, 1
        state.failures += 1
    end = occupy(farm, chunk.worker, now, seconds, kind, chunk.first) + seconds
    worker.free += state.startup * (kind == LOST)
    worker.tasks += chunk.done
    if _is_paced(state, chunk.worker, chunk.receive):
        schedule(network.queue, end + worker.one_way, _ANNOUNCED, number)
    else:
        post(network, end, AT_ONCE, chunk.worker, 0, chunk.replies, chunk.receive, number)


@helper
def _receive(farm: Farm, network: Network, number: int, last: bool) -> None:
    """The master reads one message of an answer."""
    state, chunk, now = farm.state, farm.chunks[number], network.traffic.now
    occupy(farm, 0, now, network.traffic.overhead, RECEIVE, chunk.first)
    if not last:
        return
    if _is_paced(state, chunk.worker, chunk.receive):
        _note_delivery(farm, _RESULTS, now - chunk.left_at)
    left = chunk.count - chunk.done
    if left:
        _put_back(farm, chunk, chunk.done, left)
    if state.schedule == AUTO and chunk.done:
        size, trip = max(chunk.send, chunk.receive), state.round_trip
        workers, slice_s = len(farm.workers) - 1, _slice_seconds(trip)
        state.wanted = _auto_size(state.wanted, chunk.done, left, chunk.seconds, size, slice_s)
        depth = _prefetch(chunk.seconds, size, trip, state.remaining, workers)
        state.depth = max(depth, state.prefetch)
    state.answered += 1
    state.owed += chunk.done * state.master_seconds
    state.blocked = 0
    farm.workers[chunk.worker].held -= 1
    _want(farm, chunk.worker)
    chunk.next, state.unused = state.unused, number


@helper
def _take_back_rest(farm: Farm, network: Network, number: int) -> None:
    """The master learns that a worker, which is stuck in a slow task, will start no more."""
    chunk = farm.chunks[number]
    occupy(farm, 0, network.traffic.now, network.traffic.overhead, RECEIVE, chunk.first)
    _put_back(farm, chunk, chunk.count, chunk.rest)
    farm.state.wanted, farm.state.blocked = 1, 0


@helper
def _put_back(farm: Farm, chunk: np.record, kept: int, count: int) -> None:
    """The `count` tasks that follow the first `kept` of a chunk wait at the master again."""
    state, group = farm.state, measure(farm.groups, chunk.group, chunk.first, kept)[2]
    heap_push(farm.returned, state.returned, float(chunk.first + kept), 0, group, count)
    state.returned += 1
    state.remaining += count


@helper
def _want(farm: Farm, node: int) -> None:
    """Queue a worker that has room for another chunk."""
    state, worker = farm.state, farm.workers[node]
    if worker.next < 0 and worker.held < state.depth:
        queue = farm.wanting[int(node >= state.first_paced_worker)]
        if queue.first:
            farm.workers[queue.last].next = node
        else:
            queue.first = node
        state.requests += 1
        queue.last, worker.next, worker.wanting_since = node, 0, state.requests


@helper
def _is_paced(state: np.record, node: int, size: float) -> bool:
    return node >= state.first_paced_worker and size >= LARGE_BYTES


@helper
def _note_delivery(farm: Farm, direction: int, seconds: float) -> None:
    pacing = farm.pacing[direction]
    pacing.under_way -= 1
    pacing.window = _pacing_window(pacing.window, seconds, farm.state.round_trip)

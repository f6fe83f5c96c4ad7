"""Messages on their way through a tree of routes, whose root is the master, node 0.

The link between a node and its parent has two channels: 2 x node carries messages down to the node,
and 2 x node + 1 carries them up.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from farm.kernels.events import Queue, new_queue, schedule, schedule_hop, take_earliest, unsigned
from farm.kernels.jit import helper, kernel

NODE = np.dtype(
    [
        ("parent", "i4"),
        ("first_child", "i4"),  # Its children are `children[first_child:last_child + 1]`.
        ("last_child", "i4"),
        ("place", "i4"),  # Its place in a depth-first walk.
        ("byte_time", "f8"),  # The rest describe the link to its parent.
        ("duplex_byte_time", "f8"),
        ("latency", "f8"),
    ]
)
# `first` and `last` are the ends of its queue of messages. No message has the number 0.
CHANNEL = np.dtype(
    [("free", "f8"), ("duplex_free", "f8"), ("bytes", "f8"), ("first", "i4"), ("last", "i4")]
)
MESSAGE = np.dtype(
    [
        ("size", "f8"),
        ("tail", "f8"),  # When its last byte reaches `node`.
        ("content", "i4"),  # The sender's own label.
        ("node", "i4"),
        ("turn", "i4"),  # It travels up as far as this node, and then down
        ("goal", "i4"),  # to this one.
        ("following", "i4"),  # How many more messages have the same content.
        ("next", "i4"),  # In a channel's queue, or among the unused.
        ("upward", "?"),
    ],
    align=True,
)
TRAFFIC = np.dtype(
    [(name, "f8") for name in ("now", "overhead", "header")]
    + [(name, "i8") for name in ("cut_through", "steps_left", "messages", "unused", "posted")]
)

# What `advance` returns. A kernel's own kinds of event start at FIRST_OWN_KIND.
PAUSED, FINISHED, DELIVERED = -3, -2, -1
# The events of messages. A sender's messages leave one overhead apart, or all at once.
SPACED, AT_ONCE, _ARRIVED, _FREED, FIRST_OWN_KIND = range(5)


class Network(NamedTuple):
    nodes: np.ndarray
    children: np.ndarray
    channels: np.ndarray
    messages: np.ndarray
    traffic: np.record
    queue: Queue


def new_traffic(nodes: int, most_messages: int, most_timers: int) -> tuple[np.ndarray, ...]:
    """The channels, messages and traffic record of an idle network, and the arrays of its queue."""
    channels, messages = np.zeros(2 * nodes, CHANNEL), np.empty(most_messages + 2, MESSAGE)
    queue = new_queue(most_messages + min(most_messages, 2 * nodes) + most_timers)
    return channels, messages, np.zeros(1, TRAFFIC), *queue


def resumable_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel whose state is all in its arguments, so that it can return and be called again.

    It allocates nothing, so numba need not count references, which would take most of its time.
    """
    compiled: Any = kernel(function)
    compiled.targetoptions["_nrt"] = False
    return compiled


@helper
def post(
    network: Network,
    time: float,
    pace: int,
    source: int,
    goal: int,
    count: int,
    size: float,
    content: int,
) -> None:
    """Send `size` bytes as `count` messages, of which the first leaves at `time`."""
    nodes, turn, other = network.nodes, source, goal
    while turn and other and turn != other:
        if nodes[turn].place > nodes[other].place:
            turn = nodes[turn].parent
        else:
            other = nodes[other].parent
    subject = _new_message(network)
    message = network.messages[subject]
    message.size, message.following = size / count + network.traffic.header, count - 1
    message.node, message.turn, message.goal = source, min(turn, other), goal
    message.content, message.upward = content, True
    network.traffic.posted += count
    schedule(network.queue, time, pace, subject)


@helper
def advance(network: Network) -> tuple[int, int]:
    """Move messages until something happens that the caller must act on. Return (kind, subject).

    The subject of DELIVERED is the message, which stays valid until the next `post`.
    """
    messages, channels, traffic = network.messages, network.channels, network.traffic
    while traffic.steps_left > 0:
        traffic.steps_left -= 1
        now, kind, subject = take_earliest(network.queue)
        if now == np.inf:
            return FINISHED, 0
        traffic.now = now
        if kind >= FIRST_OWN_KIND:
            return kind, subject
        channel = subject
        if kind != _FREED:
            message = messages[unsigned(subject)]
            if kind != _ARRIVED:
                message.tail = now
                if message.following:  # Scheduling one at a time keeps the heap small.
                    follower = _new_message(network)
                    messages[unsigned(follower)] = message
                    messages[unsigned(follower)].following -= 1
                    leaves = now + traffic.overhead * (kind == SPACED)
                    schedule(network.queue, leaves, kind, follower)
            if message.node == message.goal:
                message.next, traffic.unused = traffic.unused, subject
                return DELIVERED, subject
            message.upward &= message.node != message.turn
            if message.upward:
                channel = 2 * message.node + 1
            else:
                channel = 2 * _child_towards(network, message.node, message.goal)
            waiting = channels[unsigned(channel)]
            message.next = 0
            if waiting.first:
                messages[unsigned(waiting.last)].next = subject
                waiting.last = subject
                continue
            waiting.first = waiting.last = subject
            if waiting.free > now:
                schedule(network.queue, waiting.free, _FREED, channel)
                continue
        _transmit(network, channel, now)
    return PAUSED, 0


@helper
def _transmit(network: Network, number: int, now: float) -> None:
    """The channel is free, so the first message of its queue goes on the wire."""
    channel, far = network.channels[unsigned(number)], number >> 1
    link, subject = network.nodes[unsigned(far)], channel.first
    message, start = network.messages[unsigned(subject)], now
    if link.duplex_byte_time:
        both = network.channels[unsigned(2 * far)]
        start = max(now, both.duplex_free)
        both.duplex_free = start + message.size * link.duplex_byte_time
    channel.bytes += message.size
    channel.free = max(start + message.size * link.byte_time, message.tail)
    message.tail = arrival = channel.free + link.latency
    message.node = link.parent if message.upward else far
    if network.traffic.cut_through and message.node != message.goal:
        arrival = start + network.traffic.header * link.byte_time + link.latency
    if start > now:  # In a lane, it would be in the way of all the hops that follow.
        schedule(network.queue, arrival, _ARRIVED, subject)
    elif message.upward:  # A branch, so that the processor need not wait to know the lane.
        schedule_hop(network.queue, 1, arrival, _ARRIVED, subject)
    else:
        schedule_hop(network.queue, 0, arrival, _ARRIVED, subject)
    channel.first = message.next
    if channel.first:
        schedule(network.queue, channel.free, _FREED, number)


@helper
def _child_towards(network: Network, node: int, goal: int) -> int:
    nodes, children = network.nodes, network.children
    if nodes[unsigned(goal)].parent == node:
        return goal
    low, high = nodes[unsigned(node)].first_child, nodes[unsigned(node)].last_child
    while low < high:
        middle = (low + high + 1) // 2
        if nodes[unsigned(children[unsigned(middle)])].place <= nodes[unsigned(goal)].place:
            low = middle
        else:
            high = middle - 1
    return children[unsigned(low)]


@helper
def _new_message(network: Network) -> int:
    traffic = network.traffic
    subject = traffic.unused
    if subject:
        traffic.unused = network.messages[unsigned(subject)].next
        return subject
    traffic.messages += 1
    return traffic.messages

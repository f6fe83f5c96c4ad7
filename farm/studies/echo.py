"""The delay and the bandwidth between any two ranks, from the time of messages there and back."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from statistics import median
from typing import Any

from farm.pools.channel import Channel

ROUND_TRIPS = 40  # in one sample of a delay
SAMPLE_S = 0.1
_SMALLEST, LARGEST = 1 << 14, 1 << 22  # messages, in bytes
_ECHO, _MEASURE, _STOP = range(3)


def echo_in_turn(pairs: Sequence[Sequence[int]], comm: Any) -> list[tuple[float, float]]:
    """Called on every rank. The master returns each pair's delay and bandwidth."""
    channel, samples = Channel(comm), []
    if comm.rank:
        _serve(channel, until=None)
    else:
        for first, second in pairs:
            if first:
                channel.send(first, _MEASURE, second)
            samples.append(_serve(channel, until=first) if first else _measure(channel, second))
        for rank in range(1, comm.size):
            channel.send(rank, _STOP)
    channel.flush()
    return samples


def link_figures(echo_time: Callable[[int], float]) -> tuple[float, float]:
    """The delay and the bandwidth of a link, given the time of an echo of so many bytes."""
    delay, size = median(echo_time(0) for _ in range(ROUND_TRIPS)) / 2, _SMALLEST
    while (once := echo_time(size)) < SAMPLE_S and size < LARGEST:
        size *= 2
    repeats = range(1 if once > SAMPLE_S / 2 else 3)
    short, long = (median(echo_time(length) for _ in repeats) for length in (size // 4, size))
    # A slope, so that neither a fixed cost nor a traffic shaper's free burst counts. A link that
    # is all latency shows none; then the whole time gives a lower bound.
    return delay, 2 * (size - size // 4) / (long - short) if long > short else 2 * size / long


def timed(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _measure(channel: Channel, peer: int) -> tuple[float, float]:
    def echo(payload: memoryview) -> None:
        channel.send(peer, _ECHO, None, [payload])
        _serve(channel, until=peer)

    zeros = memoryview(bytearray(LARGEST))
    return link_figures(lambda size: timed(partial(echo, zeros[:size])))


def _serve(channel: Channel, until: int | None) -> Any:
    """Answer other ranks until the rank `until` replies or the master says stop."""
    while True:
        if not (message := channel.receive(1.0)):
            continue
        if message.source == until or message.tag == _STOP:
            return message.content
        if message.tag == _MEASURE:
            channel.send(0, _MEASURE, _measure(channel, message.content))
        else:
            channel.send(message.source, _ECHO, None, message.parts)

"""Measures the links and the master of a running MPI job, and describes them as a topology.

Messages take the pool's own path, so the figures are those that a farm meets: MPI's costs together
with pickling and polling.
"""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from statistics import median, median_high, quantiles
from typing import Any

from farm.model.topology import Topology
from farm.pools.base import Rules
from farm.pools.mpi import MpiPool
from farm.pools.schedule import LARGE_BYTES
from farm.studies.echo import LARGEST, ROUND_TRIPS, SAMPLE_S, echo_in_turn, timed

SAMPLES = 5  # of each figure
_ECHOES = 24  # in one sample of the duplex limit
# TCP's limit depends on the size of the messages, so those of each sample take a different time.
_ECHO_S = (0.005, 0.01, 0.02, 0.04, 0.08)
_STREAMS = 4  # As many large messages as the pool keeps under way, in both directions together.

ORIGINS = {
    "bandwidth": "the extra bytes of a long message over its extra time",
    "latency": "an empty task's round trip, less the master's time, over its four hops",
    "duplex": "the bytes per second that several nodes echo at once",
    "local_bandwidth": "as bandwidth, between two ranks of one node",
    "local_latency": "half of an empty round trip between two ranks of one node",
    "overhead": "the master's time per message while it farms empty tasks",
    "operation_time": "the time of a first-layer batch, over its counted operations",
}


@dataclass(frozen=True)
class Figure:
    value: float  # the median of the samples
    spread: float  # their interquartile range, as a share of the median

    @classmethod
    def of(cls, samples: Sequence[float]) -> Figure:
        if len(samples) == 1 or not median(samples):
            return cls(median(samples), 0.0)
        low, middle, high = quantiles(samples, method="inclusive")
        return cls(middle, (high - low) / middle)


def measure_links(pool: MpiPool) -> Topology:
    """The pool's ranks as a topology, without a compute rate."""
    return describe(pool.nodes, measure_figures(pool))


def describe(nodes: Sequence[Sequence[int]], figures: dict[str, Figure]) -> Topology:
    """Nodes behind one switch. On a single node, the switch stands for the master's copying."""
    origins = {"shape": "assumed: all messages to other nodes share the master's one link"}
    for key, figure in figures.items():
        origins[key] = f"measured, with a spread of {figure.spread:.0%}: {ORIGINS[key]}"
    values: dict[str, Any] = {key: figure.value for key, figure in figures.items()}
    if len(nodes) > 1:
        values["workers_with_master"] = len(nodes[0]) - 1
        values["workers_per_node"] = median_high(map(len, nodes[1:]))
    return Topology(
        name="calibrated",
        shape="switch",
        workers=sum(map(len, nodes)) - 1,
        routing="cut-through",
        messages="batch",
        origins=origins,
        **values,
    )


def measure_figures(pool: MpiPool) -> dict[str, Figure]:
    """The topology's keys for links and for the master. Each sample takes the next node."""
    pool.drain()
    nodes = pool.nodes
    others = [node[-1] for node in nodes[1:] or nodes]
    peers = [others[sample * len(others) // SAMPLES] for sample in range(SAMPLES)]
    figures = {"bandwidth": _between(pool, [(0, peer) for peer in peers])[1]}
    local_latency = 0.0
    if len(nodes) > 1 and (shared := [node for node in nodes if len(node) > 1]):
        pairs = [shared[sample % len(shared)][:2] for sample in range(SAMPLES)]
        figures["local_latency"], figures["local_bandwidth"] = _between(pool, pairs)
        local_latency = figures["local_latency"].value

    trips = Figure.of([_round_trip(pool, peer - 1) for peer in peers])
    figures["overhead"] = _overhead(pool, trips.value)
    on_links = trips.value - 2 * (figures["overhead"].value + local_latency)
    figures["latency"] = Figure(max(0.0, on_links) / 4, trips.spread)

    if sum(map(len, nodes[1:])) >= _STREAMS:
        one_way = figures["bandwidth"].value
        rates = [_echo_rate(pool, one_way, seconds) for seconds in _ECHO_S]
        figures["duplex"] = Figure.of([min(max(rate, one_way), 2 * one_way) for rate in rates])
    return figures


def _between(pool: MpiPool, pairs: Sequence[Sequence[int]]) -> tuple[Figure, Figure]:
    """The delay and the bandwidth between ranks, with one sample from each pair."""
    delays, bandwidths = zip(*pool.on_every_rank(partial(echo_in_turn, pairs)), strict=True)
    return Figure.of(delays), Figure.of(bandwidths)


def _round_trip(pool: MpiPool, worker: int) -> float:
    def once() -> None:
        pool.submit(worker, _echo, b"")
        pool.collect()

    return median(timed(once) for _ in range(ROUND_TRIPS))


def _echo(payload: bytes) -> bytes:
    return payload


def _echo_afar(masters_host: str, pause_s: float, payload: bytes) -> bytes:
    """An echo, from which the workers on the master's own node sit out."""
    if os.uname().nodename != masters_host:
        return payload
    time.sleep(pause_s)
    return b""


def _echo_rate(pool: MpiPool, bandwidth: float, seconds: float) -> float:
    """What the master's link carries in both directions together, when both are kept full."""
    size = int(min(max(bandwidth * seconds, 2 * LARGE_BYTES), LARGEST))
    items = [bytes(size)] * (_ECHOES + len(pool.nodes[0]) - 1)
    start = time.perf_counter()
    echo = partial(_echo_afar, os.uname().nodename, _ECHOES * size / bandwidth)
    run = pool.run(echo, items, Rules("dynamic"))
    arrivals = [time.perf_counter() - start for outcome in run if outcome.result]
    # Nothing comes back until the first message has gone out.
    return 2 * size * (len(arrivals) + 1) / arrivals[-1]


def _overhead(pool: MpiPool, round_trip: float) -> Figure:
    """The master's time per message, while it farms empty tasks one at a time."""

    def farm_time(tasks: int) -> float:
        run = pool.run(_echo, [b""] * tasks, Rules("dynamic", ordered=True, timed=False))
        return timed(lambda: list(run.answers))

    tasks = 4 * pool.workers
    while (seconds := farm_time(tasks)) < SAMPLE_S:
        tasks *= 2
    # With enough workers to hide the round trips, the master alone sets the pace. The farms are
    # long, so that waking the workers counts for little.
    if seconds / tasks > 3 * round_trip / pool.workers:
        tasks = int(tasks * 5 * SAMPLE_S / seconds) + tasks
        return Figure.of([farm_time(tasks) / (2 * tasks) for _ in range(SAMPLES)])
    kept, pool.log = pool.log, []
    try:
        busy = [farm_time(tasks) - pool.log[-1].waited_s for _ in range(SAMPLES)]
    finally:
        pool.log = kept
    return Figure.of([seconds / (2 * tasks) for seconds in busy])

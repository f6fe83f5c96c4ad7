"""Measures the links and the master of a running MPI job, and describes them as a topology.

Messages take the pool's own path, so the figures are those that a farm meets: MPI's costs together
with pickling and polling.
"""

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
_ROUNDS = 6  # of echoes in one sample of the duplex limit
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
    def of(cls, samples: Sequence[float]) -> "Figure":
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
    figures["overhead"] = Figure.of([_overhead(pool, trips.value) for _ in range(SAMPLES)])
    on_links = trips.value - 2 * (figures["overhead"].value + local_latency)
    figures["latency"] = Figure(max(0.0, on_links) / 4, trips.spread)

    distant = [rank - 1 for node in nodes[1:] for rank in node]
    if len(distant) >= _STREAMS:
        workers, one_way = (
            distant[:: len(distant) // _STREAMS][:_STREAMS],
            figures["bandwidth"].value,
        )
        rates = [_echo_rate(pool, workers, one_way) for _ in range(SAMPLES)]
        figures["duplex"] = Figure.of(
            [min(max(rate, 1.01 * one_way), 2 * one_way) for rate in rates]
        )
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


def _echo_rate(pool: MpiPool, workers: Sequence[int], bandwidth: float) -> float:
    """What the master's link carries in both directions together, when both are kept full."""
    payload = bytes(int(min(max(bandwidth * SAMPLE_S / 8, 2 * LARGE_BYTES), LARGEST)))
    for worker in workers:
        pool.submit(worker, _echo, payload)
    arrivals = []
    for _ in range(_ROUNDS * len(workers)):
        pool.submit(pool.collect()[0], _echo, payload)
        arrivals.append(time.perf_counter())
    for _ in workers:
        pool.collect()
    steady = arrivals[len(workers) - 1 :]  # The first round only fills the link.
    return 2 * len(payload) * (len(steady) - 1) / (steady[-1] - steady[0])


def _overhead(pool: MpiPool, round_trip: float) -> float:
    """The master's time per message, while it farms empty tasks one at a time."""

    def task_time(tasks: int) -> float:
        run = pool.run(_echo, [b""] * tasks, Rules("dynamic", ordered=True, timed=False))
        return timed(lambda: list(run.answers)) / tasks

    tasks = 2 * pool.workers
    tasks = max(tasks, int(2 * SAMPLE_S / task_time(tasks)))
    # With enough workers to hide the round trips, the master alone sets the pace.
    if (seconds := task_time(tasks)) > 3 * round_trip / pool.workers:
        return seconds / 2
    kept, pool.log = pool.log, []
    try:
        return (task_time(tasks) - pool.log[0].waited_s / tasks) / 2
    finally:
        pool.log = kept

"""Measures the links and the master of a running MPI job, and describes them as a topology.

Messages take the pool's own path, so the figures are those that a farm meets: MPI's costs together
with pickling and polling.
"""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import median, median_high, quantiles
from typing import Any

from farm.model.topology import Topology
from farm.pools.base import Rules
from farm.pools.mpi import MpiPool
from farm.studies.echo import ROUND_TRIPS, SAMPLE_S, echo_in_turn, timed

SAMPLES = 5  # of each figure
_PROBE_BYTES = 1000  # Enough to fill a slow link, and too little to be paced.

ORIGINS = {
    "bandwidth": "the extra bytes of a long message over its extra time",
    "latency": "an empty task's round trip, less the master's time, over its four hops",
    "header": "what short messages take on a full link beyond their own bytes",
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

    empty = [_flood(pool, 0) for _ in range(SAMPLES)]
    figures["overhead"] = Figure.of([busy / 2 for _, busy in empty])
    trips = Figure.of([_round_trip(pool, peer - 1) for peer in peers])
    on_links = trips.value - 2 * (figures["overhead"].value + local_latency)
    figures["latency"] = Figure(max(0.0, on_links) / 4, trips.spread)

    # A header shows only on a link that short messages can fill.
    bandwidth, distant = figures["bandwidth"].value, 1 - (len(nodes[0]) - 1) / pool.workers
    if distant == 1 and _PROBE_BYTES / bandwidth > median(each for each, _ in empty):
        carried = Figure.of([_flood(pool, _PROBE_BYTES)[0] * bandwidth for _ in range(SAMPLES)])
        figures["header"] = Figure(max(0.0, carried.value - _PROBE_BYTES), carried.spread)
    return figures


def _between(pool: MpiPool, pairs: Sequence[Sequence[int]]) -> tuple[Figure, Figure]:
    """The delay and the bandwidth between ranks, with one sample from each pair."""
    delays, bandwidths = zip(*pool.on_every_rank(partial(echo_in_turn, pairs)), strict=True)
    return Figure.of(delays), Figure.of(bandwidths)


def _nothing(item: bytes) -> None:
    """An empty task."""


def _round_trip(pool: MpiPool, worker: int) -> float:
    def once() -> None:
        pool.submit(worker, _nothing, b"")
        pool.collect()

    return median(timed(once) for _ in range(ROUND_TRIPS))


def _flood(pool: MpiPool, size: int) -> tuple[float, float]:
    """Farm empty tasks, one per message. Return the time per task, and the master's share of it."""

    def items() -> Iterator[bytes]:
        while time.perf_counter() < until:
            yield bytes(size)

    until = time.perf_counter() + 2 * SAMPLE_S
    kept, pool.log = pool.log, []
    try:
        with pool.run(_nothing, items(), Rules(schedule="dynamic", ordered=True)) as run:
            tasks = max(1, sum(len(answer.results) for answer in run.answers))
        (log,) = pool.log
    finally:
        pool.log = kept
    return (log.end - log.start) / tasks, (log.end - log.start - log.waited_s) / tasks

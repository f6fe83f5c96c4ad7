"""Refuses at once what would take too long, or too much memory, to simulate."""

import math

from farm.errors import InputError
from farm.model.machine import in_flight
from farm.model.steps import Step, as_run, steps_of
from farm.model.topology import Topology
from farm.model.variation import Variation
from farm.model.workload import Workload
from farm.pools.schedule import CHUNK_BYTES, MAX_CHUNK, SLICE_S

MAX_HOPS = 10_000_000_000
MAX_IN_FLIGHT = 20_000_000
MAX_RANDOM_TASKS = 20_000_000
MAX_SPANS = 10_000_000
# Setting up a phase takes about as long as this many hops.
_HOPS_PER_PHASE = 5_000


def check_size(workload: Workload, topology: Topology, variation: Variation | None = None) -> int:
    """Refuse what cannot be simulated. Return about how many hops one repeat's messages make."""
    if topology.operation_time is None and workload.counts_operations:
        raise InputError(
            f"the workload counts operations, but the topology {topology.name} has no "
            "operation_time; add that key or give --operation-time"
        )
    hops, depth = 0, float(topology.network.depth[1 : topology.workers + 1].mean())
    for step in _steps(workload, topology):
        hops += round(_likely_messages(step) * depth) + _HOPS_PER_PHASE
        if (count := in_flight(step, topology)) > MAX_IN_FLIGHT:
            raise InputError(
                f"{count:,} messages could be under way at once, and the limit is "
                f"{MAX_IN_FLIGHT:,}; use --messages batch or a smaller prefetch"
            )
        if variation and variation.cv and step.tasks > MAX_RANDOM_TASKS:
            raise InputError(
                f"{step.tasks:,} tasks have random times, and the limit is {MAX_RANDOM_TASKS:,}"
            )
    check_hops(hops)
    return hops


def check_hops(hops: int) -> None:
    if hops > MAX_HOPS:
        raise InputError(
            f"the messages would cross about {hops:,} links in all, and the limit is {MAX_HOPS:,}; "
            "use fewer tasks, points or repeats, or --messages batch"
        )


def check_timeline(workload: Workload, topology: Topology) -> None:
    """A chunk has a span to send it and one to run it, and one for each message of its answer."""
    count = sum(
        round((2 * step.tasks + step.counts @ step.groups["replies"]) / _likely_chunk(step))
        for step in _steps(workload, topology)
    )
    if count > MAX_SPANS:
        raise InputError(
            f"the trace would have {count:,} spans, and the limit is {MAX_SPANS:,}; use fewer tasks"
        )


def _steps(workload: Workload, topology: Topology) -> list[Step]:
    steps = steps_of(workload, as_run(workload, topology))
    return [step for step in steps if isinstance(step, Step)]


def _likely_messages(step: Step) -> float:
    return step.most_messages / _likely_chunk(step)


def _likely_chunk(step: Step) -> float:
    """Roughly the mean number of tasks in a chunk."""
    share = step.tasks / step.workers
    if step.schedule == "dynamic":
        return min(step.chunk, step.tasks)
    size = share if step.schedule == "static" else share / math.log2(2 + share)
    if step.schedule == "auto":
        largest = max(step.groups["send"].max(), step.groups["receive"].max(), 1)
        by_time = SLICE_S * step.tasks / step.work if step.work else math.inf
        size = min(size, MAX_CHUNK, by_time, CHUNK_BYTES / largest)
    return max(size, 1)

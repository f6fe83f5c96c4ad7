"""A topology and a workload in the emulator's terms, and what it refuses."""

import math
from itertools import count, cycle, islice, pairwise, takewhile

import numpy as np

from farm.errors import InputError
from farm.model.steps import Step, Wait, seeded_steps, steps_of
from farm.model.topology import Topology
from farm.model.variation import Variation
from farm.model.workload import Farm, Workload
from farm.pools.schedule import tree_child
from farm.studies.emulation.dispatch import Stage
from farm.studies.emulation.links import LinkRules
from farm.studies.emulation.processor import Machine

PACKET_WALL_S = 2e-3  # Records that leave within this time share a real message.
MAX_TASKS = 1_000_000
MAX_BYTES = 2_000_000_000  # of real data under way at once


def check_emulation(workload: Workload, topology: Topology, scale: float) -> None:
    """Refuse at once what cannot be emulated."""
    if not 1e-12 < scale < 1e12:
        raise InputError(f"--emulate takes real seconds per modelled second, above 0, not {scale}")
    if topology.mtbf < math.inf:
        raise InputError("--emulate has no failing workers, so it cannot go with mtbf")
    tasks = sum(phase.count for phase in workload.phases if isinstance(phase, Farm))
    if tasks > MAX_TASKS:
        raise InputError(f"--emulate runs at most {MAX_TASKS:,} tasks, and the job has {tasks:,}")
    for step in steps_of(workload, topology):
        if isinstance(step, Step) and (size := _most_bytes(step, topology)) > MAX_BYTES:
            raise InputError(
                f"--emulate sends real bytes, at most {MAX_BYTES:,} at once, and the phase "
                f"{step.name!r} could need {size:,.0f}"
            )


def plan_machine(topology: Topology, scale: float) -> Machine:
    network = topology.network
    nodes = range(len(network.names))
    return Machine(
        parents=tuple(map(int, network.parent)),
        links=tuple(_link_rules(topology, node) for node in nodes),
        speeds=(1.0, *islice(cycle(topology.speeds), len(nodes) - 1)),
        overhead=topology.overhead,
        packet_seconds=PACKET_WALL_S / scale,
    )


def plan_stages(workload: Workload, topology: Topology, variation: Variation) -> list[Stage]:
    """The phases, with the task times that the simulator draws for its first repeat."""
    steps = seeded_steps(steps_of(workload, topology), topology, variation, 0)
    return [_stage(step, topology) for step, _ in steps]


def baseline_seconds(workload: Workload, topology: Topology, stages: list[Stage]) -> float:
    """The time on one processor, which needs no emulation."""
    if baseline := workload.baseline:
        return topology.work_seconds(baseline.operations, baseline.seconds)
    serial = sum(stage.seconds for stage in stages if stage.kind == "serial")
    return serial + sum(task[0] for stage in stages for task in stage.tasks)


def _link_rules(topology: Topology, node: int) -> LinkRules:
    cut_through = topology.routing == "cut-through"
    if topology.network.local[node]:
        local = 1 / topology.local_bandwidth, 0.0, topology.local_latency
        return LinkRules(*local, topology.header, cut_through)
    bandwidth, latency = topology.bandwidth, topology.latency
    if listed := topology.network.listed_link(node):
        bandwidth = bandwidth if listed.bandwidth is None else listed.bandwidth
        latency = latency if listed.latency is None else listed.latency
    # A listed link's duplex limit is in the same proportion to its bandwidth as the topology's.
    limited = topology.duplex < 2 * topology.bandwidth
    duplex_byte_time = topology.bandwidth / topology.duplex / bandwidth if limited else 0.0
    return LinkRules(1 / bandwidth, duplex_byte_time, latency, topology.header, cut_through)


def _stage(step: Step | Wait, topology: Topology) -> Stage:
    if isinstance(step, Wait):
        return Stage(step.name, step.kind, step.seconds)
    groups = step.groups[["work", "send", "receive", "sends", "replies"]].tolist()
    runs = zip(groups, step.counts.astype(int).tolist(), strict=True)
    return Stage(
        step.name,
        step.kind,
        tasks=[task for task, equal in runs for _ in range(equal)],
        workers=step.workers,
        schedule=step.schedule,
        chunk=step.chunk,
        prefetch=topology.prefetch,
        seconds_per_result=step.master_seconds,
        first_remote=topology.workers_with_master + 1,
        paced=step.paced,
        relays=_relays(step.workers, topology) if step.along_tree else None,
    )


def _relays(workers: int, topology: Topology) -> dict[int, list[int]]:
    """Each computer's first processor passes a broadcast to other computers, then to its own."""
    firsts = [0, *range(topology.workers_with_master + 1, workers + 1, topology.workers_per_node)]
    relays = {}
    for computer, (first, end) in enumerate(pairwise([*firsts, workers + 1])):
        children = (tree_child(computer, turn, len(firsts)) for turn in count())
        others = [firsts[child] for child in takewhile(lambda child: child >= 0, children)]
        relays[first] = [*others, *range(first + 1, end)]
    return relays


def _most_bytes(step: Step, topology: Topology) -> float:
    """Roughly, what the tasks that are out at one time can hold."""
    out = step.tasks
    if step.schedule in ("dynamic", "auto"):
        out = min(out, step.workers * topology.prefetch * step.chunk)
    sizes = np.maximum(step.groups["send"], step.groups["receive"])
    return float(min(out * sizes.max(), sizes @ step.counts))

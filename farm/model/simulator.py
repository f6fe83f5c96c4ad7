"""Replays a workload on a topology, and says where the time went."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from farm.errors import InputError
from farm.kernels import events
from farm.kernels.events import SPAN, USE, run_phase
from farm.model.topology import Topology
from farm.model.wiring import along_routes, phase_groups, wire
from farm.model.workload import Broadcast, Farm, Serial, Workload, kind_of

# The kinds of span in a timeline.
COMPUTE, SEND, RECEIVE = events.COMPUTE, events.SEND, events.RECEIVE

MAX_HOPS = 2_000_000_000
MAX_IN_FLIGHT = 20_000_000
MAX_SPANS = 10_000_000

WORKERS, SERIAL, MASTER = "the workers", "serial work", "the master"
LATENCY, IMBALANCE = "link latency", "imbalance"
# A farm this efficient is limited by its workers, not by the little that it loses.
_EFFICIENT = 0.9
# A master or link busier than this explains all the time lost to messages.
_SATURATED = 0.8
_NO_SPANS = np.empty(0, SPAN)


@dataclass(frozen=True)
class PhaseTime:
    """`causes` divides the phase's seconds between the workers' share and what was lost."""

    name: str
    kind: str
    start_s: float
    seconds: float
    work_s: float
    messages: int
    causes: dict[str, float]

    @property
    def bottleneck(self) -> str:
        if not self.seconds:
            return "nothing"
        return _bottleneck(self.causes, self.causes.get(WORKERS, 0) / self.seconds)


@dataclass(frozen=True, eq=False)
class Simulation:
    """Modelled times, in seconds. `use` holds each node's tasks and busy times (kernels.events)."""

    workload: Workload
    topology: Topology
    phases: tuple[PhaseTime, ...]
    use: np.ndarray
    capacity: float
    """The sum of the workers' speeds."""

    @property
    def farm_s(self) -> float:
        return self.phases[-1].start_s + self.phases[-1].seconds

    @property
    def work_s(self) -> float:
        """The summed work: the time of all phases on one processor, with no messages."""
        return sum(phase.work_s for phase in self.phases)

    @property
    def baseline_s(self) -> float:
        baseline = self.workload.baseline
        if baseline is None:
            return self.work_s
        return self.topology.work_seconds(baseline.operations, baseline.seconds)

    @property
    def speedup(self) -> float:
        return self.baseline_s / self.farm_s

    @property
    def efficiency(self) -> float:
        return self.work_s / self.farm_s / self.capacity

    @property
    def amdahl(self) -> float:
        """The most that `work_s / farm_s` could be, given the serial work."""
        causes = self.causes
        return self.work_s / (causes.get(SERIAL, 0) + causes.get(WORKERS, 0))

    @property
    def causes(self) -> dict[str, float]:
        """`farm_s` divided by cause, largest first."""
        total: Counter[str] = Counter()
        for phase in self.phases:
            total.update(phase.causes)
        return {cause: seconds for cause, seconds in total.most_common() if seconds > 0}

    @property
    def bottleneck(self) -> str:
        return _bottleneck(self.causes, self.efficiency)

    @property
    def link_load(self) -> np.ndarray:
        """For each node, the share of the time that the link to its parent was busy."""
        return _link_busy(self.use) / self.farm_s

    def summary(self) -> dict[str, Any]:
        """The figures as plain data, as `--json` prints them."""
        figures = ("farm_s", "baseline_s", "speedup", "efficiency", "bottleneck", "work_s")
        parts = ("name", "kind", "start_s", "seconds", "messages", "bottleneck")
        return {name: getattr(self, name) for name in (*figures, "amdahl", "causes")} | {
            "fitted": self.topology.fitted,
            "phases": [{name: getattr(phase, name) for name in parts} for phase in self.phases],
        }

    def timeline(self) -> list[np.ndarray]:
        """For each phase, the spans (kernels.events.SPAN) in which each processor was busy."""
        check_timeline(self.workload, self.topology)
        machine, timeline = _Machine(self.topology), []
        for phase, timed in zip(self.workload.phases, self.phases, strict=True):
            if isinstance(phase, Serial):
                spans = np.array([(0, timed.seconds, 0, COMPUTE, -1)], SPAN)
            else:
                groups = phase_groups(phase, self.topology)
                spans = np.empty(_span_count(groups), SPAN)
                spans = spans[: machine.run(groups, spans)[2]]
            spans["start"] += timed.start_s
            spans["end"] += timed.start_s
            timeline.append(spans)
        return timeline


def simulate(workload: Workload, topology: Topology) -> Simulation:
    """Run the phases one after another, and return the modelled times."""
    check_size(workload, topology)
    machine = _Machine(topology)
    phases, clock, total = [], 0.0, np.zeros(len(machine.nodes), USE)
    for phase in workload.phases:
        if isinstance(phase, Serial):
            seconds = work = topology.work_seconds(phase.operations, phase.seconds)
            messages, causes = 0, {SERIAL: seconds}
        else:
            groups = phase_groups(phase, topology)
            seconds, use, _ = machine.run(groups)
            for name in USE.names or ():
                total[name] += use[name]
            work, messages = float(groups["count"] @ groups["work"]), _message_count(groups)
            causes = machine.explain(groups, seconds, work, use)
        phases.append(PhaseTime(phase.name, kind_of(phase), clock, seconds, work, messages, causes))
        clock += seconds
    simulation = Simulation(workload, topology, tuple(phases), total, machine.capacity)
    if not simulation.work_s:
        raise InputError("the workload has no work: give its tasks a time or operations")
    return simulation


def check_size(workload: Workload, topology: Topology) -> int:
    """Refuse at once what cannot be simulated. Return about how many hops its messages make."""
    if topology.operation_time is None and workload.counts_operations:
        raise InputError(
            f"the workload counts operations, but the topology {topology.name} has no "
            "operation_time; add that key or give --operation-time"
        )
    hops, depths = 0, topology.network.depth[1 : topology.workers + 1]
    for groups in _all_groups(workload, topology):
        hops += round(_message_count(groups) * float(depths.mean()))
        if (count := _in_flight(groups, topology)) > MAX_IN_FLIGHT:
            raise InputError(
                f"{count:,} messages could be under way at once, and the limit is "
                f"{MAX_IN_FLIGHT:,}; use --messages batch or a smaller prefetch"
            )
    check_hops(hops)
    return hops


def check_hops(hops: int) -> None:
    if hops > MAX_HOPS:
        raise InputError(
            f"the messages would cross about {hops:,} links in all, and the limit is {MAX_HOPS:,}; "
            "use fewer tasks or points, or --messages batch"
        )


def check_timeline(workload: Workload, topology: Topology) -> None:
    count = sum(map(_span_count, _all_groups(workload, topology)))
    if count > MAX_SPANS:
        raise InputError(
            f"the timeline would have {count:,} spans, and the limit is {MAX_SPANS:,}; "
            "use fewer tasks"
        )


class _Machine:
    def __init__(self, topology: Topology) -> None:
        self.topology = topology
        self.nodes, self.children = wire(topology)
        self.speeds = self.nodes["speed"][1 : topology.workers + 1]
        self.capacity = float(self.speeds.sum())

    def run(
        self, groups: np.ndarray, spans: np.ndarray = _NO_SPANS
    ) -> tuple[float, np.ndarray, int]:
        topology, use = self.topology, np.zeros(len(self.nodes), USE)
        seconds, recorded = run_phase(
            groups,
            self.nodes,
            self.children,
            topology.workers,
            topology.prefetch,
            float(topology.overhead),
            float(topology.header),
            topology.routing == "cut-through",
            _in_flight(groups, topology),
            use,
            spans,
        )
        return seconds, use, recorded

    def explain(
        self, groups: np.ndarray, seconds: float, work: float, use: np.ndarray
    ) -> dict[str, float]:
        """Divide a phase's time into a perfect share of the work, imbalance, and messages."""
        topology, network = self.topology, self.topology.network
        shared = min(work / self.capacity, seconds)
        unhindered = min(max(self._with_free_messages(groups), shared), seconds)
        lost = seconds - unhindered
        links = _link_busy(use)
        busiest = min(np.flatnonzero(links == links.max()).tolist(), key=network.depth.__getitem__)
        busy, culprit = use["busy"][0], MASTER
        if links[busiest] > busy:
            busy, culprit = links[busiest], f"link {network.link_name(busiest)}"
        latency = 0.0
        if busy < _SATURATED * seconds:
            one_way = along_routes(network, self.nodes["latency"])
            trips = np.maximum(2 * np.ceil(use["tasks"] / topology.prefetch), 1)
            latency = min(lost, float((trips * one_way).max())) if busy else lost
        imbalance = unhindered - shared
        return {WORKERS: shared, IMBALANCE: imbalance, LATENCY: latency, culprit: lost - latency}

    def _with_free_messages(self, groups: np.ndarray) -> float:
        topology = self.topology
        if not groups["work"].any():
            return 0.0
        if len(groups) == 1 and len(topology.speeds) == 1:
            rounds = -(-int(groups["count"][0]) // topology.workers)
            return rounds * float(groups["work"][0]) / topology.speeds[0]
        free = Topology(
            workers=topology.workers, speeds=topology.speeds, prefetch=topology.prefetch
        )
        groups = groups.copy()
        groups["sends"] = groups["replies"] = 1
        return _Machine(free).run(groups)[0]


def _bottleneck(causes: dict[str, float], efficiency: float) -> str:
    losses = [cause for cause in causes if cause != WORKERS]
    return max(causes if efficiency >= _EFFICIENT else losses, key=causes.__getitem__)


def _link_busy(use: np.ndarray) -> np.ndarray:
    return np.maximum(np.maximum(use["down"], use["up"]), use["both"])


def _all_groups(workload: Workload, topology: Topology) -> list[np.ndarray]:
    phases = [phase for phase in workload.phases if isinstance(phase, Farm | Broadcast)]
    return [phase_groups(phase, topology) for phase in phases]


def _message_count(groups: np.ndarray) -> int:
    return int(groups["count"].astype(float) @ (groups["sends"] + groups["replies"]))


def _span_count(groups: np.ndarray) -> int:
    return int(groups["count"].astype(float) @ (2 + groups["replies"]))


def _in_flight(groups: np.ndarray, topology: Topology) -> int:
    """A bound: every outstanding task has all its messages of one direction under way."""
    largest = int(max(groups["sends"].max(), groups["replies"].max()))
    return min(_message_count(groups), topology.workers * topology.prefetch * largest)

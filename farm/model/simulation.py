"""The result of a simulation: its times, and the figures that follow from them."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from farm.model.causes import SERIAL, WORKERS, bottleneck
from farm.model.machine import Machine
from farm.model.steps import Wait, seeded_steps, steps_of
from farm.model.timeline import Timeline, make_spans
from farm.model.topology import Topology
from farm.model.units import HOUR, show_seconds
from farm.model.variation import Variation
from farm.model.wiring import link_figures
from farm.model.workload import Workload

# A point is good value if it costs at most this many times as much as the cheapest.
_FAIR_COST = 1.25
USE = np.dtype([("tasks", "f8"), ("busy", "f8")])
FIGURES = (
    *("farm_s", "farm_s_low", "farm_s_high", "baseline_s", "work_s", "speedup", "work_speedup"),
    *("efficiency", "amdahl", "core_hours", "chunks", "failures", "bottleneck"),
)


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
        return bottleneck(self.causes, self.causes.get(WORKERS, 0) / self.seconds)


@dataclass(frozen=True, eq=False, repr=False)
class Simulation:
    """Modelled times, in seconds. With several repeats, every figure is their mean."""

    workload: Workload
    topology: Topology
    variation: Variation
    phases: tuple[PhaseTime, ...]
    phase_times: np.ndarray
    """(repeats, phases): the seconds of each."""
    use: np.ndarray
    """The `tasks` and the `busy` seconds of the master and of each worker."""
    link_bytes: np.ndarray
    """(nodes, 2): down and up the link between each node and its parent, with the headers."""
    capacity: float
    """The sum of the workers' speeds."""
    chunks: float
    """How many were handed out."""
    failures: float

    @property
    def farm_s(self) -> float:
        return self.phases[-1].start_s + self.phases[-1].seconds

    @property
    def times(self) -> np.ndarray:
        """The farm's time in each repeat."""
        return self.phase_times.cumsum(axis=1)[:, -1]

    @cached_property
    def farm_s_low(self) -> float:
        """The 5th percentile of the repeats."""
        return self._percentile(5)

    @cached_property
    def farm_s_high(self) -> float:
        """The 95th percentile of the repeats."""
        return self._percentile(95)

    @cached_property
    def work_s(self) -> float:
        """The farm's own work: the time of all phases on one processor, with no messages."""
        return sum(phase.work_s for phase in self.phases)

    @property
    def baseline_s(self) -> float:
        baseline = self.workload.baseline
        if baseline is None:
            return self.work_s
        return self.topology.work_seconds(baseline.operations, baseline.seconds)

    @property
    def speedup(self) -> float:
        """Over the workload's baseline or, without one, over its own work."""
        return self.baseline_s / self.farm_s

    @property
    def work_speedup(self) -> float:
        """Over the farm's own work. Efficiency and the Amdahl bound go with this speed-up."""
        return self.work_s / self.farm_s

    @property
    def efficiency(self) -> float:
        return self.work_speedup / self.capacity

    @property
    def amdahl(self) -> float:
        """The most that `work_speedup` could be, given the serial work."""
        return self.work_s / (self.causes.get(SERIAL, 0) + self.causes.get(WORKERS, 0))

    @property
    def longest_task_s(self) -> float:
        """On the fastest worker, and before any random variation."""
        steps = steps_of(self.workload, self.topology)
        works = (step.groups["work"].max() for step in steps if not isinstance(step, Wait))
        return float(max(works, default=0)) / max(self.topology.speeds)

    @property
    def core_hours(self) -> float:
        """The cost of holding a core for each worker, and one for the master, until the end."""
        return (self.topology.workers + 1) * self.farm_s / HOUR

    @cached_property
    def causes(self) -> dict[str, float]:
        """`farm_s` divided by cause, largest first."""
        total: Counter[str] = Counter()
        for phase in self.phases:
            total.update(phase.causes)
        return {cause: seconds for cause, seconds in total.most_common() if seconds > 0}

    @property
    def bottleneck(self) -> str:
        return bottleneck(self.causes, self.efficiency)

    @property
    def link_busy(self) -> np.ndarray:
        """(nodes, 2): the seconds for which each direction of each link carried a message."""
        return self.link_bytes / link_figures(self.topology)[0][:, None]

    @property
    def link_load(self) -> np.ndarray:
        """For each node, the share of the time that the link to its parent was busy."""
        return Machine(self.topology).link_busy(self.link_bytes) / self.farm_s

    def meets(self, deadline: float) -> bool:
        """Whether 95% of the repeats end in time. Rounding in a sum of times is not lateness."""
        return self.farm_s_high <= deadline * (1 + 1e-9)

    def summary(self) -> dict[str, Any]:
        """The figures as plain data, as `--json` prints them."""
        parts = ("name", "kind", "start_s", "seconds", "messages", "bottleneck")
        return {name: getattr(self, name) for name in (*FIGURES, "causes")} | {
            "fitted": self.topology.fitted,
            "phases": [{name: getattr(phase, name) for name in parts} for phase in self.phases],
        }

    def timeline(self) -> Timeline:
        """Of the repeat with the median time. Its spans are simulated again as they are read."""
        topology, machine = self.topology, Machine(self.topology)
        repeat = int(np.argsort(self.times, kind="stable")[len(self.times) // 2])
        steps = seeded_steps(steps_of(self.workload, topology), topology, self.variation, repeat)
        phases, clock = [], 0.0
        for (step, seed), seconds in zip(steps, self.phase_times[repeat].tolist(), strict=True):
            spans: np.ndarray | Callable[[], Iterable[np.ndarray]]
            if isinstance(step, Wait):
                spans = make_spans(clock, clock + seconds, [0] if step.kind == "serial" else [])
            else:
                spans = partial(machine.spans, step, seed, clock)
            phases.append((step.name, clock, seconds, spans))
            clock += seconds
        title = f"{self.workload.name}, modelled on {topology.name}"
        return Timeline(title, topology.network.names[: topology.workers + 1], clock, phases)

    def __repr__(self) -> str:
        return (
            f"<{self.workload.name!r} modelled on {self.topology.workers:,} worker(s): "
            f"{show_seconds(self.farm_s)}, speed-up {self.speedup:.2f}, "
            f"limited by {self.bottleneck}>"
        )

    def _percentile(self, percent: int) -> float:
        many = len(self.phase_times) > 1
        return float(np.percentile(self.times, percent)) if many else self.farm_s


def best_value(simulations: Sequence[Simulation]) -> Simulation:
    """The fastest of those that cost little more than the cheapest, for the work that they do."""
    costs = [run.core_hours / (run.baseline_s or run.work_s) for run in simulations]
    limit = _FAIR_COST * min(costs)
    fair = [run for run, cost in zip(simulations, costs, strict=True) if cost <= limit]
    return max(fair, key=lambda run: (float(f"{run.speedup:.9g}"), -run.topology.workers))

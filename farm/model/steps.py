"""A workload's phases as the arrays and settings that the event loop reads."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
lazy from scipy import stats

from farm.kernels.farm_state import GROUP
from farm.model.topology import Topology
from farm.model.variation import Variation
from farm.model.workload import Broadcast, Farm, Serial, Workload
from farm.pools.schedule import LARGE_BYTES

STARTUP, SHARED_DATA = "start-up", "shared data"


@dataclass(frozen=True)
class Wait:
    """A time in which no message moves: serial work, or the workers' start."""

    name: str
    kind: str
    seconds: float


@dataclass(frozen=True, eq=False)
class Step:
    """Tasks for the first `workers` workers. A broadcast is one task for each, with no reply."""

    name: str
    kind: str
    groups: np.ndarray
    workers: int
    schedule: str = "dynamic"
    chunk: int = 1
    master_seconds: float = 0.0
    paced: bool = False
    along_tree: bool = False

    @property
    def tasks(self) -> int:
        return int(self.groups["end"][-1])

    @cached_property
    def counts(self) -> np.ndarray:
        counts = self.groups["end"].astype(float)
        counts[1:] -= self.groups["end"][:-1]
        return counts

    @cached_property
    def work(self) -> float:
        return float(np.sum(self.counts * self.groups["work"]))

    @cached_property
    def most_messages(self) -> int:
        """Of all the tasks, if none shares a chunk."""
        return int(np.sum(self.counts * (self.groups["sends"] + self.groups["replies"])))

    @cached_property
    def longest_train(self) -> int:
        """The most messages that a chunk has in one direction."""
        return int(max(self.groups["sends"].max(), self.groups["replies"].max()))


def as_run(workload: Workload, topology: Topology) -> Topology:
    """The topology with what a recording says of itself, and with its broadcast decided."""
    farms = [phase for phase in workload.phases if isinstance(phase, Farm)]
    changes: dict[str, Any] = {}
    if recorded := [farm for farm in farms if farm.schedule]:
        largest = max(recorded, key=lambda farm: farm.count)
        changes = {"schedule": largest.schedule, "chunk": largest.chunk}
    if changes.get("schedule", topology.schedule) == "auto":
        changes["chunk"] = None  # It chooses its own.
    if workload.overhead > topology.overhead:
        origins = {**topology.origins, "overhead": "recorded with the workload"}
        changes |= {"overhead": workload.overhead, "origins": origins}
    if topology.broadcast is None:
        like_the_pool = recorded or topology.schedule == "auto" or any(f.shared for f in farms)
        changes["broadcast"] = "tree" if like_the_pool else "each"
    return replace(topology, **changes)


def steps_of(workload: Workload, topology: Topology) -> list[Step | Wait]:
    """The phases, with the workers' start and each farm's shared data as phases of their own."""
    steps: list[Step | Wait] = []
    if topology.startup:
        steps.append(Wait(STARTUP, "startup", topology.startup))
    for phase in workload.phases:
        if isinstance(phase, Serial):
            seconds = topology.work_seconds(phase.operations, phase.seconds)
            steps.append(Wait(phase.name, "serial", seconds))
        elif isinstance(phase, Broadcast):
            steps.append(_broadcast(phase, topology.workers, topology))
        else:
            # The pool sends less than this along with each worker's first task.
            if phase.shared >= LARGE_BYTES:
                workers = min(topology.workers, phase.count)
                steps.append(_broadcast(Broadcast(SHARED_DATA, phase.shared), workers, topology))
            steps.append(_farm(phase, topology))
    return steps


def seeded_steps(
    steps: list[Step | Wait], topology: Topology, variation: Variation, repeat: int
) -> Iterator[tuple[Step | Wait, int | None]]:
    """One repeat's steps, each with the seed of its failures if workers can fail.

    Every point of a sweep draws the same task times, so its curves differ by the machine alone.
    """
    can_fail = topology.mtbf < math.inf
    times = np.random.default_rng([variation.seed, repeat, 0]) if variation.cv else None
    failures = np.random.default_rng([variation.seed, repeat, 1]) if can_fail else None
    for step in steps:
        if isinstance(step, Step) and step.kind == "farm":
            seed = int(failures.integers(2**63)) if failures else None
            yield _varied(step, variation, times), seed
        else:
            yield step, None


def _varied(step: Step, variation: Variation, random: np.random.Generator | None) -> Step:
    """A farm's step with one repeat's task times, in the order in which they are handed out."""
    if not (variation.cv or variation.longest_first):
        return step
    groups, counts = step.groups, step.counts.astype(np.int64)
    if variation.cv:
        groups, counts = np.repeat(groups, counts), np.ones(step.tasks, np.int64)
        groups["work"] *= _factors(variation, step.tasks, random)
    if variation.longest_first:
        # Random times have no ties, and the quicker sort keeps Ctrl-C prompt.
        order = np.argsort(-groups["work"], kind=None if variation.cv else "stable")
        groups, counts = groups.take(order), counts.take(order)
    groups["end"] = counts.cumsum()
    return replace(step, groups=groups)


def _factors(variation: Variation, count: int, random: np.random.Generator | None) -> np.ndarray:
    cv, draw = variation.cv, {"size": count, "random_state": random}
    if variation.distribution == "lognormal":
        return stats.lognorm.rvs(math.sqrt(math.log1p(cv**2)), scale=(1 + cv**2) ** -0.5, **draw)
    if variation.distribution == "gamma":
        return stats.gamma.rvs(cv**-2, scale=cv**2, **draw)
    if variation.distribution == "uniform":
        reach = min(cv * math.sqrt(3), 1)
        return stats.uniform.rvs(1 - reach, 2 * reach, **draw)
    return stats.expon.rvs(**draw)


def _farm(farm: Farm, topology: Topology) -> Step:
    columns = {key: np.frombuffer(column) for key, column in farm.tasks.columns.items()}
    groups = np.empty(len(farm.tasks), GROUP)
    groups["work"] = topology.work_seconds(columns["operations"], columns["seconds"])
    groups["send"], groups["receive"] = columns["send"], columns["receive"]
    groups["end"] = columns["count"]
    groups["end"] = groups["end"].cumsum()
    by_record = topology.messages == "record"
    groups["sends"] = columns["send_records"] if by_record else 1
    groups["replies"] = columns["receive_records"] if by_record else 1
    schedule = farm.schedule or topology.schedule
    chunk = farm.chunk or (None if farm.schedule else topology.chunk) or 1
    paced = schedule == "auto" or farm.schedule is not None
    return Step(
        farm.name, "farm", groups, topology.workers, schedule, chunk, farm.master_seconds, paced
    )


def _broadcast(phase: Broadcast, workers: int, topology: Topology) -> Step:
    messages = phase.records if topology.messages == "record" else 1
    groups = np.array([(0, phase.size, 0, workers, messages, 0)], GROUP)
    return Step(phase.name, "broadcast", groups, workers, along_tree=topology.broadcast == "tree")

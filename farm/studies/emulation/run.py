"""One emulation from start to end, and the test of whether the host kept up with it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from farm.errors import FarmError
from farm.model.topology import Topology
from farm.model.variation import Variation
from farm.model.workload import Workload
from farm.studies.emulation.leader import Job, Leader, Ranks, Record, Watch
from farm.studies.emulation.links import Traffic
from farm.studies.emulation.plan import baseline_seconds, plan_machine, plan_stages
from farm.studies.emulation.ranks import Setup
from farm.studies.emulation.rehearsal import rehearse

TOLERANCE = 0.015  # The most that the host's own delays may change the time.
SHORTEST_WALL_S = 2.0  # In a shorter run, an ordinary hiccup of the host would be too much.
RETRY_WALL_S = 10.0  # A shorter run that fell behind may have met a hiccup, and is tried again.
_NO_WAITING = 1e-12


class HostTooSlow(FarmError):
    """The ranks fell behind the scaled clock."""


@dataclass(frozen=True)
class Emulation:
    """A run that the host kept up with. `farm_s` and `baseline_s` are in real seconds."""

    scale: float
    baseline_s: float
    parents: tuple[int, ...]
    record: Record

    @property
    def farm_s(self) -> float:
        return self.record.wall_ends[-1]

    @property
    def speedup(self) -> float:
        return self.baseline_s / self.farm_s

    @property
    def result(self) -> Any:
        return self.record.result

    def traffic(self, node: int) -> tuple[Traffic, Traffic]:
        """What went down and up the link between a node and its parent."""
        parent, logs = self.parents[node], self.record.logs
        return logs[parent].traffic[node], logs[node].traffic[parent]

    def link_busy(self, node: int) -> float:
        """Modelled seconds in use: of the busier direction, or of both under the duplex limit."""
        down, up = self.traffic(node)
        return max(down.busy, up.busy, down.duplex_busy + up.duplex_busy)


def emulate(
    workload: Workload,
    topology: Topology,
    variation: Variation,
    scale: float,
    ranks: Ranks,
    job: Job | None = None,
    watch: Watch | None = None,
) -> Emulation:
    """Run the workload with each modelled second lasting `scale` real ones.

    Tasks sleep, unless there is a `job`. That is run twice: first without waiting, so that the
    ranks have loaded their code before the clock starts.
    """
    machine, planned = plan_machine(topology, scale), plan_stages(workload, topology, variation)
    stages, lengths = zip(*(rehearse(machine, stage)[:2] for stage in planned), strict=True)
    setup = Setup(machine, scale, job is not None, watch is not None)
    if job:
        hurried = replace(setup, machine=plan_machine(topology, _NO_WAITING), scale=_NO_WAITING)
        ranks.on_every_rank(Leader(hurried, stages, topology.workers, job))
    leader = Leader(setup, stages, topology.workers, job, watch)
    record = ranks.on_every_rank(leader)
    if not kept_pace(record, lengths, scale) and record.wall_ends[-1] < RETRY_WALL_S:
        record = ranks.on_every_rank(leader)
    check_pace(record, lengths, scale)
    return Emulation(
        scale, scale * baseline_seconds(workload, topology, planned), machine.parents, record
    )


def kept_pace(record: Record, rehearsed: Sequence[float], scale: float) -> bool:
    """Whether a run's clock and time stamps are those of a host without delays."""
    ends = record.ends[-1], record.wall_ends[-1] / scale
    return all(abs(end / sum(rehearsed) - 1) <= TOLERANCE for end in ends)


def check_pace(record: Record, rehearsed: Sequence[float], scale: float) -> None:
    """Refuse a run that did not keep pace, and name a scale that would."""
    if kept_pace(record, rehearsed, scale):
        return
    total = sum(rehearsed)
    needed = max(2 * scale, SHORTEST_WALL_S / total)
    walls = (end - start for start, end in pairwise([0.0, *record.wall_ends]))
    for seconds, wall in zip(rehearsed, walls, strict=True):
        if wall > scale * seconds:
            # The phase must last well over what the host took, or that must be too short to count.
            needed = max(needed, 2 * wall / max(seconds, TOLERANCE * total))
    raise HostTooSlow(
        f"this host could not keep up with --emulate {scale:g}, so its own speed would show in "
        f"the result; --emulate {(better := _round_up(needed)):g} should do, and takes about "
        f"{better * total:,.0f} s"
    )


def _round_up(value: float) -> float:
    """To one significant figure."""
    unit = 10.0 ** math.floor(math.log10(value))
    return math.ceil(value / unit - 1e-9) * unit

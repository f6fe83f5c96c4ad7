"""Divides a phase's time among its causes, and names the one that limits the farm."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from farm.model.machine import Machine, Outcome
from farm.model.steps import Step
from farm.model.topology import Topology

WORKERS, SERIAL, MASTER = "the workers", "serial work", "the master"
LATENCY, IMBALANCE, FAILURES = "link latency", "imbalance", "failures"
# A farm this efficient is limited by its workers, not by the little that it loses.
_EFFICIENT = 0.9
# A master or link busier than this explains all the time lost to messages.
_SATURATED = 0.8


def bottleneck(causes: dict[str, float], efficiency: float) -> str:
    losses = [cause for cause in causes if cause != WORKERS]
    return max(losses if losses and efficiency < _EFFICIENT else causes, key=causes.__getitem__)


class Explainer:
    """Compares a phase with the same one without failures, and with free messages."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine

    def causes(self, step: Step, outcome: Outcome) -> dict[str, float]:
        machine, total = self.machine, outcome.seconds
        if outcome.failures:
            outcome = machine.run(step)
        seconds = min(outcome.seconds, total)
        shared = min(step.work / machine.capacity, seconds)
        unhindered = min(max(self._with_free_messages(step), shared), seconds)
        lost = seconds - unhindered
        busy, culprit = self._busiest(outcome)
        latency = 0.0
        if busy < _SATURATED * seconds:
            chunks = outcome.tasks * (outcome.chunks / step.tasks)
            trips = np.maximum(2 * np.ceil(chunks / machine.topology.prefetch), 1)
            waits = trips * machine.one_way[: len(trips)]
            latency = min(lost, float(waits.max())) if busy else lost
        return {
            WORKERS: shared,
            IMBALANCE: unhindered - shared,
            LATENCY: latency,
            culprit: lost - latency,
            FAILURES: total - seconds,
        }

    def _busiest(self, outcome: Outcome) -> tuple[float, str]:
        """The busy time and the name of the master or of a link, whichever was busier."""
        network, links = self.machine.topology.network, self.machine.link_busy(outcome.link_bytes)
        if (most := links.max()) <= outcome.busy[0]:
            return float(outcome.busy[0]), MASTER
        tied = np.flatnonzero(links == most)
        return float(most), f"link {network.link_name(tied[network.depth[tied].argmin()])}"

    def _with_free_messages(self, step: Step) -> float:
        topology = self.machine.topology
        if not step.work:
            return 0.0
        one_by_one = step.schedule == "dynamic" and step.chunk == 1
        if one_by_one and len(step.groups) == 1 and len(topology.speeds) == 1:
            rounds = -(-step.tasks // topology.workers)
            return rounds * float(step.groups["work"][0]) / topology.speeds[0]
        groups = step.groups
        if step.longest_train > 1:
            groups = groups.copy()
            groups["sends"] = groups["replies"] = 1
        return self._free.run(replace(step, groups=groups, master_seconds=0, paced=False)).seconds

    @cached_property
    def _free(self) -> Machine:
        real = self.machine.topology
        free = Topology(workers=real.workers, speeds=real.speeds, prefetch=real.prefetch)
        return Machine(free, self.machine.stop)

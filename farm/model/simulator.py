"""Replays a workload on a topology, once or several times, and says where the time went."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from farm.errors import InputError
from farm.model.causes import SERIAL, Explainer
from farm.model.limits import check_size, check_timeline
from farm.model.machine import Machine, Stop
from farm.model.simulation import USE, PhaseTime, Simulation
from farm.model.steps import STARTUP, Wait, as_run, seeded_steps, steps_of
from farm.model.topology import Topology
from farm.model.variation import Variation
from farm.model.workload import Workload

__all__ = ["Simulation", "check_size", "check_timeline", "combine", "run_repeats", "simulate"]

_FIXED = Variation()


@dataclass(eq=False)
class Repeat:
    """One run of a whole workload. It is small enough to send between ranks."""

    phases: list[PhaseTime]
    use: np.ndarray
    link_bytes: np.ndarray
    capacity: float
    chunks: int = 0
    failures: int = 0


def simulate(workload: Workload, topology: Topology, variation: Variation = _FIXED) -> Simulation:
    """Run the phases one after another, and return the modelled times."""
    check_size(workload, topology, variation)
    topology = as_run(workload, topology)
    repeats = run_repeats(workload, topology, variation, range(variation.repeats))
    return combine(workload, topology, variation, repeats)


def run_repeats(
    workload: Workload,
    topology: Topology,
    variation: Variation,
    numbers: Iterable[int],
    stop: Stop | None = None,
) -> Iterator[Repeat]:
    """A repeat depends on its number and the seed alone, so it may be run anywhere."""
    machine, steps = Machine(topology, stop), steps_of(workload, topology)
    explainer = Explainer(machine)
    for number in numbers:
        use, link_bytes = np.zeros(topology.workers + 1, USE), np.zeros((len(machine.nodes), 2))
        repeat = Repeat([], use, link_bytes, machine.capacity)
        for step, seed in seeded_steps(steps, topology, variation, number):
            if isinstance(step, Wait):
                seconds, serial, messages = step.seconds, step.kind == "serial", 0
                work, causes = seconds * serial, {SERIAL if serial else STARTUP: seconds}
            else:
                outcome = machine.run(step, seed)
                seconds, work, messages = outcome.seconds, step.work, outcome.messages
                causes = explainer.causes(step, outcome)
                use["tasks"] += outcome.tasks
                use["busy"] += outcome.busy
                link_bytes += outcome.link_bytes
                repeat.chunks += outcome.chunks
                repeat.failures += outcome.failures
            repeat.phases.append(
                PhaseTime(step.name, step.kind, 0, seconds, work, messages, causes)
            )
        yield repeat


def combine(
    workload: Workload, topology: Topology, variation: Variation, repeats: Iterable[Repeat]
) -> Simulation:
    """The mean of the repeats. Their arrays are summed as they come, so memory stays flat."""
    others = iter(repeats)
    total = next(others)
    runs = [total.phases]
    for repeat in others:
        runs.append(repeat.phases)
        total.use.view(float)[:] += repeat.use.view(float)
        total.link_bytes += repeat.link_bytes
        total.chunks += repeat.chunks
        total.failures += repeat.failures
    count, phases = len(runs), _mean_phases(runs)
    if not any(phase.work_s for phase in phases):
        raise InputError("the workload has no work: give its tasks a time or operations")
    return Simulation(
        workload,
        topology,
        variation,
        phases,
        np.array([[phase.seconds for phase in run] for run in runs]),
        (total.use.view(float) / count).view(USE),
        total.link_bytes / count,
        total.capacity,
        *(sum_ / count if count > 1 else sum_ for sum_ in (total.chunks, total.failures)),
    )


def _mean_phases(runs: list[list[PhaseTime]]) -> tuple[PhaseTime, ...]:
    means, clock, count = [], 0.0, len(runs)
    for same in zip(*runs, strict=True):
        causes: Counter[str] = Counter()
        for phase in same:
            causes.update(phase.causes)
        seconds = sum(phase.seconds for phase in same) / count
        work = sum(phase.work_s for phase in same) / count
        messages = round(sum(phase.messages for phase in same) / count)
        shares = {cause: time / count for cause, time in causes.items()}
        means.append(PhaseTime(same[0].name, same[0].kind, clock, seconds, work, messages, shares))
        clock += seconds
    return tuple(means)

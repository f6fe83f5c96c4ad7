"""Real ranks stand in for the modelled processors, as a check on the simulator.

Each rank works out the cost of what it is doing and sleeps until that is paid. Tasks go to
whichever rank really answers first, and nothing here sees the simulator's schedule. Deadlines are
absolute and travel with the messages, so the overshoot of one sleep does not add to the next, and
real work counts towards the wait. A message's route is taken to be free of other traffic.
"""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from farm.errors import FarmError, InputError
from farm.model.topology import Topology
from farm.model.wiring import phase_groups, wire
from farm.model.workload import Broadcast, Farm, Phase, Serial, Workload

Result = TypeVar("Result")


class Ranks(Protocol):
    """A pool whose workers can be handed tasks one by one."""

    workers: int

    def submit(self, worker: int, task: Callable[[Any], Any], item: Any) -> None: ...

    def collect(self) -> tuple[int, Any]: ...

    def settle(self) -> None: ...


@dataclass(frozen=True)
class Emulation(Generic[Result]):
    """The job's own result, and times in wall seconds."""

    result: Result
    scale: float
    farm_s: float
    baseline_s: float

    @property
    def speedup(self) -> float:
        return self.baseline_s / self.farm_s

    def summary(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in ("scale", "farm_s", "baseline_s", "speedup")}


def check_emulation(topology: Topology, scale: float, ranks: int) -> None:
    """Refuse a scale or a number of ranks, the master included, that cannot stand in."""
    if not 0 < scale < math.inf:
        raise InputError(f"--emulate takes wall seconds a modelled second, above 0, not {scale}")
    if ranks <= topology.workers:
        raise InputError(
            f"--emulate needs one MPI rank a modelled processor: {topology.workers + 1} for "
            f"{topology.workers} workers, but the job has {ranks}; change --ranks or --workers"
        )


def emulate(
    job: Callable[[Any], Result], workload: Workload, topology: Topology, scale: float, pool: Ranks
) -> Emulation[Result]:
    """Time `job(pool)`, and then the baseline, with a modelled second lasting `scale` real ones.

    The job's k-th call of `pool.map` is the workload's k-th farm phase, with one item a task.
    It is run twice: first without any waiting, to warm every rank up.
    """
    check_emulation(topology, scale, pool.workers + 1)
    pool.settle()
    _WaitingPool(pool, workload, topology, 0.0).time_job(job)
    result, farm_s = _WaitingPool(pool, workload, topology, scale).time_job(job)
    start = time.time()
    alone = [workload.baseline] if workload.baseline else workload.phases
    _sleep_until(start + scale * sum(_work(phase, topology) for phase in alone))
    return Emulation(result, scale, farm_s, time.time() - start)


class _Order(NamedTuple):
    """An item with its costs, in wall seconds."""

    number: int
    item: Any
    arrives_at: float
    work: float
    first_reply: float  # From the end of the work until each of these reaches the master.
    last_reply: float


@dataclass
class _StandIn:
    """What a worker runs: the real task, and then a sleep for the rest of its modelled time."""

    task: Callable[[Any], Any]
    free_at: float = 0.0

    def __call__(self, order: _Order) -> tuple[int, Any, float, float]:
        began = time.time()
        result = self.task(order.item)
        work = max(order.work, time.time() - began)
        done = self.free_at = max(order.arrives_at, self.free_at) + work
        _sleep_until(done + order.last_reply)
        return order.number, result, done + order.first_reply, done + order.last_reply


class _WaitingPool:
    """The pool that the job sees. `clock` is when the master will have paid its costs so far."""

    def __init__(self, ranks: Ranks, workload: Workload, topology: Topology, scale: float) -> None:
        self.workers = topology.workers
        self.ranks, self.topology, self.scale = ranks, topology, scale
        self.phases = deque(workload.phases)
        self.overhead = scale * topology.overhead
        self.nodes = wire(topology)[0]
        self.routes = [self._route(worker + 1) for worker in range(self.workers)]
        self.clock = 0.0

    def time_job(self, job: Callable[[Any], Result]) -> tuple[Result, float]:
        start = self.clock = time.time()
        result = job(self)
        if missed := self._wait_for_next_farm():
            raise FarmError(f"the job never ran its workload's phase {missed.name!r}")
        return result, time.time() - start

    def map(self, task: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        items = list(items)
        phase = self._wait_for_next_farm()
        if phase is None or phase.count != len(items):
            raise FarmError(f"the job's {len(items)} tasks are not a phase of its workload")
        groups = phase_groups(phase, self.topology)
        costs = np.repeat(groups, groups["count"])
        stand_in, unsent, results = _StandIn(task), enumerate(items), [None] * len(items)

        def send(worker: int, number: int, item: Any) -> None:
            cost = costs[number]
            arrives_at = self._send(worker, cost)
            work = self.scale * float(cost["work"] / self.nodes["speed"][worker + 1])
            first, gap = self._journey(worker, cost["reply_size"])
            last = first + gap * (int(cost["replies"]) - 1)
            self.ranks.submit(worker, stand_in, _Order(number, item, arrives_at, work, first, last))

        for number, item in islice(unsent, self.workers * self.topology.prefetch):
            send(number % self.workers, number, item)
        for _ in items:
            worker, (number, result, first_at, last_at) = self.ranks.collect()
            results[number] = result
            reading = self.overhead * int(costs[number]["replies"])
            self.clock = max(max(self.clock, first_at) + reading, last_at + self.overhead)
            _sleep_until(self.clock)
            if following := next(unsent, None):
                send(worker, *following)
        return iter(results)

    def _wait_for_next_farm(self) -> Farm | None:
        """Pay for the serial phases and broadcasts up to the next farm phase, and return it."""
        while self.phases and not isinstance(phase := self.phases[0], Farm):
            if isinstance(phase, Broadcast):
                cost = phase_groups(phase, self.topology)[0]
                self.clock = max(self._send(worker, cost) for worker in range(self.workers))
            else:
                self.clock += self.scale * _work(phase, self.topology)
            # Real work that outlasted its modelled time delays all that follows.
            self.clock = max(self.clock, _sleep_until(self.clock))
            self.phases.popleft()
        return self.phases.popleft() if self.phases else None  # type: ignore[return-value]

    def _send(self, worker: int, cost: np.void) -> float:
        """Pay for a task's messages, and return when the last will reach the worker."""
        count, start = int(cost["sends"]), self.clock
        self.clock += count * self.overhead
        _sleep_until(self.clock)
        first, gap = self._journey(worker, cost["send_size"])
        return start + self.overhead + first + (count - 1) * max(gap, self.overhead)

    def _journey(self, worker: int, size: float) -> tuple[float, float]:
        """How long one message takes over the worker's route, and how soon another can follow."""
        latency, total, slowest = self.routes[worker]
        if self.topology.routing == "cut-through":
            on_wires = size * slowest + self.topology.header * (total - slowest)
        else:
            on_wires = size * total
        return self.scale * float(latency + on_wires), self.scale * float(size * slowest)

    def _route(self, node: int) -> tuple[float, float, float]:
        """The route's latency, and the sum and the largest of its links' times a byte."""
        path = [node]
        while parent := self.nodes["parent"][path[-1]]:
            path.append(parent)
        links = self.nodes[path]
        return links["latency"].sum(), links["byte_time"].sum(), links["byte_time"].max()


def _work(phase: Phase, topology: Topology) -> float:
    if isinstance(phase, Serial):
        return topology.work_seconds(phase.operations, phase.seconds)
    groups = phase_groups(phase, topology)
    return float(groups["count"] @ groups["work"])


def _sleep_until(deadline: float) -> float:
    """Sleep until `deadline`, if it is still ahead. Return the time at which this was called."""
    now = time.time()
    if deadline > now:
        time.sleep(deadline - now)
    return now

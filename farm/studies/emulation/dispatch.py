"""Which tasks the emulated master hands out next, and to whom. The rules are the real pools'."""

import heapq
import math
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from farm.pools import schedule
from farm.studies.emulation.messages import MASTER, Order, Records
from farm.studies.emulation.processor import Machine

Task = tuple[float, float, float, int, int]
"""Seconds of work, bytes sent, bytes received, and the messages in each of those directions."""


class Stage(NamedTuple):
    """A phase: a wait of some `seconds`, or tasks. A broadcast has a task for each worker."""

    name: str
    kind: str
    seconds: float = 0.0
    tasks: Sequence[Task] = ()
    workers: int = 0
    schedule: str = "dynamic"
    chunk: int = 1
    prefetch: int = 1
    seconds_per_result: float = 0.0
    first_remote: int = 1  # Workers before this one share the master's computer.
    paced: bool = False  # Only a few large messages to or from remote workers are under way.
    relays: Mapping[int, list[int]] | None = None  # for a broadcast along a tree
    turns: Sequence[int] = ()  # the workers, in the order in which they answered in the rehearsal


class Window:
    """The large messages that are under way in one direction."""

    def __init__(self, round_trip: float) -> None:
        self.under_way: dict[int, float] = {}  # when each left, by its first task
        self._round_trip = round_trip
        self._size = schedule.pacing_window(0, math.inf, round_trip)

    @property
    def is_full(self) -> bool:
        return len(self.under_way) >= self._size

    def note_arrival(self, order: Order, time: float) -> None:
        took = time - self.under_way.pop(order.task)
        self._size = schedule.pacing_window(self._size, took, self._round_trip)


class Dispatcher:
    def __init__(self, stage: Stage, machine: Machine) -> None:
        self._stage, self._speeds = stage, machine.speeds
        remote = stage.workers >= stage.first_remote
        self._round_trip = 2 * (machine.latency(MASTER, stage.workers) + machine.overhead) * remote
        self._slice = schedule.slice_seconds(self._round_trip)
        self._auto = stage.schedule == "auto"
        self._wanted, self._depth = 1 if self._auto else stage.chunk, stage.prefetch
        self.remaining, self._handed_out = len(stage.tasks), 0
        self._waiting = [(0, self.remaining)]  # a heap of the first task and length of each run
        self._wanting = [*range(1, stage.workers + 1)]
        self.held: Counter[int] = Counter()
        self.sends, self.results = Window(self._round_trip), Window(self._round_trip)
        self.announced: deque[Order] = deque()

    def next_order(self, now: float) -> Order | None:
        """A chunk for the worker that has wanted one for longest, among those it may go to now."""
        self._wanting = [worker for worker in self._wanting if self.held[worker] < self._depth]
        if not self.remaining:
            return None
        stage, (first, available) = self._stage, self._waiting[0]
        size = schedule.chunk_size(
            schedule.NAMES.index(stage.schedule),
            *(self._wanted, len(stage.tasks), self.remaining, stage.workers, self._handed_out),
        )
        count = min(size, available)
        orders = (self._order(w, first, stage.tasks[first : first + count]) for w in self._wanting)
        order = next((o for o in orders if not (o.acknowledge and self.sends.is_full)), None)
        if order is None:
            return None
        if order.acknowledge:
            self.sends.under_way[first] = now
        heapq.heappop(self._waiting)
        if count < available:
            heapq.heappush(self._waiting, (first + count, available - count))
        self.remaining -= count
        self._handed_out += 1
        self._wanting.remove(order.worker)
        self.held[order.worker] += 1
        self._want(order.worker)
        return order

    def admit_result(self, now: float) -> Order | None:
        """The announced result that may leave its worker next."""
        if not self.announced or self.results.is_full:
            return None
        order = self.announced.popleft()
        self.results.under_way[order.task] = now
        return order

    def note_result(self, order: Order) -> None:
        if order.handed_back:
            heapq.heappush(self._waiting, (order.task + order.tasks, order.handed_back))
            self.remaining += order.handed_back
        if not order.tasks:  # The worker is still at a long task.
            self._wanted = 1
            return
        if self._auto:
            seconds = order.work / self._speeds[order.worker]
            size, stage = max(order.sends.total, order.replies.total), self._stage
            answer = order.tasks, order.handed_back, seconds, size
            self._wanted = schedule.auto_size(self._wanted, *answer, self._slice)
            depth = schedule.prefetch(
                seconds, size, self._round_trip, self.remaining, stage.workers
            )
            self._depth = max(depth, stage.prefetch)
        self.held[order.worker] -= 1
        self._want(order.worker)

    def _want(self, worker: int) -> None:
        if self.held[worker] < self._depth and worker not in self._wanting:
            self._wanting.append(worker)

    def _order(self, worker: int, first: int, chunk: Sequence[Task]) -> Order:
        """The order, with what the worker will have done when it answers."""
        limit = schedule.HAND_BACK_SLICES * self._slice if self._auto else math.inf
        done, work = 0, 0.0
        while done < len(chunk) and work / self._speeds[worker] <= limit:
            done, work = done + 1, work + chunk[done][0]
        _, sent, _, sends, _ = zip(*chunk, strict=True)
        _, _, received, _, replies = zip(*chunk[:done], strict=True)
        paced = self._stage.paced and worker >= self._stage.first_remote
        return Order(
            *(worker, first, done, work),
            sends=Records(max(sends), sum(sent) / max(sends)),
            replies=Records(max(replies), sum(received) / max(*replies, 1)),
            handed_back=len(chunk) - done,
            patience=schedule.STUCK_SLICES * self._slice,
            acknowledge=paced and sum(sent) >= schedule.LARGE_BYTES,
            announce=paced and sum(received) >= schedule.LARGE_BYTES,
        )

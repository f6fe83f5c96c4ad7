"""The emulated master: it pays for each message, and hands out tasks as results come back."""

import heapq
import math
from collections import deque
from collections.abc import Callable

from farm.studies.emulation.dispatch import Dispatcher, Stage
from farm.studies.emulation.messages import MASTER, News, Order, Packet, Records, Signal
from farm.studies.emulation.processor import COMPUTE, RECEIVE, Machine, Processor, Span


class Master(Processor):
    """Runs one stage at a time. `clock` is the latest time up to which it is committed.

    The host may deliver results in another order than their time stamps would have. So the master
    takes them in the stage's `turns`, if it has any, and otherwise as they arrive.
    """

    def __init__(self, machine: Machine, real_bytes: bool) -> None:
        super().__init__(machine, MASTER, real_bytes)
        self.clock = 0.0
        self.results: dict[int, bytes] = {}
        self.turns_taken: list[int] = []
        self._unanswered: list[tuple[Order, float]] = []
        self._working_until = 0.0

    def begin(self, stage: Stage, data: Callable[[Order], bytes] | None = None) -> None:
        """Start a stage when the last has ended. `data` gives the real bytes of an order."""
        start, self.clock = self.clock, self.clock + stage.seconds
        if stage.kind == "serial":
            self.log.spans.append(Span(start, self.clock, MASTER, COMPUTE, -1))
            self._working_until = self.clock
        self._stage, self._data, self.results = stage, data, {}
        self._dispatcher = Dispatcher(
            stage._replace(tasks=[]) if stage.relays else stage, self.machine
        )
        self._awaited, self._turns, self.turns_taken = len(stage.tasks), deque(stage.turns), []
        if stage.relays:
            _, size, _, number, _ = stage.tasks[0]
            order = Order(MASTER, 0, 0, 0.0, Records(number, size / number), relays=stage.relays)
            self._start_relaying(order, data(order) if data else b"", start)
        self._hand_out(start)

    def finished(self, now: float) -> bool:
        return self._has_everything() and now >= self.clock

    def _has_everything(self) -> bool:
        return not (self._awaited or self._dispatcher.sends.under_way)

    def _own_due(self) -> float:
        if self._arrivals:
            return self._arrivals[0][0]
        return self.clock if self._has_everything() else math.inf

    def _do_own(self, now: float) -> None:
        while self._arrivals and self._own_due() <= now:
            arrival, *_, message = heapq.heappop(self._arrivals)
            if isinstance(message, Packet):
                self._read(message, arrival)
            else:
                self._hear(message)
            while order := self._dispatcher.admit_result(arrival):
                reaches = arrival + self.machine.latency(MASTER, order.worker)
                self.outbox.append((order.worker, Signal(reaches, News.ADMITTED, order)))

    def _is_computing(self, now: float) -> bool:
        return now < self._working_until

    def _hear(self, signal: Signal) -> None:
        arrival, news, order = signal
        if news is News.BROADCAST_ARRIVED:
            self._awaited -= 1
            self.clock = max(self.clock, arrival)
        elif news is News.ANNOUNCED:
            self._dispatcher.announced.append(order)
        elif order.relays:
            self._relay_next(arrival)
        else:
            self._dispatcher.sends.note_arrival(order, arrival)
            self._hand_out(self._pay(arrival, self.machine.overhead, RECEIVE, order.task))

    def _read(self, packet: Packet, arrival: float) -> None:
        order, end, overhead = packet.order, 0.0, self.machine.overhead
        for run in packet.runs:
            end = self._pay(max(run.ready, end), run.records * overhead, RECEIVE, order.task)
        if (result := self._assemble(packet)) is None:
            return
        if self._data and order.tasks:
            self.results[order.task] = result
        if order.announce:
            self._dispatcher.results.note_arrival(order, arrival)
        self._unanswered.append((order, end))
        while answer := self._next_in_turn():
            order, end = answer
            self.turns_taken.append(order.worker)
            self._awaited -= order.tasks
            self.tasks_done += order.tasks
            self._dispatcher.note_result(order)
            self._hand_out(end)
            self._pay(end, order.tasks * self._stage.seconds_per_result, RECEIVE, order.task)

    def _next_in_turn(self) -> tuple[Order, float] | None:
        turns = self._turns
        while turns and not self._dispatcher.held[turns[0]]:
            turns.popleft()  # No result can come from that worker.
        for place, (order, _) in enumerate(self._unanswered):
            if not turns or order.worker == turns[0]:
                if turns:
                    turns.popleft()
                return self._unanswered.pop(place)
        return None

    def _hand_out(self, at: float) -> None:
        while order := self._dispatcher.next_order(at := self._busy.free_at(at)):
            self._send_order(order, self._data(order) if self._data else b"", at)

    def _pay(self, ready: float, seconds: float, kind: int, task: int) -> float:
        spans = self.log.spans
        for start, end in self._busy.book(ready, seconds):
            if spans and spans[-1][1:] == (start, MASTER, kind, task):
                start = spans.pop().start
            if end > start:
                spans.append(Span(start, end, MASTER, kind, task))
        self.clock = max(self.clock, end)
        return end

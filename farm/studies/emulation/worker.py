"""An emulated worker."""

import heapq
import math
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

from farm.studies.emulation.messages import MASTER, News, Order, Packet, Records, Signal
from farm.studies.emulation.processor import COMPUTE, Machine, Processor, Span

RunTask = Callable[[bytes, bytes], Future[bytes]]
"""Starts an order's real tasks, given its own data and that of the last broadcast."""


class _Accepted(NamedTuple):
    """An order that a worker holds. `real` gives the result of its real tasks, if it has any."""

    order: Order
    arrival: float
    end: float
    real: Future[bytes] | None

    @property
    def is_running(self) -> bool:
        return self.real is not None and not self.real.done()


class Worker(Processor):
    """Runs its orders one after another. A switch is a worker that is sent none."""

    def __init__(
        self, machine: Machine, node: int, real_bytes: bool, run_task: RunTask | None = None
    ) -> None:
        super().__init__(machine, node, real_bytes)
        self._run_task = run_task
        self._broadcast = b""
        self._orders: deque[_Accepted] = deque()
        self._announced: dict[int, bytes] = {}
        self._free = 0.0

    def _own_due(self) -> float:
        due = self._arrivals[0][0] if self._arrivals else math.inf
        if self._orders and not self._orders[0].is_running:
            return min(due, self._orders[0].end)
        return due

    def _do_own(self, now: float) -> None:
        while self._arrivals and self._arrivals[0][0] <= now:
            arrival, *_, message = heapq.heappop(self._arrivals)
            if isinstance(message, Packet):
                if (data := self._assemble(message)) is not None:
                    self._accept(message.order, data, arrival)
            elif message.news is News.ADMITTED:
                result = self._announced.pop(message.order.task)
                self._send_result(message.order, result, arrival, arrival)
            else:
                self._relay_next(arrival)
        while self._orders and self._orders[0].end <= now and not self._orders[0].is_running:
            order, arrival, end, real = self._orders.popleft()
            self.tasks_done += order.tasks
            result = real.result() if real else b""
            if order.announce:
                self._announced[order.task] = result
                self._signal(MASTER, News.ANNOUNCED, order, end)
            else:
                self._send_result(order, result, end, arrival)

    def _is_computing(self, now: float) -> bool:
        return bool(self._orders)

    def _accept(self, order: Order, data: bytes, arrival: float) -> None:
        if order.acknowledge:
            self._signal(order.sender, News.ACKNOWLEDGED, order, arrival)
        if not order.replies.number:
            self._broadcast = data
            self.outbox.append((MASTER, Signal(arrival, News.BROADCAST_ARRIVED, order)))
            self._start_relaying(order, data, arrival)
            return
        start = max(arrival, self._free)
        seconds = order.work / self.machine.speeds[self.node]
        self._free = start + seconds
        if order.handed_back and seconds > order.patience:
            order = self._hand_back(order, start + order.patience, arrival)
        self.log.spans.append(Span(start, self._free, self.node, COMPUTE, order.task))
        real = self._run_task(data, self._broadcast) if self._run_task else None
        self._orders.append(_Accepted(order, arrival, self._free, real))

    def _hand_back(self, order: Order, at: float, set_off: float) -> Order:
        """Return the tasks that will not be started in an empty message, and keep the others."""
        empty, first = Records(1, 0.0), order.task + order.tasks
        rest = Order(self.node, first, 0, 0.0, empty, empty, order.handed_back)
        self._send_result(rest, b"", at, set_off)
        size = order.sends.size * order.tasks / (order.tasks + order.handed_back)
        return order._replace(sends=order.sends._replace(size=size), handed_back=0)

    def _send_result(self, order: Order, data: bytes, at: float, set_off: float) -> None:
        self._send(order, True, data, lambda _: at, set_off)

    def _signal(self, node: int, news: News, order: Order, at: float) -> None:
        self.outbox.append((node, Signal(at + self.machine.latency(self.node, node), news, order)))

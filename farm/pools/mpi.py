"""The master's end of the MPI pool: tasks go to ranks on demand, and outlive a failed rank."""

import pickle
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from mpi4py import MPI

from farm.errors import FarmError
from farm.pools.base import Item, Result
from farm.pools.channel import Channel, Tag

# A task is copied to a second worker after this long, or after PATIENCE times the slowest task so
# far if that is longer. The first answer wins, so a slow healthy task costs only the copy.
DEADLINE_S = 5.0
PATIENCE = 4
WATCH_INTERVAL_S = 0.05
RESULTS_AHEAD = 4  # times the items in flight: how far the rest may run ahead of a slow item


def prefetch_depth(task_seconds: float) -> int:
    """Queued items hide the round trip, but long ones would wait behind each other at the end."""
    return 8 if task_seconds < 2e-4 else 2 if task_seconds < 0.1 else 1


@dataclass(eq=False)
class _Function:
    call: Callable[[Any], Any]
    packed: bytes
    slowest_s: float = 0.0
    depth: int = 1  # items outstanding at each worker

    def note_time(self, seconds: float) -> None:
        self.slowest_s = max(self.slowest_s, seconds)
        self.depth = prefetch_depth(seconds)


@dataclass(eq=False)
class _Ticket:
    function: _Function
    item: Any
    copies: int = 0  # how many times it was handed out
    issued_at: float = 0.0
    done: bool = False
    result: Any = None
    error: BaseException | None = None

    def take(self) -> Any:
        """The result, which a hung worker's hold on the ticket must not keep in memory."""
        if self.error:
            raise self.error
        result, self.result, self.item = self.result, None, None
        return result


@dataclass(eq=False)
class _Rank:
    number: int
    tickets: deque[_Ticket] = field(default_factory=deque)  # answered in this order
    function: _Function | None = None
    gone: bool = False

    def wants(self, depth: int) -> bool:
        # A rank still busy with what another has finished may well be hung.
        overtaken = self.tickets and self.tickets[0].done
        return not self.gone and not overtaken and len(self.tickets) < depth


class MpiPool:
    """Ranks 1 and up of a communicator. Lower `workers` to use only the first few of them."""

    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.ranks = channel.comm.size
        self.workers = self.ranks - 1
        self._ranks = [_Rank(number) for number in range(1, self.ranks)]
        self._stand_in: threading.Thread | None = None

    def map(self, task: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        function = _Function(task, pickle.dumps(task, protocol=5))
        tickets = (_Ticket(function, item) for item in items)
        window: deque[_Ticket] = deque()
        ranks = self._ranks[: self.workers]
        wanting = deque(ranks)
        exhausted = False
        while True:
            room = RESULTS_AHEAD * len(ranks) * function.depth
            while not exhausted and len(window) < room and (wanting or not window):
                rank = wanting.popleft() if wanting else None
                if rank and not rank.wants(function.depth):
                    continue
                if (ticket := next(tickets, None)) is None:
                    exhausted = True
                    break
                window.append(ticket)
                # With no worker to ask, the ticket waits for _watch to place it.
                if rank:
                    self._issue(rank, ticket)
                    if len(rank.tickets) < function.depth:
                        wanting.append(rank)
            if not window:
                return
            if window[0].done:
                yield window.popleft().take()
                continue
            if answer := self._receive(WATCH_INTERVAL_S):
                rank, ticket = answer
                if ticket.error and ticket.function is function:
                    raise ticket.error
                if rank.number <= len(ranks) and not window[0].copies:
                    self._issue(rank, window[0])
                if rank.number <= len(ranks) and rank not in wanting:
                    wanting.append(rank)
            else:
                # The window is bounded, so a stuck ticket soon brings this silence.
                self._watch(window, ranks, time.monotonic())
                wanting = deque(sorted(ranks, key=lambda rank: len(rank.tickets)))

    def submit(self, worker: int, task: Callable[[Item], Result], item: Item) -> None:
        """Hand an item to worker 0, 1, ... by hand. `collect` returns the answers."""
        rank = self._ranks[worker]
        if rank.function is None or rank.function.call is not task:
            function = _Function(task, pickle.dumps(task, protocol=5))
        else:
            function = rank.function
        self._issue(rank, _Ticket(function, item))

    def collect(self) -> tuple[int, Any]:
        """The next answer to `submit`, as (worker, result)."""
        while not (answer := self._receive(WATCH_INTERVAL_S)):
            if gone := [rank.number for rank in self._ranks if rank.gone]:
                raise FarmError(f"rank {gone[0]} was lost during a measurement")
        return answer[0].number - 1, answer[1].take()

    def on_every_rank(self, function: Callable[[MPI.Intracomm], Result]) -> Result:
        """Call `function(comm)` on all ranks together, and return the master's value."""
        self.settle()
        for rank in self._ranks:
            rank.tickets.append(_Ticket(_Function(function, b""), None))
            self.channel.send(rank.number, Tag.TOGETHER, pickle.dumps(function))
        result = function(self.channel.comm.Dup())
        for _ in self._ranks:
            self.collect()
        return result

    def settle(self) -> None:
        """Wait for copies of finished tasks that are still running, before a measurement."""
        while any(rank.tickets for rank in self._ranks):
            self._receive(WATCH_INTERVAL_S)

    def _issue(self, rank: _Rank, ticket: _Ticket) -> None:
        packed = pickle.dumps(ticket.item, protocol=5)
        if rank.function is not ticket.function:
            rank.function = ticket.function
            self.channel.send(rank.number, Tag.TASK, ticket.function.packed)
        self.channel.send(rank.number, Tag.ITEM, packed)
        rank.tickets.append(ticket)
        ticket.copies += 1
        ticket.issued_at = time.monotonic()

    def _receive(self, timeout: float) -> tuple[_Rank, _Ticket] | None:
        message = self.channel.receive(timeout)
        for number in self.channel.failed:
            self._lose(self._ranks[number - 1])
        if message is None or (rank := self._ranks[message.source - 1]).gone:
            return None
        if message.tag == Tag.LEAVING:
            self._lose(rank)
            return None
        ticket = rank.tickets.popleft()
        if not ticket.done:
            if message.tag == Tag.ERROR:
                ticket.error = pickle.loads(message.content)
            else:
                ticket.result, seconds = pickle.loads(message.content)
                ticket.function.note_time(seconds)
            ticket.done = True
        return rank, ticket

    def _lose(self, rank: _Rank) -> None:
        if not rank.gone:
            print(f"farm: rank {rank.number} was lost; others take its work", file=sys.stderr)
            rank.gone = True
            for ticket in rank.tickets:
                ticket.copies = 0
            rank.tickets.clear()

    def _watch(self, window: deque[_Ticket], ranks: list[_Rank], now: float) -> None:
        """Place the tickets that no worker holds, and copies of those that are overdue."""
        idle = [rank for rank in ranks if not rank.gone and not rank.tickets]
        for ticket in window:
            deadline = max(DEADLINE_S, PATIENCE * ticket.function.slowest_s)
            # Doubling keeps one long task from spreading over every idle worker.
            wait = deadline * 2 ** (ticket.copies - 1) if ticket.copies else 0.0
            if ticket.done or now - ticket.issued_at < wait:
                continue
            if idle:
                self._issue(idle.pop(), ticket)
                continue
            held = [rank.tickets[0] for rank in ranks if rank.tickets]
            if all(other.done or now - other.issued_at > 2 * deadline for other in held):
                self._stand_in_for(ticket)
            return

    def _stand_in_for(self, ticket: _Ticket) -> None:
        """With every worker lost or long overdue, a thread of the master takes the task."""
        if self._stand_in and self._stand_in.is_alive():
            return

        def run(item: Any) -> None:
            try:
                result, error = ticket.function.call(item), None
            except Exception as raised:
                result, error = None, raised
            if not ticket.done:
                ticket.result, ticket.error, ticket.done = result, error, True

        self._stand_in = threading.Thread(target=run, args=(ticket.item,), daemon=True)
        self._stand_in.start()
        self._stand_in.join(WATCH_INTERVAL_S)

"""The master's side of workers in other processes, whether those are local or ranks.

Several runs may share the workers, as when one feeds another, so each answer is routed to its run.
"""

import os
import sys
import threading
import time
from abc import abstractmethod
from array import array
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any

from farm.errors import FarmError, InputError
from farm.pools.base import Answer, Chunk, Rules
from farm.pools.messages import ANNOUNCE_S, Message, Tag, Terms
from farm.pools.pickling import Part, pack, size_of, unpack, unpack_error, why_not_picklable
from farm.pools.run import WATCH_INTERVAL_S, Dispatcher
from farm.pools.schedule import CHUNK_BYTES
from farm.pools.tasks import hand_back_seconds

STOPPING_S = 1.0  # for a task to unwind after its timeout, before its worker is given up

_keys = count()


@dataclass(eq=False)
class Ticket:
    """A chunk that is out, at one worker or, if it is pure and overdue, at several."""

    crew: RemoteCrew
    chunk: Chunk
    issued_at: float = 0.0
    copies: int = 0
    closed: bool = False  # answered, or given up

    def close(self, worker: int, answer: Message | Answer) -> None:
        """Deliver the first answer. A hung worker's hold on the ticket must keep no items alive."""
        if not self.closed:
            self.closed = True
            self.crew.inbox.append((self.chunk, worker, answer))
            self.chunk = Chunk(self.chunk.first, [])

    def hand_back(self, worker: int, count: int) -> None:
        """Return the chunk's last items to the run, unless a copy elsewhere may be running them."""
        if not self.closed and self.copies == 1:
            self.crew.inbox.append((self.chunk.split_off(count), worker, Answer([], split=True)))

    def fail(self, worker: int, kind: type[Exception], reason: str) -> None:
        """Any of the chunk's tasks may have run, so all of them have failed."""
        if (tasks := len(self.chunk.items)) > 1:
            reason += f", in this task or one of the next {tasks - 1:,} (chunk=1 tells which)"
        errors: dict[int, BaseException] = {index: kind(reason) for index in range(tasks)}
        self.close(worker, Answer([None] * tasks, errors))


@dataclass(eq=False)
class Seat:
    """What the master knows of one worker."""

    number: int
    tickets: deque[Ticket] = field(default_factory=deque)  # which it answers in this order
    functions: set[int] = field(default_factory=set)
    gone: bool = False
    deadline: float = float("inf")


class RemotePool(Dispatcher):
    round_trip = 0.0
    reading_s = 0.0  # the master's time spent copying messages in, which is not waiting

    def __init__(self) -> None:
        self.seats: list[Seat] = []
        self.lock = threading.RLock()  # A program may farm from several threads.
        self._idle: dict[Seat, None] = {}  # the longest idle first
        self._watch_at = 0.0

    @abstractmethod
    def post(self, seat: Seat, tag: Tag, content: Any, parts: Sequence[Part] = ()) -> None:
        """Send a message to a worker."""

    @abstractmethod
    def next_message(self, timeout: float) -> Message | None:
        """A message whose source is the number of a seat."""

    @abstractmethod
    def give_up_on(self, seat: Seat) -> None:
        """Deal with a worker whose task would not stop at its timeout."""

    def add_seat(self) -> Seat:
        self.seats.append(seat := Seat(len(self.seats)))
        self._idle[seat] = None
        return seat

    def start_from_first_seat(self) -> None:
        """A run with few tasks then uses the workers that its shared data is sent to."""
        with self.lock:
            self._idle = {seat: None for seat in self.seats if not (seat.tickets or seat.gone)}

    def free_seat(self, crew: RemoteCrew, depth: int) -> Seat | None:
        for seat in self._idle:
            if seat.number < crew.workers and self.may_send(seat, crew):
                return seat
        for seat in self.seats[: crew.workers] if depth > 1 else ():
            held = seat.tickets
            if 0 < len(held) < depth and not held[0].closed and self.may_send(seat, crew):
                return seat
        return None

    def may_send(self, seat: Seat, crew: RemoteCrew) -> bool:
        return True

    def place(self, ticket: Ticket, parts: Sequence[Part], depth: int) -> None:
        """Give a new chunk to a free worker, of which the run has made sure."""
        while not (seat := self.free_seat(ticket.crew, depth)):  # unless another thread took it
            self.listen(WATCH_INTERVAL_S)
        self.issue(seat, ticket, parts)

    def issue(self, seat: Seat, ticket: Ticket, parts: Sequence[Part]) -> None:
        self._idle.pop(seat, None)
        seat.tickets.append(ticket)
        ticket.copies, ticket.issued_at = ticket.copies + 1, time.monotonic()
        if ticket.crew.terms.key not in seat.functions:
            seat.functions.add(ticket.crew.terms.key)
            self.post_function(seat, ticket.crew)
        self.post_chunk(seat, ticket.crew.terms.key, parts)

    def post_function(self, seat: Seat, crew: RemoteCrew) -> None:
        self.post(seat, Tag.FUNCTION, (crew.terms, None), crew.function)

    def post_chunk(self, seat: Seat, key: int, parts: Sequence[Part]) -> None:
        self.post(seat, Tag.CHUNK, (key, False), parts)

    def listen(self, timeout: float) -> bool:
        """Take in one message, if there is one. Deadlines are checked only in silence."""
        if message := self.next_message(timeout):
            if not (seat := self.seats[message.source]).gone:
                self.handle(seat, message)
        elif (now := time.monotonic()) > self._watch_at:
            self._watch_at = now + WATCH_INTERVAL_S
            self.watch(now)
        return message is not None

    def handle(self, seat: Seat, message: Message) -> None:
        if message.tag == Tag.STARTED:
            timeout = seat.tickets[0].crew.terms.timeout or 0.0
            seat.deadline = time.monotonic() + ANNOUNCE_S + timeout + STOPPING_S
        elif message.tag == Tag.HANDED_BACK:
            seat.tickets[0].hand_back(seat.number, message.content)
        elif message.tag == Tag.ANSWER:
            seat.tickets.popleft().close(seat.number, message)
            seat.deadline = float("inf")
            if not seat.tickets:
                self._idle[seat] = None

    def watch(self, now: float) -> None:
        for seat in self.seats:
            if now > seat.deadline:
                seat.deadline, ticket = float("inf"), seat.tickets[0]
                reason = f"the task went on past its timeout of {ticket.crew.terms.timeout:g} s"
                ticket.fail(seat.number, TimeoutError, reason)
                self.give_up_on(seat)

    def vacate(self, seat: Seat, reason: str | None, gone: bool) -> None:
        """Take back a worker's chunks. `reason` says how it died, if its tasks may have run."""
        for ticket in seat.tickets:
            if reason and not ticket.crew.terms.pure:
                ticket.fail(seat.number, FarmError, reason)
            else:
                ticket.close(seat.number, Answer([]))
        seat.tickets.clear()
        seat.functions.clear()
        seat.gone, seat.deadline = gone, float("inf")
        self._idle.pop(seat, None)
        if not gone:
            self._idle[seat] = None

    def release(self, crew: RemoteCrew) -> None:
        """A run has ended."""
        for seat in self.seats:
            if crew.terms.key in seat.functions:
                seat.functions.remove(crew.terms.key)
                self.post(seat, Tag.FORGET, crew.terms.key)


class RemoteCrew:
    queues_chunks = False

    def __init__(self, pool: RemotePool, task: Callable[[Any], Any], rules: Rules) -> None:
        try:
            # Pickled together, the two keep sharing their global variables.
            self.function = pack((task, rules.initializer))
        except Exception as error:
            raise InputError(f"the function cannot be pickled: {error}") from error
        self.pool, self.task = pool, task
        pool.start_from_first_seat()
        self.workers = min(pool.workers, rules.workers or pool.workers)
        self.round_trip, self.shared_bytes = pool.round_trip, size_of(self.function)
        place = (None, []) if rules.pure else (os.getcwd(), sys.path[:])  # noqa: PTH109
        pace = pool.round_trip, hand_back_seconds(rules, pool.round_trip)
        self.terms = Terms(next(_keys), *pace, rules.timed, rules.timeout, rules.pure, *place)
        self.inbox: deque[tuple[Chunk, int, Message | Answer]] = deque()
        self.waited_s = self.slowest_s = 0.0
        self.last_size = CHUNK_BYTES  # of a chunk; until one is known, it is taken to be large
        self.closed = False

    def has_room(self, depth: int) -> bool:
        with self.pool.lock:
            return self.pool.free_seat(self, depth) is not None

    def send(self, chunk: Chunk, depth: int, divisible: bool) -> None:
        ticket = Ticket(self, chunk)
        try:
            parts = pack(chunk.items)
            while divisible and size_of(parts) > 2 * CHUNK_BYTES and len(chunk.items) > 1:
                fitting = len(chunk.items) * CHUNK_BYTES // size_of(parts)
                chunk.items = chunk.items[: max(1, fitting)]
                parts = pack(chunk.items)
        except Exception as error:
            if len(chunk.items) == 1:
                return ticket.fail(0, InputError, f"the item cannot be pickled: {error}")
            bad = (index for index, item in enumerate(chunk.items) if why_not_picklable(item))
            chunk.items = chunk.items[: max(1, next(bad, 1))]
            return self.send(chunk, depth, divisible)
        chunk.size = size_of(parts)
        with self.pool.lock:
            self.pool.place(ticket, parts, depth)
        self.last_size = chunk.size

    def receive(self, timeout: float) -> tuple[Chunk, Answer] | None:
        start = time.perf_counter() - self.pool.reading_s
        with self.pool.lock:
            if not self.inbox:
                self.pool.listen(timeout)
        self.waited_s += time.perf_counter() - self.pool.reading_s - start
        if not self.inbox:
            return None
        chunk, worker, answer = self.inbox.popleft()
        if isinstance(answer, Message):
            answer = self._read(answer)
        answer.worker = worker
        self.slowest_s = max(self.slowest_s, answer.seconds)
        return chunk, answer

    def _read(self, message: Message) -> Answer:
        done, errors, start, seconds, loading_s = message.content
        parts, times = message.parts, array("f")
        if self.terms.timed:
            times.frombytes(parts[0])
            parts = parts[1:]
        errors = {index: unpack_error(*packed) for index, packed in errors.items()}
        answer = Answer([None] * done, errors, start, seconds, times, loading_s)
        answer.size, answer.unpickle = size_of(parts), partial(_unpickle_results, parts)
        return answer

    def stop(self) -> None:
        """A chunk that has left starts at once, so there is nothing to hold back."""

    def close(self) -> None:
        with self.pool.lock:
            self.closed = True
            self.pool.release(self)
            self.inbox.clear()
            self.function = []


def _unpickle_results(parts: Sequence[Part], answer: Answer) -> None:
    answer.unpickle = None
    try:
        answer.results = unpack(parts)
    except Exception as error:
        reason = f"a result cannot be unpickled: {type(error).__name__}: {error}"
        answer.errors = {index: FarmError(reason) for index in range(len(answer.results))}

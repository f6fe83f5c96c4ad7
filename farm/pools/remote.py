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
from farm.pools.messages import ANNOUNCE_S, Message, Tag, TaskSettings
from farm.pools.pickling import Part, pack, size_of, unpack, unpack_error, why_not_picklable
from farm.pools.run import WATCH_INTERVAL_S, Dispatcher
from farm.pools.schedule import CHUNK_BYTES
from farm.pools.tasks import hand_back_seconds

STOPPING_S = 1.0  # for a task to unwind after its timeout, before its worker is given up

_keys = count()


@dataclass(eq=False)
class Assignment:
    """A chunk that is out, at one worker or, if it is pure and overdue, at several."""

    group: RemoteGroup
    chunk: Chunk
    issued_at: float = 0.0
    copies: int = 0
    closed: bool = False  # answered, or given up

    def close(self, worker: int, answer: Message | Answer) -> None:
        """Deliver the first answer. Drop the items, since a hung worker keeps this object."""
        if not self.closed:
            self.closed = True
            self.group.inbox.append((self.chunk, worker, answer))
            self.chunk = Chunk(self.chunk.first, [])

    def hand_back(self, worker: int, count: int) -> None:
        """Return the chunk's last items to the run, unless a copy elsewhere may be running them."""
        if not self.closed and self.copies == 1:
            self.group.inbox.append((self.chunk.split_off(count), worker, Answer([], split=True)))

    def fail(self, worker: int, kind: type[Exception], reason: str) -> None:
        """Any of the chunk's tasks may have run, so all of them have failed."""
        if (tasks := len(self.chunk.items)) > 1:
            reason += f", in this task or one of the next {tasks - 1:,} (chunk=1 tells which)"
        errors: dict[int, BaseException] = {index: kind(reason) for index in range(tasks)}
        self.close(worker, Answer([None] * tasks, errors))


@dataclass(eq=False)
class Slot:
    """What the master knows of one worker."""

    number: int
    assigned: deque[Assignment] = field(default_factory=deque)  # which it answers in this order
    functions: set[int] = field(default_factory=set)
    gone: bool = False
    deadline: float = float("inf")


class RemotePool(Dispatcher):
    round_trip = 0.0
    reading_s = 0.0  # the master's time spent copying messages in, which is not waiting

    def __init__(self) -> None:
        self.slots: list[Slot] = []
        self.lock = threading.RLock()  # A program may farm from several threads.
        self._idle: dict[Slot, None] = {}  # the longest idle first
        self._watch_at = 0.0

    @abstractmethod
    def post(self, slot: Slot, tag: Tag, content: Any, parts: Sequence[Part] = ()) -> None:
        """Send a message to a worker."""

    @abstractmethod
    def next_message(self, timeout: float) -> Message | None:
        """A message whose source is the number of a slot."""

    @abstractmethod
    def give_up_on(self, slot: Slot) -> None:
        """Deal with a worker whose task would not stop at its timeout."""

    def add_slot(self) -> Slot:
        self.slots.append(slot := Slot(len(self.slots)))
        self._idle[slot] = None
        return slot

    def start_from_first_slot(self) -> None:
        """A run with few tasks then uses the workers that its shared data is sent to."""
        with self.lock:
            self._idle = {slot: None for slot in self.slots if not (slot.assigned or slot.gone)}

    def free_slot(self, group: RemoteGroup, depth: int) -> Slot | None:
        for slot in self._idle:
            if slot.number < group.workers and self.may_send(slot, group):
                return slot
        for slot in self.slots[: group.workers] if depth > 1 else ():
            held = slot.assigned
            if 0 < len(held) < depth and not held[0].closed and self.may_send(slot, group):
                return slot
        return None

    def may_send(self, slot: Slot, group: RemoteGroup) -> bool:
        return True

    def place(self, assignment: Assignment, parts: Sequence[Part], depth: int) -> None:
        """Give a new chunk to a free worker. The run saw one, but another thread may take it."""
        while not (slot := self.free_slot(assignment.group, depth)):
            self.listen(WATCH_INTERVAL_S)
        self.issue(slot, assignment, parts)

    def issue(self, slot: Slot, assignment: Assignment, parts: Sequence[Part]) -> None:
        self._idle.pop(slot, None)
        slot.assigned.append(assignment)
        assignment.copies, assignment.issued_at = assignment.copies + 1, time.monotonic()
        if assignment.group.settings.key not in slot.functions:
            slot.functions.add(assignment.group.settings.key)
            self.post_function(slot, assignment.group)
        self.post_chunk(slot, assignment.group.settings.key, parts)

    def post_function(self, slot: Slot, group: RemoteGroup) -> None:
        self.post(slot, Tag.FUNCTION, (group.settings, None), group.function)

    def post_chunk(self, slot: Slot, key: int, parts: Sequence[Part]) -> None:
        self.post(slot, Tag.CHUNK, (key, False), parts)

    def listen(self, timeout: float) -> bool:
        """Take in one message, if there is one. Deadlines are checked only in silence."""
        if message := self.next_message(timeout):
            if not (slot := self.slots[message.source]).gone:
                self.handle(slot, message)
        elif (now := time.monotonic()) > self._watch_at:
            self._watch_at = now + WATCH_INTERVAL_S
            self.watch(now)
        return message is not None

    def handle(self, slot: Slot, message: Message) -> None:
        if message.tag == Tag.STARTED:
            timeout = slot.assigned[0].group.settings.timeout or 0.0
            slot.deadline = time.monotonic() + ANNOUNCE_S + timeout + STOPPING_S
        elif message.tag == Tag.HANDED_BACK:
            slot.assigned[0].hand_back(slot.number, message.content)
        elif message.tag == Tag.ANSWER:
            slot.assigned.popleft().close(slot.number, message)
            slot.deadline = float("inf")
            if not slot.assigned:
                self._idle[slot] = None

    def watch(self, now: float) -> None:
        for slot in self.slots:
            if now > slot.deadline:
                slot.deadline, assignment = float("inf"), slot.assigned[0]
                reason = (
                    f"the task went on past its timeout of {assignment.group.settings.timeout:g} s"
                )
                assignment.fail(slot.number, TimeoutError, reason)
                self.give_up_on(slot)

    def take_back(self, slot: Slot, reason: str | None, gone: bool) -> None:
        """Take back a worker's chunks. `reason` says how it died, if its tasks may have run."""
        for assignment in slot.assigned:
            if reason and not assignment.group.settings.pure:
                assignment.fail(slot.number, FarmError, reason)
            else:
                assignment.close(slot.number, Answer([]))
        slot.assigned.clear()
        slot.functions.clear()
        slot.gone, slot.deadline = gone, float("inf")
        self._idle.pop(slot, None)
        if not gone:
            self._idle[slot] = None

    def release(self, group: RemoteGroup) -> None:
        """A run has ended."""
        for slot in self.slots:
            if group.settings.key in slot.functions:
                slot.functions.remove(group.settings.key)
                self.post(slot, Tag.FORGET, group.settings.key)


class RemoteGroup:
    queues_chunks = False

    def __init__(self, pool: RemotePool, task: Callable[[Any], Any], rules: Rules) -> None:
        try:
            # Pickled together, the two keep sharing their global variables.
            self.function = pack((task, rules.initializer))
        except Exception as error:
            raise InputError(f"the function cannot be pickled: {error}") from error
        self.pool, self.task = pool, task
        pool.start_from_first_slot()
        self.workers = min(pool.workers, rules.workers or pool.workers)
        self.round_trip, self.shared_bytes = pool.round_trip, size_of(self.function)
        place = (None, []) if rules.pure else (os.getcwd(), sys.path[:])  # noqa: PTH109
        pace = pool.round_trip, hand_back_seconds(rules, pool.round_trip)
        self.settings = TaskSettings(
            next(_keys), *pace, rules.timed, rules.timeout, rules.pure, *place
        )
        self.inbox: deque[tuple[Chunk, int, Message | Answer]] = deque()
        self.waited_s = self.slowest_s = 0.0
        self.last_size = CHUNK_BYTES  # of a chunk; until one is known, it is taken to be large
        self.closed = False

    def has_room(self, depth: int) -> bool:
        with self.pool.lock:
            return self.pool.free_slot(self, depth) is not None

    def send(self, chunk: Chunk, depth: int, divisible: bool) -> None:
        assignment = Assignment(self, chunk)
        try:
            parts = pack(chunk.items)
            while divisible and size_of(parts) > 2 * CHUNK_BYTES and len(chunk.items) > 1:
                fitting = len(chunk.items) * CHUNK_BYTES // size_of(parts)
                chunk.items = chunk.items[: max(1, fitting)]
                parts = pack(chunk.items)
        except Exception as error:
            if len(chunk.items) == 1:
                return assignment.fail(0, InputError, f"the item cannot be pickled: {error}")
            bad = (index for index, item in enumerate(chunk.items) if why_not_picklable(item))
            chunk.items = chunk.items[: max(1, next(bad, 1))]
            return self.send(chunk, depth, divisible)
        chunk.size = size_of(parts)
        with self.pool.lock:
            self.pool.place(assignment, parts, depth)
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
        if self.settings.timed:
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

"""The master's loop, which is the same for threads, processes and ranks."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Sized
from dataclasses import replace
from typing import Any, Self

from farm.cluster.progress import time_is_nearly_up
from farm.errors import InputError
from farm.pools import schedule
from farm.pools.base import Answer, Chunk, Outcome, Rules, WorkerGroup
from farm.pools.items import UNKNOWN, ItemQueue
from farm.pools.log import RunLog

WAITING_BYTES = 64_000_000  # of results that may wait behind a slow task
OBJECT_BYTES = 64  # the memory that a result takes beyond its own data
WATCH_INTERVAL_S = 0.05
# Before reading a slow source again, wait this share of its time per item for a quick result.
LINGER_SHARE = 0.02


class Dispatcher(ABC):
    """The base of every real pool. A subclass only has to supply the workers."""

    workers: int
    log: list[RunLog] | None = None  # Set it to a list to record the runs.
    repeating = False  # whether a benchmark runs the same job again and again
    starting_s = 0.0  # the time so far spent waiting for workers to come up
    copies = 1  # For weak scaling: each task is run this many times, and one result is kept.

    @abstractmethod
    def group(self, task: Callable[[Any], Any], rules: Rules, tasks: int) -> WorkerGroup:
        """The workers for a run of at most `tasks` tasks."""

    def map[Item, Result](
        self, task: Callable[[Item], Result], items: Iterable[Item], ahead: int | None = None
    ) -> Iterator[Result]:
        """See `Pool.map`."""
        rules = Rules(pure=True, ordered=True, keep_going=False, ahead=ahead, timed=False)
        if not isinstance(items, Sized):  # Our streams hold frames, too large to read in chunks.
            rules = replace(rules, schedule="dynamic")
        with self.run(task, items, rules) as run:
            for answer in run.answers:
                if answer.errors:
                    yield from answer.results[: min(answer.errors)]
                    raise answer.errors[min(answer.errors)]
                answer.results.reverse()
                while answer.results:  # A result that has been yielded is no longer kept here.
                    yield answer.results.pop()

    def run(self, task: Callable[[Any], Any], items: Iterable[Any], rules: Rules) -> Run:
        """Run `task` on each item. Iterate over the result for the outcomes."""
        return Run(self, task, items, rules)


class Run:
    """One set of tasks on its way through a pool. It advances while it is iterated over."""

    def __init__(
        self, pool: Dispatcher, task: Callable[[Any], Any], items: Iterable[Any], rules: Rules
    ) -> None:
        self.on_arrival: Callable[[Answer], None] | None = (
            None  # called before results are reordered
        )
        self.answers = self._answers(pool, task)
        self._copies = pool.copies
        if self._copies > 1:
            repeated = (item for item in items for _ in range(self._copies))
            items = list(repeated) if isinstance(items, Sized) else repeated
            rules = replace(rules, ahead=rules.ahead and rules.ahead * self._copies)
        self._rules = rules if pool.log is None else replace(rules, timed=True)
        self._schedule = schedule.NAMES.index(rules.schedule)
        self._items = ItemQueue(items)
        if self._items.total is None and self._schedule not in (schedule.AUTO, schedule.DYNAMIC):
            raise InputError(f"the {rules.schedule} schedule needs items that have a length")
        self._group: WorkerGroup | None = None
        self._log: RunLog | None = None
        self._wanted, self._depth = rules.chunk or 1, 1
        self._handed_out = self._out = self._yielded = 0  # `_yielded` counts items, not chunks.
        self._waiting: dict[int, Answer] = {}  # by position
        self._waiting_bytes = 0
        self._backlog = 0  # the most chunks that have been out or waiting at once

    def __iter__(self) -> Iterator[Outcome]:
        for answer in self.answers:
            start = answer.start
            for index, result in enumerate(answer.results):
                seconds = answer.times[index] if answer.times else 0.0
                error = answer.errors.get(index)
                yield Outcome(answer.first + index, result, error, answer.worker, start, seconds)
                start += seconds

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        self.close()

    def stop(self) -> None:
        """Start no more tasks. The outcomes of those that are running still arrive."""
        self._items.cut(0)
        if self._group:
            self._group.stop()

    def close(self) -> None:
        """Give up the tasks that are running."""
        self.answers.close()

    def _answers(self, pool: Dispatcher, task: Callable[[Any], Any]) -> Generator[Answer, Any, Any]:
        if self._items.total == 0:
            return
        starting_s = pool.starting_s
        self._group = group = pool.group(task, self._rules, self._items.remaining)
        if (log := pool.log) is not None:
            name = "static" if self._rules.expect_quick else self._rules.schedule
            starting_s = pool.starting_s - starting_s
            self._log = RunLog(name, self._rules.chunk, group.workers, time.time(), starting_s)
        try:
            while self._out or self._waiting or self._items.remaining:
                self._advance(group)
                if (first := self._next_to_yield()) is not None:
                    self._yielded += len(self._waiting[first].results)
                    self._waiting_bytes -= _memory(self._waiting[first])
                    yield self._without_copies(self._waiting.pop(first))
        finally:
            group.close()
            if self._log and log is not None:
                self._log.end, self._log.waited_s = time.time(), group.waited_s
                self._log.shared_bytes = group.shared_bytes
                log.append(self._log)
        if self._items.error:
            raise self._items.error

    def _next_to_yield(self) -> int | None:
        if self._yielded in self._waiting:
            return self._yielded
        if self._rules.ordered and (self._out or self._items.remaining):
            return None
        return min(self._waiting, default=None)

    def _advance(self, group: WorkerGroup) -> None:
        """Keep the workers busy and take in their answers. Wait only with nothing to yield."""
        self._hand_out(group)
        while self._out and (arrived := group.receive(0)):
            self._accept(group, *arrived)
            self._hand_out(group)
            if self._next_to_yield() is not None:
                break
        if self._next_to_yield() is not None or not (self._out or self._items.remaining):
            return
        # An item that is read while the workers are busy will not keep one of them waiting.
        short = not group.queues_chunks and self._items.at_hand < group.workers
        if short and self._items.read_more(min(1, self._may_read(group)), 0):
            return
        if arrived := group.receive(WATCH_INTERVAL_S):
            self._accept(group, *arrived)
            self._hand_out(group)

    def _may_read(self, group: WorkerGroup) -> int:
        """How many new items may be read now."""
        backlog = self._out + len(self._waiting)
        if backlog >= 2 * group.workers:
            if self._waiting_bytes > WAITING_BYTES:
                return 0
            # Run further ahead only behind a slow task, never ahead of a slow consumer.
            if self._next_to_yield() is None:
                self._backlog = max(self._backlog, backlog + 1)
            elif backlog >= self._backlog:
                return 0
        return (self._rules.ahead or UNKNOWN) - (self._items.read - self._yielded)

    def _hand_out(self, group: WorkerGroup) -> None:
        items, auto = self._items, self._schedule == schedule.AUTO
        while items.remaining and group.has_room(self._depth) and not time_is_nearly_up():
            if self._should_yield_first(group):
                return
            wanted = self._wanted
            if self._rules.ahead:
                wanted = max(1, min(wanted, self._rules.ahead // (2 * group.workers)))
            progress = items.total or 0, items.remaining, group.workers, self._handed_out
            count = schedule.chunk_size(self._schedule, wanted, *progress)
            if auto and self._rules.expect_quick and self._handed_out < group.workers:
                count = schedule.chunk_size(schedule.STATIC, 1, *progress)
            missing = min(count - items.at_hand, self._may_read(group))
            # The source may itself be a run on this pool, which then takes the free worker.
            did_read = items.read_more(missing, schedule.SLICE_S if auto else float("inf"))
            if not items.at_hand or (did_read and not group.has_room(self._depth)):
                return
            chunk = items.take(count)
            taken, chunk.sent_at = chunk.items, time.time()
            group.send(chunk, self._depth, auto)
            items.put_back(chunk.first + len(chunk.items), taken[len(chunk.items) :], chunk.tries)
            self._out += 1
            self._handed_out += 1
            if self._log:
                self._log.sending_s.append(time.time() - chunk.sent_at)

    def _should_yield_first(self, group: WorkerGroup) -> bool:
        """A user's source may be live, and finished results should not wait for its next item."""
        reading_s = self._items.reading_s
        if reading_s < schedule.SLICE_S or self._rules.pure or self._items.at_hand:
            return False
        timeout = min(reading_s, 1.0) * LINGER_SHARE
        while self._out and (arrived := group.receive(timeout)):
            self._accept(group, *arrived)
        return self._next_to_yield() is not None

    def _accept(self, group: WorkerGroup, chunk: Chunk, answer: Answer) -> None:
        done, items = len(answer.results), self._items
        items.put_back(chunk.first + done, chunk.items[done:], chunk.tries)
        if answer.split:
            self._wanted = 1
            return
        if self._schedule == schedule.AUTO:
            measured = answer.seconds, max(chunk.size, answer.size)
            slice_s = schedule.slice_seconds(group.round_trip)
            handed_back = len(chunk.items) - done
            self._wanted = schedule.auto_size(self._wanted, done, handed_back, *measured, slice_s)
            self._depth = schedule.prefetch(
                *measured, group.round_trip, items.remaining, group.workers
            )
        if answer.unpickle:
            # The worker gets its next chunk first, unless reading items could block. A run that
            # keeps going after errors is its caller's to stop, perhaps because of these results.
            if items.total is not None and not (answer.errors or self._rules.keep_going):
                self._hand_out(group)
            answer.unpickle(answer)
        self._out -= 1
        # Another host's clock may differ from the master's.
        answer.start = max(chunk.sent_at, min(answer.start, time.time() - answer.seconds))
        answer.first = chunk.first
        if self._log:
            self._log.add(chunk, answer)
        parts = [answer]
        if answer.errors and chunk.tries < self._rules.retries:
            failed = sorted(answer.errors)
            for index in failed:
                items.put_back(chunk.first + index, [chunk.items[index]], chunk.tries + 1)
            starts = [0, *(index + 1 for index in failed)]
            parts = [_part(answer, *span) for span in zip(starts, [*failed, done], strict=True)]
        elif answer.errors and not self._rules.keep_going:
            items.cut(chunk.first + min(answer.errors) if self._rules.ordered else 0)
        for part in parts:
            if part.results:
                self._waiting[part.first] = part
                self._waiting_bytes += _memory(part)
                if self.on_arrival:
                    self.on_arrival(self._without_copies(part))

    def _without_copies(self, answer: Answer) -> Answer:
        if (copies := self._copies) == 1:
            return answer
        skipped = -answer.first % copies
        kept = range(skipped, len(answer.results), copies)
        return replace(
            answer,
            first=(answer.first + skipped) // copies,
            results=answer.results[skipped::copies],
            times=answer.times[skipped::copies],
            errors={kept.index(at): error for at, error in answer.errors.items() if at in kept},
        )


def _part(answer: Answer, start: int, end: int) -> Answer:
    """The answer for a stretch of items that all succeeded."""
    return replace(
        answer,
        first=answer.first + start,
        results=answer.results[start:end],
        times=answer.times[start:end],
        start=answer.start + sum(answer.times[:start]),
        size=answer.size * (end - start) // len(answer.results),
        errors={},
    )


def _memory(answer: Answer) -> int:
    return answer.size + OBJECT_BYTES * len(answer.results)

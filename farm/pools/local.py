"""A pool of threads in this process. Kernels, codecs and child processes release the GIL."""

import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from queue import Empty, SimpleQueue
from typing import Any

from farm.cluster.rank import granted_cores
from farm.errors import check_whole
from farm.pools.base import Answer, Chunk, Rules
from farm.pools.run import Dispatcher
from farm.pools.schedule import CHUNK_BYTES
from farm.pools.tasks import hand_back_seconds, run_chunk, stuck_seconds, take_rest

MAX_THREADS = 1024
SAMPLES = 16  # members of a long list from which its size is estimated


class LocalPool(Dispatcher):
    """Runs tasks on `workers` threads, by default one per core. One worker is the caller itself."""

    def __init__(self, workers: int | None = None) -> None:
        self.workers = (
            granted_cores() if workers is None else check_whole("threads", workers, 1, MAX_THREADS)
        )

    def map[Item, Result](
        self, task: Callable[[Item], Result], items: Iterable[Item], ahead: int | None = None
    ) -> Iterator[Result]:
        if self.workers == self.copies == 1 and self.log is None:
            return (task(item) for item in items)
        return super().map(task, items, ahead)

    def group(self, task: Callable[[Any], Any], rules: Rules, tasks: int) -> _Threads:
        return _Threads(task, rules, min(self.workers, rules.workers or self.workers))


class _Threads:
    """Each run has threads of its own, so a task may itself use a pool."""

    round_trip = 0.0
    shared_bytes = 0
    queues_chunks = True

    def __init__(self, task: Callable[[Any], Any], rules: Rules, workers: int) -> None:
        self.workers, self.waited_s = workers, 0.0
        self._task, self._rules = task, rules
        if rules.initializer:  # The threads share all that it sets up.
            rules.initializer()
        self._answers: SimpleQueue[tuple[Chunk, Answer]] = SimpleQueue()
        self._out, self._stopped = 0, False
        self._hand_back_s = hand_back_seconds(rules, 0.0)
        self._running: dict[Chunk, tuple[Iterator[Any], float]] = {}  # its items and deadline
        self._thread = thread = threading.local()
        numbers = count()
        self._executor = ThreadPoolExecutor(
            workers, initializer=lambda: setattr(thread, "number", next(numbers))
        )

    def has_room(self, depth: int) -> bool:
        # A queued task starts without the master, which matters while the master is busy. But a
        # user's task must not start after a failure that should have halted the run.
        return self._out < (2 if self._rules.pure else 1) * self.workers

    def send(self, chunk: Chunk, depth: int, divisible: bool) -> None:
        chunk.size = estimated_bytes(chunk.items)
        if divisible and chunk.size > 2 * CHUNK_BYTES and len(chunk.items) > 1:
            chunk.items = chunk.items[: max(1, len(chunk.items) * CHUNK_BYTES // chunk.size)]
            chunk.size = estimated_bytes(chunk.items)
        self._out += 1
        self._executor.submit(self._work, chunk)

    def _work(self, chunk: Chunk) -> None:
        items = iter([] if self._stopped else chunk.items)
        self._running[chunk] = items, time.monotonic() + stuck_seconds(self._hand_back_s)
        answer = run_chunk(self._task, items, self._hand_back_s, self._rules.timed)
        del self._running[chunk]
        answer.worker = self._thread.number
        self._answers.put((chunk, answer))

    def receive(self, timeout: float) -> tuple[Chunk, Answer] | None:
        if not timeout and self._answers.empty():
            return self._take_back()
        start = time.perf_counter()
        try:
            chunk, answer = self._answers.get(timeout=timeout)
        except Empty:
            return None
        finally:
            self.waited_s += time.perf_counter() - start
        self._out -= 1
        answer.size = estimated_bytes(answer.results)
        return chunk, answer

    def _take_back(self) -> tuple[Chunk, Answer] | None:
        """The unstarted items of a chunk that is stuck in a slow task."""
        now = time.monotonic()
        for chunk, (items, deadline) in self._running.copy().items():
            if now > deadline and (count := take_rest(items)):
                return chunk.split_off(count), Answer([], split=True)
        return None

    def stop(self) -> None:
        self._stopped = True

    def close(self) -> None:
        self.stop()
        interrupted = not isinstance(sys.exception(), Exception | GeneratorExit | None)
        self._executor.shutdown(wait=self._rules.pure and not interrupted, cancel_futures=True)


def estimated_bytes(value: Any, depth: int = 6) -> int:
    """Roughly the data that `value` holds, without the cost of pickling it."""
    if isinstance(value, bytes | bytearray | str):
        return len(value)
    if isinstance(value, int | float | None) or not depth:
        return 8
    if not isinstance(value, list | tuple):
        if isinstance(size := getattr(value, "nbytes", None), int):
            return size
        if not isinstance(value, dict):
            slots = getattr(value, "__slots__", ())
            value = getattr(value, "__dict__", {name: getattr(value, name, 0) for name in slots})
        value = list(value.values())
    sample = value[:: len(value) // SAMPLES + 1]
    total = sum([estimated_bytes(member, depth - 1) for member in sample])
    return total * len(value) // max(1, len(sample))

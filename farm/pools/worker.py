"""What a worker does, as a local process or as a rank: keep functions, and run chunks with them."""

import os
import signal
import sys
import threading
import time
from array import array
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from math import isfinite
from operator import length_hint
from typing import Any

lazy from threadpoolctl import threadpool_limits

from farm.errors import FarmError
from farm.pools.base import Answer
from farm.pools.messages import ANNOUNCE_S, Tag, TaskSettings
from farm.pools.pickling import Part, pack, pack_error, unpack, why_not_picklable
from farm.pools.tasks import Watchdog, run_chunk, stuck_seconds

CANCEL_SIGNAL = signal.SIGUSR2
THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
)

_serving = threading.Event()


def in_worker() -> bool:
    """Whether this process is a worker of some pool."""
    return _serving.is_set()


def thread_limits(threads: int) -> dict[str, str]:
    """Variables that hold numerical libraries to `threads`, unless the user has set a limit."""
    if any(name in os.environ for name in THREAD_VARIABLES):
        return {}
    return dict.fromkeys(THREAD_VARIABLES, str(threads))


def limit_threads(threads: int) -> None:
    """Limit the numerical libraries that are loaded, and those that load later."""
    limits = thread_limits(threads)
    os.environ.update(limits)
    if limits and "numpy" in sys.modules:
        threadpool_limits(threads)


class Cancelled(BaseException):
    """Unwinds a task whose result nobody waits for."""


class _TimeIsUp(BaseException):
    """Unwinds a task at its timeout. The task's own `except Exception` does not catch it."""


class Worker:
    """Runs chunks on the main thread, where signals can stop a task."""

    def __init__(
        self, name: str, reply: Callable[[Tag, Any, Sequence[Part]], None], threaded: bool = True
    ) -> None:
        """`threaded` says whether a second thread may call `reply`."""
        self.running: TaskSettings | None = None
        self._name, self._reply = name, reply
        self._packed: dict[int, tuple[TaskSettings, Sequence[Part]]] = {}
        self._loaded: dict[int, Callable[[Any], Any]] = {}
        self._watchdog = Watchdog(lambda count: reply(Tag.HANDED_BACK, count, ()))
        self._threaded, self._announce_at = threaded, 0.0
        _serving.set()
        signal.signal(CANCEL_SIGNAL, self._cancel)

    def keep(self, settings: TaskSettings, parts: Sequence[Part]) -> None:
        self._packed.setdefault(settings.key, (settings, parts))

    def settings(self, key: int) -> TaskSettings:
        return self._packed[key][0]

    def forget(self, key: int) -> None:
        self._packed.pop(key, None)
        self._loaded.pop(key, None)

    def answer(self, key: int, parts: Sequence[Part]) -> None:
        """Run a chunk and send its answer."""
        settings = self.settings(key)
        loading_s, began = 0.0, time.perf_counter()
        try:
            if key not in self._loaded:
                self._loaded[key] = self._load(*self._packed[key])
                loading_s, began = time.perf_counter() - began, time.perf_counter()
            items, self._announce_at = iter(unpack(parts)), 0.0
            if self._threaded and length_hint(items) > 1 and isfinite(settings.hand_back_s):
                self._watchdog.watch(items, stuck_seconds(settings.hand_back_s))
            try:
                self.running = settings
                answer = run_chunk(self._loaded[key], items, settings.hand_back_s, settings.timed)
            finally:
                self.running = None
        except BaseException as error:
            answer = Answer([None], {0: error}, time.time(), times=[0.0])
        self._watchdog.unwatch()
        results = _packed_results(answer)
        if settings.timed:  # The time for pickling is divided among the tasks.
            share = (time.perf_counter() - began - answer.seconds) / len(answer.results)
            results.insert(0, array("f", [each + share for each in answer.times]).tobytes())
        errors = {index: pack_error(error, self._name) for index, error in answer.errors.items()}
        if not settings.pure:
            for stream in (sys.stdout, sys.stderr):
                with suppress(AttributeError, OSError, ValueError):
                    stream.flush()
        figures = len(answer.results), errors, answer.start, answer.seconds, loading_s
        self._reply(Tag.ANSWER, figures, results)

    def _load(self, settings: TaskSettings, parts: Sequence[Part]) -> Callable[[Any], Any]:
        if settings.folder:
            with suppress(OSError):  # Another node may lack it.
                os.chdir(settings.folder)
            sys.path[:] = dict.fromkeys([*settings.path, *sys.path])
        task, initializer = unpack(parts)
        if initializer:
            initializer()
        return partial(self._run_with_timeout, settings.timeout, task) if settings.timeout else task

    def _run_with_timeout(self, seconds: float, task: Callable[[Any], Any], item: Any) -> Any:
        """The master keeps the time as well, for a task that no signal can stop."""
        if (now := time.monotonic()) > self._announce_at:
            self._announce_at = now + ANNOUNCE_S
            self._reply(Tag.STARTED, None, ())
        return _within(seconds, task, item)

    def _cancel(self, number: int, frame: object) -> None:
        if self.running:
            self.running = None  # A second signal must not cut the task's clean-up short.
            raise Cancelled


def _within(seconds: float, task: Callable[[Any], Any], item: Any) -> Any:
    signal.signal(signal.SIGALRM, _time_is_up)
    try:
        try:
            signal.setitimer(signal.ITIMER_REAL, seconds)
            return task(item)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    except _TimeIsUp as stopped:
        error = TimeoutError(f"the task took longer than its timeout of {seconds:g} s")
        raise error.with_traceback(stopped.__traceback__) from None


def _time_is_up(number: int, frame: object) -> None:
    raise _TimeIsUp


def _packed_results(answer: Answer) -> list[Part]:
    """The results, among which one that cannot be pickled has become an error."""
    with suppress(Exception):
        return pack(answer.results)
    for index, result in enumerate(answer.results):
        if reason := why_not_picklable(result):
            answer.results[index] = None
            answer.errors[index] = FarmError(f"the task's result cannot be pickled: {reason}")
    return pack(answer.results)

"""Running a chunk of tasks, as every kind of worker does it."""

import threading
import time
from array import array
from collections.abc import Callable, Iterable, Iterator
from operator import sub
from typing import Any

from farm.pools import schedule
from farm.pools.base import Answer, Rules


def hand_back_seconds(rules: Rules, round_trip: float) -> float:
    """The time in a chunk after which a worker starts no further task of it."""
    if rules.schedule != "auto":
        return float("inf")
    return schedule.HAND_BACK_SLICES * schedule.slice_seconds(round_trip)


def stuck_seconds(hand_back_s: float) -> float:
    """The time in a chunk after which its other tasks no longer wait for the one that runs."""
    return hand_back_s * schedule.STUCK_SLICES / schedule.HAND_BACK_SLICES


def take_rest(items: Iterator[Any]) -> int:
    """Empty a list's iterator that another thread uses, and count what it held.

    The interpreter does this in one step, so each item goes to exactly one of the two threads.
    """
    return len(list(items))


class Watchdog:
    """A thread that takes the unstarted items away from a chunk that is stuck in a slow task."""

    def __init__(self, hand_back: Callable[[int], None]) -> None:
        self._hand_back = hand_back
        self._watched: tuple[Iterator[Any], float] | None = None  # the items, and their deadline
        self._lock, self._begun = threading.Lock(), threading.Event()
        threading.Thread(target=self._run, name="farm watchdog", daemon=True).start()

    def watch(self, items: Iterator[Any], seconds: float) -> None:
        self._watched = items, time.monotonic() + seconds
        self._begun.set()

    def unwatch(self) -> None:
        """Nothing is handed back after this returns."""
        with self._lock:
            self._watched = None

    def _run(self) -> None:
        while self._begun.wait():
            self._begun.clear()
            # It sleeps through the quick chunks that follow, so it costs them nothing.
            time.sleep(max(0.0, self._seconds_left()))
            with self._lock:
                if self._watched and self._seconds_left() <= 0:
                    if count := take_rest(self._watched[0]):
                        self._hand_back(count)
                    self._watched = None

    def _seconds_left(self) -> float:
        watched = self._watched
        return watched[1] - time.monotonic() if watched else schedule.SLICE_S


def run_chunk(
    task: Callable[[Any], Any], items: Iterable[Any], seconds: float, timed: bool
) -> Answer:
    """Run tasks in turn until all are done, one fails, or `seconds` have passed."""
    answer = Answer([], start=time.time())
    results, clock = answer.results, time.perf_counter
    marks = [clock()]
    deadline = marks[0] + seconds
    try:
        for item in items:
            results.append(task(item))
            if timed:
                marks.append(clock())
            if clock() > deadline:
                break
    except BaseException as error:
        answer.errors[len(results)] = error
        results.append(None)
        marks += [clock()] * (len(results) + 1 - len(marks) if timed else 0)
    answer.seconds = clock() - marks[0]
    if timed:
        answer.times = array("d", map(sub, marks[1:], marks, strict=False))
    return answer

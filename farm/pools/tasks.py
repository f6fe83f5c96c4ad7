"""Running a chunk of tasks, as every kind of worker does it."""

import time
from array import array
from collections.abc import Callable
from operator import sub
from typing import Any

from farm.pools import schedule
from farm.pools.base import Answer, Rules


def hand_back_seconds(rules: Rules, round_trip: float) -> float:
    """The time in a chunk after which a worker starts no further task of it."""
    if rules.schedule != "auto":
        return float("inf")
    return schedule.HAND_BACK_SLICES * schedule.slice_seconds(round_trip)


def run_chunk(task: Callable[[Any], Any], items: list[Any], seconds: float, timed: bool) -> Answer:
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
        answer.times = array("d", map(sub, marks[1:], marks))
    return answer

"""`farm.map` and `farm.imap`: a user's function, on local processes or on a launcher's ranks."""

import heapq
import os
from collections.abc import Callable, Generator, Iterable, Sized
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from itertools import chain
from numbers import Real
from operator import attrgetter
from pathlib import Path
from typing import Any

from farm.errors import InputError, check_whole
from farm.files import AnyPath, Outputs
from farm.jobs.journal import Journal
from farm.jobs.record import recorded
from farm.pools import Dispatcher, LocalPool, Rules
from farm.pools.base import Answer
from farm.pools.job import script_pool
from farm.pools.processes import MAX_PROCESSES, process_pool
from farm.pools.schedule import NAMES, SLICE_S
from farm.pools.worker import in_worker
from farm.report.console import progress_bar

MAX_COUNT = 1_000_000_000
REMEMBERED_CALLS = 100

# An optimiser makes the same short call thousands of times, and measuring its tasks again would
# take longer than they do. If such a call turns out slow, the workers hand back their shares.
_quick_calls: dict[tuple[object, int], bool] = {}


def map[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    workers: int | None = None,
    schedule: str = "auto",
    chunk: int | None = None,
    retries: int = 0,
    timeout: float | None = None,
    initializer: Callable[[], object] | None = None,
    resume: AnyPath | None = None,
    save_workload: AnyPath | None = None,
    progress: bool | None = None,
) -> list[Result]:
    """Return `[function(item) for item in items]`, computed in parallel.

    The tasks run on local processes, or on the other ranks if an MPI launcher started the program.
    Each runs at most once. A task's error is raised here, with its position and its traceback.

    Args:
        workers: How many to use. The default is one per core, or every rank but the master.
        schedule: "auto", "dynamic", "static", "guided", "factoring" or "trapezoid".
        chunk: Tasks per message under "dynamic", or the fewest under the other named schedules.
        retries: Further tries for a task that raised, timed out or lost its worker.
        timeout: Seconds after which a task is stopped, with a TimeoutError.
        initializer: Called in each worker before its first task of this call.
        resume: A journal file. Results are added as they arrive, and those in it are not computed.
        save_workload: A file for the measured times and bytes, which `farm simulate` reads.
        progress: Whether to show a progress bar. By default it appears on a terminal.
    """
    pool = current_pool()
    rules = _rules(pool, function, False, workers, schedule, chunk, retries, timeout, initializer)
    items = items if isinstance(items, list | tuple | range) else list(items)
    results: list[Any] = [None] * len(items)
    call, seconds = (_code_of(function), len(items)), 0.0
    if rules.schedule == "auto" and _quick_calls.pop(call, False):
        rules = replace(rules, expect_quick=True)
    with closing(_answers(pool, function, items, rules, resume, save_workload, progress)) as run:
        for answer in run:
            if answer.errors:
                raise _first_error(answer, run if resume else ())
            results[answer.first : answer.first + len(answer.results)] = answer.results
            seconds += answer.seconds
    if not resume and seconds < SLICE_S * (rules.workers or pool.workers):
        if len(_quick_calls) > REMEMBERED_CALLS:
            _quick_calls.clear()
        _quick_calls[call] = True
    return results


def imap[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    ordered: bool = True,
    workers: int | None = None,
    schedule: str = "auto",
    chunk: int | None = None,
    retries: int = 0,
    timeout: float | None = None,
    initializer: Callable[[], object] | None = None,
    resume: AnyPath | None = None,
    save_workload: AnyPath | None = None,
    progress: bool | None = None,
) -> Generator[Result]:
    """As `farm.map`, but yield the results. Items are read as needed, so they may be endless.

    With `ordered=False` each result is yielded as it arrives. Closing the iterator, or dropping it,
    stops the tasks that are running.
    """
    pool = current_pool()
    rules = _rules(pool, function, ordered, workers, schedule, chunk, retries, timeout, initializer)
    answers = _answers(pool, function, items, rules, resume, save_workload, progress)

    def results() -> Generator[Result]:
        with closing(answers):
            for answer in answers:
                if answer.errors:
                    yield from answer.results[: min(answer.errors)]
                    raise _first_error(answer, answers if resume else ())
                yield from answer.results

    return results()


def _code_of(function: object) -> object:
    """What stays the same between calls, though closures and partials are made anew."""
    inner = function.func if isinstance(function, partial) else function
    return getattr(inner, "__code__", None) or (type(inner), getattr(inner, "__name__", ""))


def current_pool() -> Dispatcher:
    """Inside a task the cores are taken already, so a further map runs on one thread there."""
    return LocalPool(1) if in_worker() else script_pool() or process_pool()


def _rules(
    pool: Dispatcher,
    function: object,
    ordered: bool,
    workers: int | None,
    schedule: str,
    chunk: int | None,
    retries: int,
    timeout: float | None,
    initializer: Callable[[], object] | None,
) -> Rules:
    if not callable(function):
        raise InputError(f"the first argument must be a function, not {type(function).__name__}")
    if not (initializer is None or callable(initializer)):
        raise InputError(f"initializer must be a function, not {type(initializer).__name__}")
    if schedule not in NAMES:
        raise InputError(f"schedule must be one of {', '.join(NAMES)}, not {schedule!r}")
    if not (timeout is None or (isinstance(timeout, Real) and 0 < timeout <= MAX_COUNT)):
        raise InputError(f"timeout must be a number of seconds above 0, not {timeout!r}")
    most = max(MAX_PROCESSES, pool.workers)
    return Rules(
        schedule="dynamic" if schedule == "auto" and chunk is not None else schedule,
        chunk=None if chunk is None else check_whole("chunk", chunk, 1, MAX_COUNT),
        workers=None if workers is None else check_whole("workers", workers, 1, most),
        retries=check_whole("retries", retries, 0, MAX_COUNT),
        timeout=timeout and float(timeout),
        initializer=initializer,
        ordered=ordered,
        keep_going=False,
        timed=False,
    )


def _answers(
    pool: Dispatcher,
    function: Callable[[Any], Any],
    items: Iterable[Any],
    rules: Rules,
    resume: AnyPath | None,
    save_workload: AnyPath | None,
    progress: bool | None,
) -> Generator[Answer]:
    for keyword, path in (("resume", resume), ("save_workload", save_workload)):
        if path and not isinstance(path, str | os.PathLike):
            raise InputError(f"{keyword} must be the name of a file, not {path!r}")
    if resume and pool.repeating:
        raise InputError("bench cannot time a job with resume, which would skip the repeats' work")
    name = getattr(getattr(function, "func", function), "__name__", "tasks")
    outputs = Outputs(force=True)
    workload = outputs.add(Path(save_workload)) if save_workload else None
    with ExitStack() as stack:
        total = len(items) if isinstance(items, Sized) else None
        journal = None
        if resume:
            outputs.protect(Path(resume))
            journal = stack.enter_context(closing(Journal(Path(resume), function, items)))
        advance = stack.enter_context(progress_bar(name, total, progress))
        stack.enter_context(recorded(pool, name, workload))
        run = stack.enter_context(pool.run(function, journal.todo if journal else items, rules))

        def on_arrival(answer: Answer) -> None:
            if journal:
                journal.save(answer)
            advance(len(answer.results))

        run.on_arrival = on_arrival
        if not journal:
            yield from run.answers
            return
        advance(journal.done)
        new = (part for answer in run.answers for part in journal.restored(answer))
        if rules.ordered:
            yield from heapq.merge(journal.saved(), new, key=attrgetter("first"))
        else:
            yield from chain(journal.saved(), new)


def _first_error(answer: Answer, unfinished: Iterable[Answer]) -> BaseException:
    """An answer's error with its position, after `unfinished` tasks have reached the journal."""
    for _ in unfinished:
        pass
    index = min(answer.errors)
    error = answer.errors[index]
    error.add_note(f"farm: in the task for item {answer.first + index}, counting from 0")
    return error

"""The master's side of `farm each`: hands out the commands, and passes on how each one ended."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from dataclasses import dataclass

from farm.jobs.commands import Command
from farm.jobs.runner import Finished, Runner
from farm.jobs.spool import Spool, open_spool
from farm.pools import Dispatcher, LocalPool, Rules

MOST_HELD_BYTES = 16 << 20  # of output that waits in memory for earlier commands

Result = Finished | BaseException  # an exception if the worker was lost, or could not keep output
Show = Callable[[Command, Result], bool]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The fields are the command's flags."""

    workers: int | None = None
    retries: int = 0
    timeout: float | None = None
    halt: bool = False
    keep_order: bool = False


def run_commands(
    commands: Sequence[Command], settings: Settings, pool: Dispatcher, show: Show
) -> None:
    """Run the commands, and call `show` for each that ends, until it returns False."""
    with open_spool() as spool, closing(_Results(commands, settings, spool, show)) as results:
        runner = Runner(spool, settings.timeout, settings.retries, settings.halt)
        with closing(runner):
            if isinstance(pool, LocalPool) and pool.log is None and pool.copies == 1:
                _on_own_threads(commands, runner, results, pool.workers)
            else:
                _on_pool(commands, runner, results, pool, settings)


def _on_pool(
    commands: Sequence[Command],
    runner: Runner,
    results: _Results,
    pool: Dispatcher,
    settings: Settings,
) -> None:
    # In a chunk, a command would wait behind a long one, and be logged only when that had ended.
    rules = Rules(schedule="dynamic", retries=settings.retries, workers=settings.workers)
    with pool.run(runner, commands, rules) as run:
        for outcome in run:
            result = outcome.error or outcome.result
            if settings.halt and not (isinstance(result, Finished) and result.succeeded):
                run.stop()
            if not results.add(outcome.position, result):
                return


def _on_own_threads(
    commands: Sequence[Command], runner: Runner, results: _Results, workers: int
) -> None:
    """The same schedule with no master in between, which is faster for very short commands."""
    waiting = enumerate(commands)

    def work() -> None:
        for position, command in waiting:
            if (result := runner(command)) is None:
                return
            if not results.add(position, result):
                runner.stop()

    with ThreadPoolExecutor(workers) as threads, closing(runner):
        for thread in as_completed([threads.submit(work) for _ in commands[:workers]]):
            thread.result()


class _Results:
    """Shows results one at a time and, if asked, in the order of the list."""

    def __init__(
        self, commands: Sequence[Command], settings: Settings, spool: Spool, show: Show
    ) -> None:
        self._commands, self._spool, self._show = commands, spool, show
        self._keep_order, self._lock = settings.keep_order, threading.Lock()
        self._held: dict[int, Result] = {}
        self._turn = self._held_bytes = 0

    def add(self, position: int, result: Result | None) -> bool:
        """None stands for a command that did not run to its end. Returns whether to go on."""
        with self._lock:
            if result is None:
                return True
            if not self._keep_order:
                return self._show(self._commands[position], result)
            if isinstance(result, Finished) and self._held_bytes > MOST_HELD_BYTES:
                output, errors = map(self._spool.on_disk, (result.output, result.errors))
                result = result._replace(output=output, errors=errors)
            self._held[position] = result
            self._held_bytes += _bytes_in_memory(result)
            while self._turn in self._held:
                self._turn += 1
                if not self._release(self._turn - 1):
                    return False
            return True

    def close(self) -> None:
        """Show what has finished behind a command that never will."""
        for position in sorted(self._held):
            self._release(position)

    def _release(self, position: int) -> bool:
        result = self._held.pop(position)
        self._held_bytes -= _bytes_in_memory(result)
        return self._show(self._commands[position], result)


def _bytes_in_memory(result: Result) -> int:
    streams = (result.output, result.errors) if isinstance(result, Finished) else ()
    return sum(len(each) for each in streams if isinstance(each, bytes))

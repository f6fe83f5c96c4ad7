"""Messages and progress bars on standard error, in which users' text stays text."""

import re
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

lazy from rich import progress as rich
lazy from rich.console import Console

BAR_DELAY_S = 0.5
# Control codes, line separators, changes of writing direction, and bytes that were not UTF-8.
_UNSAFE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """Text that cannot move the cursor or break a line: such characters are shown as escapes."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], str(text))


def note(message: str) -> None:
    """Tell the user something in one line, apart from the command's result."""
    print(f"farm: {printable(message)}", file=sys.stderr, flush=True)


def progress[Step](steps: Iterable[Step], label: str, total: int | None) -> Iterator[Step]:
    """Yield `steps`, with a progress bar if a person is watching."""
    with progress_bar(label, total, show=None if total != 1 else False) as advance:
        for step in steps:
            yield step
            advance(1)


@contextmanager
def progress_bar(
    label: str, total: int | None, show: bool | None = None
) -> Iterator[Callable[[int], None]]:
    """A function that adds to the count of finished steps. It is cheap enough to call for each.

    By default the bar is shown on a terminal only, and only once the work has taken a moment.
    """
    if not (sys.stderr is not None and sys.stderr.isatty() if show is None else show):
        yield lambda steps: None
        return
    done, ended = 0, threading.Event()

    def advance(steps: int) -> None:
        nonlocal done
        done += steps

    def draw() -> None:
        if show or not ended.wait(BAR_DELAY_S):
            _draw(printable(label), total, lambda: done, ended, keep=bool(show))

    thread = threading.Thread(target=draw, name="progress bar", daemon=True)
    thread.start()
    try:
        yield advance
    finally:
        ended.set()
        thread.join()


def _draw(
    label: str, total: int | None, done: Callable[[], int], ended: threading.Event, keep: bool
) -> None:
    bar = rich.Progress(
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.MofNCompleteColumn(),
        rich.TimeRemainingColumn(),
        console=Console(stderr=True, force_jupyter=False),  # A notebook would need ipywidgets.
        auto_refresh=False,
        transient=not keep,
        redirect_stdout=sys.stdout is not None and sys.stdout.isatty(),
    )
    task = bar.add_task(label, total=total, completed=done())
    with bar:
        while not ended.wait(0.1):
            bar.update(task, completed=done(), refresh=True)
        bar.update(task, completed=done())

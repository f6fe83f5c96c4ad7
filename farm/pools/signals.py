"""The signals that ask a job to stop, and what a worker rank does with them."""

import signal
from collections.abc import Callable

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)

_told_to_stop = False


def on_stop_signals(handler: Callable[[int, object], None]) -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, handler)


def told_to_stop() -> bool:
    """Whether this worker has had SIGTERM or Ctrl-C."""
    return _told_to_stop


def note_stop_signal(number: int, frame: object) -> None:
    """Finish the task in hand and take no other. The master ends the job.

    Raising here could cut an import of compiled code in half, which crashes the rank later.
    """
    global _told_to_stop
    _told_to_stop = True

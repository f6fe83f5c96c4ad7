"""How a run and the job script of `farm submit --requeue` talk, through two small files."""

import os
import time
from functools import cache, lru_cache
from pathlib import Path

PROGRESS_FILE = "FARM_PROGRESS_FILE"  # The variable in which the job script names a file.
STOP_SUFFIX = ".stop"  # The job script makes a file with this ending when time is nearly up.
CHECK_INTERVAL_S = 0.1


@cache
def note_progress() -> None:
    """Call this on the master whenever a task is saved so that a resumed run will skip it.

    Only the first call does anything. It also says which process to stop at the time limit.
    """
    if path := _progress_file():
        Path(path).write_text(f"{os.uname().nodename} {os.getpid()}")


def time_is_nearly_up() -> bool:
    """Whether the master should start no more tasks, because SIGTERM follows in a few seconds.

    A task that ends just as the signal arrives is not saved, and so would run a second time.
    """
    return bool(_progress_file()) and _stop_file_exists(time.monotonic() // CHECK_INTERVAL_S)


@cache
def _progress_file() -> str:
    return os.environ.get(PROGRESS_FILE, "")


@lru_cache(maxsize=1)
def _stop_file_exists(interval: float) -> bool:
    """The argument only expires the cache: a shared file system is too slow to ask per task."""
    return Path(_progress_file() + STOP_SUFFIX).exists()

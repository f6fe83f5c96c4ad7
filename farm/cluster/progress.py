"""How a run tells the job script of `farm submit --requeue` that it has saved some work."""

import os
from functools import cache
from pathlib import Path

PROGRESS_FILE = "FARM_PROGRESS_FILE"  # The variable in which the job script names a file.


@cache
def note_progress() -> None:
    """Call this on the master whenever a task is saved so that a resumed run will skip it.

    Only the first call does anything. It also says which process to stop at the time limit.
    """
    if path := os.environ.get(PROGRESS_FILE):
        Path(path).write_text(f"{os.uname().nodename} {os.getpid()}")

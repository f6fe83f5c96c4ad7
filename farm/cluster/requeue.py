"""Runs a Slurm job's launcher, and puts the job back in the queue when its time is nearly up.

The job script of `farm submit --requeue` ends with: python -m farm.cluster.requeue LAUNCHER...
"""

import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from farm.cluster.progress import PROGRESS_FILE, STOP_SUFFIX

WARNING = signal.SIGUSR1
POLL_S = 0.2
FINISH_S = 5.0  # for running tasks to finish and be saved, after the warning
STOP_S = 10  # for each way of stopping the run, before a harder one is tried


def run_slice(launcher: list[str]) -> int:
    """Run the command until it ends or Slurm warns of the time limit. Returns the exit status."""
    received: set[int] = set()
    for number in (WARNING, signal.SIGTERM):
        signal.signal(number, lambda number, _: received.add(number))
    # The job's folder is one that the master sees too, even from a container.
    folder = Path.cwd() if os.access(os.curdir, os.W_OK) else Path(tempfile.gettempdir())
    progress = folder / f".farm-progress-{os.environ['SLURM_JOB_ID']}"
    stop_file = Path(f"{progress}{STOP_SUFFIX}")
    _remove(progress, stop_file)
    os.environ[PROGRESS_FILE] = str(progress)
    if exported := os.environ.get("SLURM_EXPORT_ENV"):  # Then srun passes on only what it lists.
        listed = PROGRESS_FILE if exported.upper() == "NONE" else f"{exported},{PROGRESS_FILE}"
        os.environ["SLURM_EXPORT_ENV"] = listed
    try:
        run = subprocess.Popen(launcher)
        while not received and not _ends_within(run, POLL_S):
            pass
        if received == {WARNING}:
            with suppress(OSError):  # Even on a full disk, the run must be stopped.
                stop_file.touch()
            _ends_within(run, FINISH_S)
        if stopped := run.poll() is None:
            _stop(run, progress)
        made_progress = progress.exists()
    finally:
        _remove(progress, stop_file)
    # SIGTERM means that the job was cancelled or preempted, and then Slurm decides what follows.
    if run.returncode == 0 or not stopped or signal.SIGTERM in received:
        return run.returncode if run.returncode >= 0 else 128 - run.returncode
    if not made_progress:
        _say(
            "the time is nearly up and this run saved no task, so the job is not requeued; "
            "give it a longer --time, and in a script give farm.map a resume file"
        )
        return 1
    runs = int(os.environ.get("SLURM_RESTART_COUNT", 0)) + 1
    _say(f"the time is nearly up, so the job goes back in the queue after run {runs}")
    if subprocess.run(["scontrol", "requeue", os.environ["SLURM_JOB_ID"]]).returncode > 0:
        _say("Slurm would not requeue the job; submit the same line again to resume it")
    return 1  # Slurm ignores the status of a run that it has requeued.


def _stop(run: subprocess.Popen[bytes], progress: Path) -> None:
    """Ask the master first: on SIGTERM, srun and Open MPI kill ranks that are still tidying up."""
    with suppress(OSError, ValueError):
        host, pid = progress.read_text().split()
        if host == os.uname().nodename and _belongs_to_job(int(pid)):
            os.kill(int(pid), signal.SIGTERM)
            _ends_within(run, STOP_S)
    run.terminate()
    if not _ends_within(run, STOP_S):
        run.kill()
        run.wait()


def _belongs_to_job(pid: int) -> bool:
    """In a container, the master's process id may be another process's outside."""
    mark = f"\0SLURM_JOB_ID={os.environ['SLURM_JOB_ID']}\0".encode()
    return mark in b"\0" + Path(f"/proc/{pid}/environ").read_bytes()


def _ends_within(run: subprocess.Popen[bytes], seconds: float) -> bool:
    with suppress(subprocess.TimeoutExpired):
        run.wait(seconds)
    return run.returncode is not None


def _remove(*paths: Path) -> None:
    for path in paths:
        path.unlink(missing_ok=True)


def _say(message: str) -> None:
    print(f"farm: {message}", file=sys.stderr, flush=True)


if __name__ == "__main__":
    try:
        sys.exit(run_slice(sys.argv[1:]))
    except OSError as error:
        sys.exit(f"farm: {error}")

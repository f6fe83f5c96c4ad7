"""A job for test_mpi.py: it writes twelve files, and one task meets the fault that is named."""

import os
import signal
import sys
import time
from functools import partial
from pathlib import Path

import farm.pools.mpi
from farm.cli.main import guarded
from farm.files import atomic_write
from farm.pools import job
from farm.pools.worker import CANCEL_SIGNAL


def first_time():
    try:
        Path("struck").touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def outlast_a_copy():
    """The original ends once its copy has begun. No signal stops the copy, as in a kernel."""
    if first_time():
        while not Path("copied").exists():
            time.sleep(0.01)
    else:
        signal.pthread_sigmask(signal.SIG_BLOCK, [CANCEL_SIGNAL])
        Path("copied").touch()
        time.sleep(1000)


def write(fault, number):
    with atomic_write(Path("out", f"{number}.txt")) as stream:
        stream.write(b"half ")
        stream.flush()
        if number == 5 and fault == "raise":
            raise ZeroDivisionError("task five broke")
        if number == 5 and fault == "long":
            outlast_a_copy()
        if number == 5 and fault == "loop" and first_time():
            time.sleep(1000)
        if number == 5 and fault.startswith("SIG") and first_time():
            os.kill(os.getpid(), signal.Signals[fault])
            Path("struck").write_text("and went on")
        stream.write(b"and half")
    return number


def command():
    print(sum(job.mpi_pool().map(partial(write, sys.argv[1]), range(12))))
    return 0


if __name__ == "__main__":
    farm.pools.mpi.DEADLINE_S = 0.1 if sys.argv[1] in ("long", "loop", "SIGSTOP") else 60
    job.GRACE_S = 1.5 if sys.argv[1] == "SIGSTOP" else 30
    status = job.run_job(lambda: guarded(command))
    print("ended by MPI_Finalize")
    sys.exit(status)

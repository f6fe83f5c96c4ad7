"""One MPI job from start to end: rank 0 runs the command or script, and the others serve it."""

import atexit
import ctypes
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NoReturn

from farm.cluster.join import join
from farm.cluster.launcher import load_mpi
from farm.cluster.rank import current_launch
from farm.errors import InputError
from farm.pools.signals import STOP_SIGNALS, note_stop_signal, on_stop_signals

if TYPE_CHECKING:
    from farm.pools.mpi import MpiPool

GRACE_S = 3.0  # for workers to finish what they hold once the command has failed

_pool: MpiPool | None = None
_joined = False


def mpi_pool() -> MpiPool | None:
    """The other ranks of this job, if there are any."""
    return _pool


def run_job(command: Callable[[], int]) -> int:
    """Run `command` on rank 0 alone, and return its exit status. The other ranks never return."""
    end, status = _take_role(), 1
    try:
        status = command()
    finally:
        if end:
            end(status)
    return status


def script_pool() -> MpiPool | None:
    """The pool of a script that a launcher started on every rank. Only rank 0 returns."""
    if not _joined and (end := _take_role()):
        atexit.register(lambda: end(1 if hasattr(sys, "last_value") else 0))
    return _pool


def _take_role() -> Callable[[int], None] | None:
    """Join the job, if there is one. On the master, return the function that ends it."""
    global _pool, _joined
    _joined = True
    launch = current_launch()
    if launch is None or launch.size == 1:
        return None
    if threading.current_thread() is not threading.main_thread():
        raise InputError("under a launcher the first call of farm.map must be on the main thread")
    # MPI_Init waits for every rank, and no Python handler could run during that wait.
    handlers = {number: signal.signal(number, signal.SIG_DFL) for number in STOP_SIGNALS}
    try:
        mpi = load_mpi()
        shared = mpi.Is_initialized()  # with a script that uses MPI itself
        comm = join(launch)
        from farm.pools import channel, rank_worker  # These load MPI.
        from farm.pools.mpi import MpiPool

        comm = channel.duplicate(comm) if shared else comm
        if comm.rank:
            on_stop_signals(note_stop_signal)
            _serve(rank_worker.RankWorker(channel.Channel(comm), _leave))
        _pool = pool = MpiPool(comm) if comm.size > 1 else None
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)

    def end(status: int) -> None:
        if pool:
            _dismiss(pool, status)
        if not shared:
            mpi.Finalize()

    return end


def _serve(worker: Any) -> NoReturn:
    try:
        worker.serve()
        worker.sign_off()
    except BaseException as error:
        world = load_mpi().COMM_WORLD
        print(f"farm: rank {world.rank} failed: {error!r}", file=sys.stderr, flush=True)
        world.Abort(1)
    _leave()


def _leave() -> NoReturn:
    """End a worker. The rest of a script, with its `finally` blocks, belongs to rank 0."""
    _flush_output()
    load_mpi().Finalize()
    # Unlike os._exit, C's exit runs the handler in which MPICH disconnects from the launcher.
    ctypes.PyDLL(None).exit(0)
    raise AssertionError("exit returned")


def _dismiss(pool: MpiPool, status: int) -> None:
    """Stop the workers. MPI_Finalize would wait for ever on a frozen one, so then abort instead."""
    _flush_output()
    if load_mpi().Is_finalized():
        return
    grace = GRACE_S if status else 0.0  # After a success, a task that still runs is not needed.
    if silent := pool.dismiss(grace, grace + GRACE_S):
        if status == 0:
            print(f"farm: rank {min(silent)} did not answer, and was ended", file=sys.stderr)
        _flush_output()
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # The library's own notice reads as a crash.
        pool.channel.comm.Abort(status)


def _flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError, OSError, ValueError):
            stream.flush()

"""One MPI job from start to end: rank 0 runs the command, and the others serve its pool."""

import os
import signal
import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from farm.cluster.launcher import current_launch, join, load_mpi
from farm.errors import InputError

if TYPE_CHECKING:
    from farm.pools.channel import Channel
    from farm.pools.mpi import MpiPool

GRACE_S = 3.0  # for workers to finish what they hold once the command has ended

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)

_pool: "MpiPool | None" = None


def mpi_pool() -> "MpiPool | None":
    """The other ranks of this job, if there are any."""
    return _pool


def on_stop_signals(handler: Callable[[int, object], None]) -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, handler)


def run_job(command: Callable[[], int]) -> int:
    """Run `command` once, however many ranks were started, and return this rank's exit status."""
    launch = current_launch()
    if launch is None or launch.size == 1:
        return command()
    # Held back until each rank has its role, or all of them would report a Ctrl-C.
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        comm = join(launch)
    except InputError:
        if launch.rank == 0:
            raise
        time.sleep(GRACE_S)  # The first exit ends all copies, so let the first copy speak.
        return InputError.exit_status
    from farm.pools.channel import Channel

    channel = Channel(comm)
    status = 1
    if channel.comm.rank == 0:
        try:
            status = _lead(channel, command)
        finally:
            _dismiss(channel, status)
    else:
        status = _follow(channel)
    return status


def _lead(channel: "Channel", command: Callable[[], int]) -> int:
    global _pool
    from farm.pools.mpi import MpiPool

    if channel.comm.size > 1:
        _pool = MpiPool(channel)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    return command()


def _follow(channel: "Channel") -> int:
    from farm.pools.channel import Tag
    from farm.pools.worker import MASTER, Worker

    worker = Worker(channel)
    on_stop_signals(worker.leave)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    try:
        worker.serve()
        channel.send(MASTER, Tag.STOPPED)
        worker.serve()  # MPI_Finalize spins, so sleep until every rank is ready for it.
    except BaseException as error:
        print(f"farm: rank {channel.comm.rank} failed: {error!r}", file=sys.stderr)
        channel.comm.Abort(1)
    load_mpi().Finalize()
    return 0


def _dismiss(channel: "Channel", status: int) -> None:
    """Stop the workers. MPI_Finalize would wait for ever on a hung one, so then abort instead."""
    from farm.pools.channel import Tag

    sys.stdout.flush()
    workers = set(range(1, channel.comm.size))
    for rank in workers - channel.failed:
        channel.send(rank, Tag.STOP)
    awaited = set(workers)
    deadline = time.monotonic() + GRACE_S
    while awaited - channel.failed and time.monotonic() < deadline:
        if (message := channel.receive(0.1)) and message.tag == Tag.STOPPED:
            awaited.discard(message.source)
    if busy := awaited - channel.failed:
        if status == 0:
            print(f"farm: rank {min(busy)} hung; others did its work", file=sys.stderr, flush=True)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # The library's own notice reads as a crash.
        channel.comm.Abort(status)
    for rank in workers - channel.failed:
        channel.send(rank, Tag.STOP)
    load_mpi().Finalize()

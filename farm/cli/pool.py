"""Where a command's tasks run."""

import click

from farm.cluster.rank import current_launch
from farm.pools import Dispatcher, LocalPool, mpi_pool


def job_pool(context: click.Context, threads: int | None = None) -> Dispatcher:
    """The pool that was passed to `execute`, or else the launcher's ranks, or else threads."""
    return context.obj or mpi_pool() or local_pool(threads)


def local_pool(threads: int | None = None) -> LocalPool:
    """A command's own threads: by default one per core, or one per rank under a launcher."""
    return LocalPool(threads or (1 if current_launch() else None))

"""Pools run tasks, on threads or on MPI ranks. Nothing here knows of colour."""

from collections.abc import Iterator
from contextlib import contextmanager

from farm.cluster.launcher import current_launch
from farm.pools.base import Pool
from farm.pools.job import mpi_pool
from farm.pools.local import LocalPool

__all__ = ["LocalPool", "Pool", "job_pool", "lending", "local_pool", "mpi_pool"]

_lent: list[Pool] = []


def job_pool(threads: int | None = None) -> Pool:
    """The pool of a command: the ranks of the launcher that started it, or else local threads."""
    if _lent:
        return _lent[-1]
    return mpi_pool() or local_pool(threads)


def local_pool(threads: int | None = None) -> LocalPool:
    """A command's own threads: by default one a core, but one a rank under a launcher."""
    return LocalPool(threads or (1 if current_launch() else None))


@contextmanager
def lending(pool: Pool) -> Iterator[None]:
    """Make `pool` the pool of the commands that are run inside the block."""
    _lent.append(pool)
    try:
        yield
    finally:
        _lent.pop()

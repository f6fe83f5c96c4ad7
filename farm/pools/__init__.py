"""Pools run tasks, on threads or on MPI ranks. Nothing here knows of colour."""

from farm.pools.base import Pool
from farm.pools.job import mpi_pool
from farm.pools.launcher import current_launch
from farm.pools.local import LocalPool

__all__ = ["LocalPool", "Pool", "job_pool", "mpi_pool"]


def job_pool(threads: int | None = None) -> Pool:
    """The pool of a command: the ranks of the launcher that started it, or else local threads."""
    return mpi_pool() or LocalPool(threads or (1 if current_launch() else None))

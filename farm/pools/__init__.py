"""Pools run tasks, on threads or on MPI ranks. Nothing here knows of colour."""

from farm.pools.base import Pool
from farm.pools.local import LocalPool

__all__ = ["LocalPool", "Pool", "job_pool"]


def job_pool(threads: int | None = None) -> Pool:
    """The pool of a command: the ranks of the launcher that started it, or else local threads."""
    return LocalPool(threads)

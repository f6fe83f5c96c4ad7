"""Pools run tasks, on threads or on MPI ranks. Nothing here knows of colour."""

from farm.pools.base import Pool
from farm.pools.job import mpi_pool
from farm.pools.local import LocalPool

__all__ = ["LocalPool", "Pool", "mpi_pool"]

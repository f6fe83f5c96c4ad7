"""Pools run tasks on threads, local processes or MPI ranks. Nothing here knows of colour."""

from farm.pools.base import Outcome, Pool, Rules
from farm.pools.job import mpi_pool
from farm.pools.local import LocalPool
from farm.pools.run import Dispatcher

__all__ = ["Dispatcher", "LocalPool", "Outcome", "Pool", "Rules", "mpi_pool"]

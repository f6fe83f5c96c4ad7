"""Tests in this folder run on every rank of `mpiexec pytest --with-mpi`; see test_mpi.py."""

import sys

import pytest


@pytest.fixture
def on_master():
    """Call a function with an MPI pool on rank 0, while the other ranks serve it."""
    from mpi4py import MPI

    from farm.pools.channel import Channel, duplicate
    from farm.pools.mpi import MpiPool
    from farm.pools.rank_worker import RankWorker

    def run(function):
        comm = duplicate(MPI.COMM_WORLD)
        if comm.rank:
            worker = RankWorker(Channel(comm))
            worker.serve()
            return worker.sign_off()
        pool = MpiPool(comm)
        function(pool)
        assert not pool.dismiss(0, 60)

    return run


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """A failure or a skip on one rank ends them all, since the others would wait for ever."""
    report = yield
    if item.config.getoption("--with-mpi") and not report.passed:
        from mpi4py import MPI

        print(report.nodeid, report.outcome, report.longreprtext, file=sys.stderr, flush=True)
        MPI.COMM_WORLD.Abort(1)
    return report

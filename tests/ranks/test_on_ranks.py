import operator
from functools import partial

import job_contract
import numpy as np
import pytest
from pool_contract import CHECKS

from farm.papers.settings import TwoLayerSettings
from farm.pools import LocalPool
from farm.pools.messages import Tag

pytestmark = pytest.mark.mpi(min_size=3)


def own_rank(_):
    from mpi4py import MPI

    return MPI.COMM_WORLD.rank


def sum_of_ranks(comm):
    return comm.allreduce(comm.rank)


@pytest.mark.parametrize("check", CHECKS)
def test_the_pool_contract(on_master, check):
    on_master(check)


@pytest.mark.parametrize("check", job_contract.CHECKS)
def test_the_contract_of_map(on_master, check, tmp_path, monkeypatch):
    def on_ranks(pool):
        monkeypatch.setattr("farm.jobs.functions.script_pool", lambda: pool)
        check(tmp_path)

    on_master(on_ranks)


def test_every_worker_takes_tasks_and_the_master_none(on_master):
    def check(pool):
        assert set(pool.map(own_rank, range(50))) == set(range(1, pool.ranks))
        pool.workers = 1
        assert set(pool.map(own_rank, range(50))) == {1}

    on_master(check)


def test_a_short_run_uses_the_workers_that_got_its_shared_data(on_master):
    def check(pool):
        task = partial(lambda shared, _: own_rank(_), bytes(100_000))
        assert [list(pool.map(task, [0])) for _ in range(3)] == [[1]] * 3

    on_master(check)


def test_dispatch_by_hand(on_master):
    def check(pool):
        pool.submit(1, own_rank, None)
        assert pool.collect() == (1, 2)
        assert pool.on_every_rank(sum_of_ranks) == sum(range(pool.ranks))

    on_master(check)


def test_long_messages_travel_in_parts(on_master, monkeypatch):
    monkeypatch.setattr("farm.pools.channel.PIECE_BYTES", 70_000)
    shared, *items = np.random.default_rng(0).integers(1000, size=(8, 50_000))

    def check(pool):
        sums = list(pool.map(partial(operator.add, shared), items))
        np.testing.assert_array_equal(sums, shared + items)

    on_master(check)


def test_a_distant_ranks_large_results_wait_for_the_go_ahead(on_master, monkeypatch):
    def check(pool):
        pool.drain()
        for rank in range(1, pool.ranks):
            pool.channel.send(rank, Tag.WELCOME, (1, pool.channel.oversubscribed, True))
        heads, start = [], pool.channel._start
        monkeypatch.setattr(
            pool.channel, "_start", lambda *sent: (heads.append(sent[1]), start(*sent))
        )
        sizes = [300_000, 10, 400_000, 500_000]
        assert list(map(len, pool.map(bytes, sizes))) == sizes
        assert heads.count(b"") == 3

    on_master(check)


@pytest.mark.parametrize("merge", ["proximity", "statistical", "weighted"])
def test_ranks_and_threads_give_the_same_image(on_master, merge):
    from farm.papers.two_layer import run_two_layer

    image = np.random.default_rng(0).integers(256, size=(61, 47, 3), dtype=np.uint8)
    job = partial(run_two_layer, image, TwoLayerSettings(merge=merge))

    def check(pool):
        (ours, workload), (local, local_workload) = job(pool), job(LocalPool(1))
        assert ours.palette.tobytes() == local.palette.tobytes()
        assert ours.indices.tobytes() == local.indices.tobytes()
        assert (ours.mse, workload) == (local.mse, local_workload)

    on_master(check)

"""`farm.map` on local processes. tests/ranks runs the same contract on ranks."""

import importlib
import itertools
import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from job_contract import CHECKS, marked, runs_in

import farm
from farm.pools.worker import THREAD_VARIABLES


@pytest.mark.parametrize("check", CHECKS)
def test_processes_keep_the_contract(check, tmp_path):
    check(tmp_path)


def test_workers_are_kept_and_follow_the_callers_folder_and_variables(tmp_path, monkeypatch):
    before = farm.map(lambda _: os.getpid(), [0], workers=1)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FLAVOUR", "mint")
    (found,) = farm.map(lambda _: (os.getpid(), Path.cwd(), os.environ["FLAVOUR"]), [0])
    assert found == (*before, tmp_path, "mint")


def test_a_killed_worker_is_named_and_its_task_runs_again_only_if_allowed(tmp_path):
    def task(number):
        if marked(tmp_path, number) == 1 and number % 10 == 3:
            os.kill(os.getpid(), signal.SIGKILL)
        return number

    with pytest.raises(farm.FarmError, match=r"(?s)killed by SIGKILL.*item 0,"):
        farm.map(task, [3])
    assert runs_in(tmp_path) == [3]
    assert farm.map(task, range(10, 20), retries=1) == list(range(10, 20))


def test_a_task_that_ignores_its_timeout_is_killed(monkeypatch):
    def stubborn(_):
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
        time.sleep(1000)

    monkeypatch.setattr("farm.pools.remote.STOPPING_S", 0.05)
    with pytest.raises(TimeoutError, match="went on past its timeout"):
        farm.map(stubborn, [0], timeout=0.2)


def test_blas_gets_one_thread_in_each_of_many_workers(monkeypatch):
    def threads(_):
        from threadpoolctl import threadpool_info

        return {library["num_threads"] for library in threadpool_info()} if np.ones(1) else None

    for name in THREAD_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    assert farm.map(threads, [0], workers=1024) == [{1}]


def test_several_threads_may_map_at_once():
    with ThreadPoolExecutor(4) as threads:
        sums = threads.map(lambda n: sum(farm.map(abs, range(n))), range(1000, 1008))
    assert list(sums) == [sum(range(n)) for n in range(1000, 1008)]


def test_an_error_in_the_items_follows_the_results_before_it():
    results = []
    with pytest.raises(ZeroDivisionError):
        results.extend(farm.imap(abs, (60 // n for n in (3, 2, 1, 0))))
    assert results == [20, 30, 60]


def test_a_result_does_not_wait_for_a_slow_sources_next_item(monkeypatch):
    def source():
        for number in range(3):
            time.sleep(0.03)
            events.append(f"item {number}")
            yield number

    monkeypatch.setattr("farm.pools.run.LINGER_SHARE", 1000)  # so that a busy machine passes too
    events = []
    events.extend(f"result {number}" for number in farm.imap(abs, source(), workers=2))
    assert events == [f"{kind} {number}" for number in range(3) for kind in ("item", "result")]


def test_a_reloaded_module_reaches_the_workers(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "edited.py").write_text("def task(_): return 1")
    module = importlib.import_module("edited")
    assert farm.map(module.task, [0], workers=1) == [1]
    (tmp_path / "edited.py").write_text("def task(_): return 22")
    assert farm.map(importlib.reload(module).task, [0], workers=1) == [22]
    monkeypatch.setitem(sys.modules, "IPython.extensions.autoreload", os)
    assert farm.map(module.task, [0], workers=1) == [22]
    (tmp_path / "edited.py").write_text("def task(_): return 333")
    assert farm.map(module.task, [0], workers=1) == [333]


def test_an_endless_stream_saves_its_workload_when_it_is_closed(tmp_path):
    with closing(farm.imap(abs, itertools.count(), save_workload=tmp_path / "job.json")) as stream:
        assert sum(itertools.islice(stream, 100)) == 4950
    assert farm.load_workload(tmp_path / "job.json").phases[1].count >= 100


def test_a_progress_bar_counts_the_tasks(capsys):
    farm.map(abs, range(7), progress=True)
    assert "7/7" in capsys.readouterr().err


@pytest.mark.parametrize(
    "wrong",
    [{"workers": 0}, {"schedule": "fast"}, {"chunk": 0.5}, {"retries": -1}, {"timeout": 0}],
)
def test_a_wrong_argument_is_named(wrong):
    with pytest.raises(farm.InputError, match=next(iter(wrong))):
        farm.imap(abs, [1], **wrong)


def test_scipy_takes_it_as_workers():
    from scipy.optimize import differential_evolution

    def solve(workers):
        options = {"seed": 1, "maxiter": 10, "updating": "deferred", "polish": False}
        bowl = lambda x: ((x - 1) ** 2).sum()  # noqa: E731
        return differential_evolution(bowl, [(-5, 5)] * 2, workers=workers, **options).x

    np.testing.assert_array_equal(solve(farm.map), solve(map))


def test_emcee_takes_it_as_a_pool():
    import emcee

    def chain(pool):
        sampler = emcee.EnsembleSampler(8, 2, lambda x: -x @ x / 2, pool=pool)
        sampler.random_state = np.random.RandomState(0).get_state()
        sampler.run_mcmc(np.random.default_rng(0).normal(size=(8, 2)), 10)
        return sampler.get_chain()

    np.testing.assert_array_equal(chain(farm), chain(None))

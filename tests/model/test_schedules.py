"""Schedules, nodes, random times and failures, against published sequences and closed forms."""

import heapq
import math
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import integrate, stats

import farm
from farm.model import machine
from farm.model.timeline import COMPUTE, LOST
from farm.model.topology import SCHEDULES, Topology


def model(workload=None, **parameters):
    return farm.simulate(workload, Topology(), **parameters)


def spans_of(result, kind=COMPUTE):
    spans = np.concatenate([spans for _, spans in result.timeline().batches()])
    return spans[spans["kind"] == kind]


@pytest.mark.parametrize(
    ("schedule", "tasks", "sizes"),
    [
        ("static", 102, [26, 26, 25, 25]),
        ("guided", 100, [25, 19, 14, 11, 8, 6, 5, 3, 3, 2, 1, 1, 1, 1]),
        ("factoring", 100, [13] * 4 + [6] * 4 + [3] * 4 + [2] * 4 + [1] * 4),
        ("trapezoid", 1000, [125, 117, 109, 101, 93, 85, 77, 69, 61, 53, 45, 37, 28]),
    ],
)
def test_chunks_follow_the_published_sequences(schedule, tasks, sizes):
    result = model(tasks=tasks, task_time=1, workers=4, schedule=schedule)
    assert np.diff([*sorted(spans_of(result)["task"]), tasks]).tolist() == sizes
    assert result.chunks == len(sizes)


def test_a_chunk_shares_its_messages():
    result = model(tasks=100, task_time=1, workers=1, overhead=0.5, chunk=10)
    assert (result.farm_s, result.phases[0].messages) == (100 + 20 * 0.5, 20)


def test_auto_groups_cheap_tasks_and_hands_back_dear_ones():
    times = [1e-5] * 5000 + [1.0] * 16
    auto, dynamic, static = (
        model(task_times=times, workers=8, overhead="1ms", schedule=name)
        for name in ("auto", "dynamic", "static")
    )
    assert auto.farm_s < 2.5 < 10 < dynamic.farm_s < static.farm_s
    assert auto.use["tasks"].sum() == len(times)


def test_auto_leaves_no_task_waiting_behind_a_slow_one():
    times = [1e-5] * 5000 + [10.0] * 4 + [1e-5] * 5000
    assert 10 < model(task_times=times, workers=8, schedule="auto").farm_s < 10.2


@given(st.sampled_from(SCHEDULES), st.integers(1, 300), st.integers(1, 9), st.integers(0, 99))
def test_every_task_is_done_once_whatever_fails(schedule, tasks, workers, seed):
    times = np.random.default_rng(seed).exponential(0.001, tasks)
    times[seed::40] = 0.15
    faults = {"mtbf": 1, "startup": 0.1, "repeats": 1, "seed": seed}
    result = model(task_times=times, workers=workers, schedule=schedule, send="3kB", **faults)
    assert result.use["tasks"].sum() == tasks
    assert result.use["busy"][1:].sum() == approx(times.sum())
    assert sum(result.causes.values()) == approx(result.farm_s)
    assert len(spans_of(result, LOST)) == result.failures


def test_pausing_the_event_loop_changes_nothing(monkeypatch):
    job = {"tasks": 300, "task_time": "5ms", "cv": 3, "repeats": 1, "send": "5kB", "shared": "1MB"}
    whole = farm.simulate(schedule="auto", mtbf="10s", **job)
    spans = spans_of(whole)
    monkeypatch.setattr(machine, "_STEPS_PER_CALL", 3)
    monkeypatch.setattr(machine, "BATCH", 5)
    paused = farm.simulate(schedule="auto", mtbf="10s", **job)
    assert paused.summary() == whole.summary()
    assert spans_of(paused).tolist() == spans.tolist()


def test_many_workers_take_tasks_as_a_plain_heap_would():
    rng, free = random.Random(0), [0.0] * 5000
    times = [rng.expovariate(1) for _ in range(30_000)]
    for time in times:
        heapq.heapreplace(free, free[0] + time)
    assert model(task_times=times, workers=5000, shape="tree").farm_s == max(free)


def test_workers_share_their_nodes_network_card():
    job = {"tasks": 64, "task_time": 1e-9, "receive": 1000, "bandwidth": 1000, "workers": 64}
    assert model(**job).farm_s == approx(1)
    assert model(workers_per_node=32, **job).farm_s == approx(32)
    assert model(workers_per_node=32, workers_with_master=48, **job).farm_s == approx(16)


@pytest.mark.parametrize(("broadcast", "copies"), [("each", 15 * 32), ("tree", 4)])
def test_a_tree_doubles_the_nodes_that_have_the_data(broadcast, copies):
    machine = {"shape": "switch", "routing": "cut-through", "bandwidth": "1MB/s"}
    job = {"tasks": 999, "task_time": 1, "shared": "1MB", "broadcast": broadcast}
    result = model(workers=15 * 32, workers_per_node=32, **machine, **job)
    assert (result.phases[0].name, result.phases[0].seconds) == ("shared data", approx(copies))


def test_a_recording_names_its_schedule_and_the_masters_costs():
    recorded = farm.Farm("f", [farm.Tasks(40, seconds=1)], 0, 2, schedule="dynamic", chunk=10)
    job = farm.Workload("job", [recorded], overhead=0.5)
    result = farm.simulate(job, "infiniband", workers=4)
    assert (result.chunks, result.topology.overhead) == (4, 0.5)
    assert result.use["busy"][0] == approx(8 * 0.5 + 40 * 2)
    flagged = farm.simulate(job, "infiniband", workers=4, overhead=0, schedule="guided")
    assert (flagged.chunks, flagged.use["busy"][0]) == (11, approx(80))


@pytest.mark.parametrize(
    ("distribution", "cv", "law"),
    [
        ("exponential", 1, stats.expon()),
        ("uniform", 0.5 / math.sqrt(3), stats.uniform(0.5, 1)),
        ("gamma", 0.5, stats.gamma(4, scale=0.25)),
        ("lognormal", math.sqrt(math.e**0.25 - 1), stats.lognorm(0.5, scale=math.e**-0.125)),
    ],
)
def test_one_task_per_worker_takes_the_largest_of_the_draws(distribution, cv, law):
    result = model(tasks=64, task_time=1, workers=64, distribution=distribution, cv=cv, repeats=300)
    mean = integrate.quad(lambda time: 1 - law.cdf(time) ** 64, 0, 30, points=[1.4, 1.5])[0]
    assert result.farm_s == approx(mean, rel=0.04)
    band = law.ppf(np.array([0.05, 0.95]) ** (1 / 64))
    assert [result.farm_s_low, result.farm_s_high] == approx(band, rel=0.1)


def test_exponential_tasks_end_at_the_harmonic_sum():
    result = model(tasks=200, task_time=1, workers=50, distribution="exponential", repeats=300)
    assert result.farm_s == approx(150 / 50 + sum(1 / k for k in range(1, 51)), rel=0.03)


def test_a_lost_task_is_run_again_after_a_restart():
    """Each task takes (mtbf + startup) x (e^(time / mtbf) - 1) on average."""
    result = model(tasks=20_000, task_time=10, workers=1, mtbf=20, startup=5, repeats=1)
    assert result.farm_s == approx(5 + 20_000 * 25 * math.expm1(0.5), rel=0.02)
    assert result.failures == approx(20_000 * math.expm1(0.5), rel=0.04)
    assert (result.bottleneck, result.causes["start-up"]) == ("failures", 5)


def test_a_job_that_failures_would_never_let_end_is_refused():
    with pytest.raises(farm.InputError, match="would not end"):
        model(tasks=10, task_time="2d", mtbf="1h")

"""Emulation and calibration. How close their timings come is measured by benchmarks, not here."""

import heapq
import json
from copy import copy
from itertools import count
from types import SimpleNamespace

import pytest
from pytest import approx

import farm
from farm.errors import FarmError, InputError
from farm.model.topology import load_topology
from farm.model.workload import Farm, Tasks, Workload
from farm.papers.costs import paper_workload
from farm.studies import calibration, emulation


class PretendRanks:
    """Ranks with a clock each, which moves only when they sleep, work or wait for a message."""

    def __init__(self, workers, overhead=0.0, latency=0.0, byte_time=0.0):
        self.workers, self.now = workers, 0.0
        self.overhead, self.latency, self.byte_time = overhead, latency, byte_time
        self.clocks, self.tasks, self.answers, self.order = [0.0] * workers, {}, [], count()

    def module(self):
        return SimpleNamespace(time=self.read, perf_counter=self.read, sleep=self.sleep)

    def read(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds

    def submit(self, worker, task, item):
        if self.tasks.get(worker, [None])[0] is not task:
            self.tasks[worker] = task, copy(task)
        journey = self.latency + self.byte_time * (len(item) if isinstance(item, bytes) else 0)
        master = self.now + self.overhead
        self.now = max(master + journey, self.clocks[worker])
        result = self.tasks[worker][1](item)
        heapq.heappush(self.answers, (self.now + journey, next(self.order), worker, result))
        self.clocks[worker], self.now = self.now, master

    def collect(self):
        at, _, worker, result = heapq.heappop(self.answers)
        self.now = max(self.now, at) + self.overhead
        return worker, result

    def settle(self):
        pass


@pytest.fixture
def pretend(monkeypatch):
    def make(*arguments, **costs):
        ranks = PretendRanks(*arguments, **costs)
        for module in (emulation, calibration):
            monkeypatch.setattr(module, "time", ranks.module())
        return ranks

    return make


def paper_shaped_job(pool):
    return [sum(pool.map(abs, range(-tasks, 0))) for tasks in (16, 256)]


@pytest.mark.parametrize(
    "machine",
    [
        {},
        {"source": "t800-occam"},
        {"source": "ideal", "latency": "0.2s", "prefetch": 2},
        {"source": "ideal", "bandwidth": "5kB/s"},
        {"workers": 5, "overhead": "4ms", "speeds": "1:0.5"},
        {"messages": "batch", "shape": "chain", "latency": "20ms"},
    ],
    ids=str,
)
def test_perfect_sleepers_take_the_simulators_time(pretend, machine):
    topology, workload = load_topology(**machine), paper_workload()
    emulated = emulation.emulate(paper_shaped_job, workload, topology, 0.1, pretend(16))
    modelled = farm.simulate(workload, topology)
    assert emulated.result == [136, 32896]
    assert emulated.farm_s == approx(0.1 * modelled.farm_s, rel=0.002)
    assert emulated.baseline_s == approx(0.1 * modelled.baseline_s)


@pytest.mark.parametrize(("real", "expected"), [(0.4, 2), (3, 6)])
def test_real_work_counts_towards_the_wait_and_can_outlast_it(pretend, real, expected):
    ranks, workload = pretend(2), Workload("job", [Farm("tasks", [Tasks(4, seconds=1)])])

    def job(pool):
        return list(pool.map(lambda seconds: ranks.sleep(seconds), [real] * 4))

    emulated = emulation.emulate(job, workload, load_topology("ideal", workers=2), 1, ranks)
    assert (emulated.farm_s, emulated.baseline_s) == (approx(expected), approx(4))


def test_emulation_refuses_too_few_ranks_and_another_job(pretend):
    with pytest.raises(InputError, match="17 for 16 workers, but the job has 5"):
        emulation.emulate(paper_shaped_job, paper_workload(), load_topology(), 1, pretend(4))
    with pytest.raises(FarmError, match="16 tasks are not a phase"):
        workload = paper_workload(batches=3)
        emulation.emulate(paper_shaped_job, workload, load_topology(), 1, pretend(16))


def test_real_ranks_wait_at_least_the_modelled_time(launch):
    done = launch("run", "--workers", 2, "--emulate", 0.001, "--json")
    assert done.returncode == 0, done.stderr
    answer = json.loads(done.stdout)
    for key in ("farm_s", "baseline_s"):
        assert answer["emulated"][key] >= 0.999 * 0.001 * answer["model"][key]


def test_calibration_recovers_a_known_link(pretend):
    ranks = pretend(3, overhead=2e-5, latency=3e-4, byte_time=1e-6)
    topology = calibration.measure_links(ranks)
    measured = topology.overhead, topology.latency, topology.bandwidth
    assert measured == approx((2e-5, 1.5e-4, 1e6))
    assert calibration.measure_operation(ranks, 2, lambda: ranks.sleep(0.3), 1000) == approx(3e-4)


def test_calibrate_writes_a_topology_that_simulate_reads(launch, tmp_path):
    done = launch("calibrate", "-o", "host.toml", "--json", ranks=3)
    assert done.returncode == 0, done.stderr
    answer, topology = json.loads(done.stdout), load_topology(tmp_path / "host.toml")
    for key in ("latency", "bandwidth", "overhead", "operation_time"):
        assert getattr(topology, key) == approx(answer[key], rel=1e-3)
        assert topology.origins[key].startswith("measured")
    assert 0 < farm.simulate(topology=topology).efficiency < 1.5
    assert topology.workers == 2


def test_calibrate_needs_two_ranks(launch):
    done = launch("calibrate", "-o", "host.toml", ranks=1)
    assert done.returncode == 2
    assert "at least 2 ranks" in done.stderr

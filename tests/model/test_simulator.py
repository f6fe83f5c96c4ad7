"""The event loop against closed forms, a SimPy model and SimGrid."""

import math
import os
import random
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from simgrid_runner import has_simgrid, run_simgrid
from simpy_farm import SimpyFarm

import farm
from farm.model.network import SHAPES, Link
from farm.model.simulator import simulate
from farm.model.timeline import COMPUTE
from farm.model.topology import SCHEDULES, Topology
from farm.model.workload import Broadcast, Farm, Serial, Tasks, Workload


def run(*tasks, **topology):
    return simulate(Workload("test", [Farm("tasks", tasks)]), Topology(**topology))


@given(st.integers(1, 200), st.integers(1, 40), st.integers(1, 3))
def test_free_links_take_whole_rounds(count, workers, prefetch):
    result = run(Tasks(count, seconds=2), workers=workers, prefetch=prefetch)
    assert result.farm_s == 2 * math.ceil(count / workers)
    assert result.efficiency == approx(2 * count / workers / result.farm_s)


def test_one_worker_pays_for_everything_in_turn():
    task = Tasks(7, seconds=1, send=300, receive=100)
    result = run(task, workers=1, bandwidth=1000, latency=0.05, overhead=0.01, header=20)
    assert result.farm_s == approx(7 * (1 + 0.32 + 0.12 + 2 * 0.05 + 2 * 0.01))


@pytest.mark.parametrize(
    ("routing", "on_wires"), [("store-and-forward", 5 * 1.01), ("cut-through", 1.01 + 4 * 0.01)]
)
def test_the_far_end_of_a_chain(routing, on_wires):
    links = tuple(Link(pair) for pair in zip(["master", *"abcd"], [*"abcd", "1"], strict=True))
    machine = Topology(shape="links", links=links, switches=tuple("abcd"), workers=1)
    machine = machine.override(bandwidth=1000, latency=0.1, header=10, routing=routing)
    result = farm.simulate(tasks=1, task_time=1, send=1000, receive=1000, topology=machine)
    assert result.farm_s == approx(1 + 2 * (on_wires + 5 * 0.1))


def test_records_pipeline_through_a_chain():
    workload = Workload("test", [Broadcast("b", 1000, records=10), Serial("s", seconds=1)])
    machine = Topology(shape="switch", workers=1, bandwidth=1000)
    assert simulate(workload, machine).phases[0].seconds == approx(1.1)
    assert simulate(workload, machine.override(messages="batch")).phases[0].seconds == approx(2)


def test_a_saturated_master_sets_the_pace():
    result = run(Tasks(1000, seconds=0.01, send_records=3), workers=50, overhead=0.01)
    assert result.farm_s == approx(1000 * 4 * 0.01)
    assert result.bottleneck == "the master"


def test_a_saturated_link_sets_the_pace():
    result = run(Tasks(1000, seconds=0.01, send=500), shape="switch", workers=8, bandwidth=1000)
    assert result.farm_s == approx(1000 * 0.5 + 0.5 + 0.01)
    assert result.bottleneck == "link master-switch"
    assert result.link_load.max() == approx(1, abs=0.01)


@pytest.mark.parametrize(("duplex", "seconds"), [(math.inf, 1000), (1250, 1600), (1000, 2000)])
def test_both_directions_share_the_duplex_limit(duplex, seconds):
    task = Tasks(1000, seconds=1e-6, send=1000, receive=1000)
    result = run(task, workers=1, prefetch=4, bandwidth=1000, duplex=duplex)
    assert result.farm_s == approx(seconds, rel=0.002)


def test_prefetch_hides_latency():
    task = Tasks(100, seconds=1)
    waiting = run(task, workers=1, latency=0.4)
    assert (waiting.farm_s, waiting.bottleneck) == (approx(180), "link latency")
    hidden = run(task, workers=1, latency=0.4, prefetch=2)
    assert (hidden.farm_s, hidden.bottleneck) == (approx(100.8), "the workers")


def test_faster_workers_take_more_tasks():
    result = run(Tasks(400, seconds=1), workers=2, speeds=(1.0, 3.0))
    assert result.use["tasks"].tolist() == [0, 100, 300]
    assert (result.farm_s, result.efficiency) == (approx(100), approx(1))


def test_one_long_task_is_imbalance():
    result = run(Tasks(8, seconds=1), Tasks(1, seconds=10), workers=4, latency=0.01)
    assert result.bottleneck == "imbalance"
    assert result.causes["imbalance"] == approx(12 - 18 / 4)


def test_free_links_reach_the_amdahl_bound():
    result = farm.simulate(tasks=160, task_time=1, serial=40, topology="ideal")
    assert result.speedup == approx(result.amdahl) == approx(200 / 50)
    assert result.bottleneck == "serial work"


def random_farm(seed):
    """Messages take about as long as tasks, so that they queue on links and at the master."""
    rng = random.Random(seed)
    shape, workers = SHAPES[seed % len(SHAPES)], rng.randint(2, 14)
    names = ["master", *map(str, range(1, workers + 1))]
    pairs = {(rng.randrange(node), node) for node in range(1, workers + 1) for _ in range(2)}
    links = [
        Link((names[a], names[b]), rng.uniform(500, 4000), rng.uniform(0, 0.2))
        for a, b in sorted(pairs)
    ]
    bandwidth = rng.uniform(500, 4000)
    topology = Topology(
        shape=shape,
        workers=workers,
        fan_out=rng.randint(2, 3),
        links=tuple(links) if shape == "links" else (),
        operation_time=rng.uniform(0.001, 0.01),
        speeds=tuple(rng.uniform(0.5, 2) for _ in range(workers)),
        bandwidth=bandwidth,
        duplex=rng.choice([math.inf, bandwidth * rng.uniform(1, 1.9)]),
        latency=rng.uniform(0.001, 0.2),
        header=rng.uniform(1, 30),
        routing=rng.choice(["store-and-forward", "cut-through"]),
        overhead=rng.uniform(0.001, 0.05),
        prefetch=rng.randint(1, 3),
        messages=rng.choice(["record", "batch"]),
    )

    def tasks():
        work, sizes = (rng.uniform(0, 99), rng.random()), [rng.uniform(0, 2000) for _ in "ab"]
        return Tasks(rng.randint(1, 2), *work, *sizes, rng.randint(1, 4), rng.randint(1, 4))

    phases = [
        Broadcast("start", rng.uniform(0, 2000), rng.randint(1, 4)),
        Farm("many", [tasks() for _ in range(50)]),
        Serial("merge", rng.uniform(0, 100)),
        Farm("few", [tasks() for _ in range(3)]),
    ]
    return Workload("random", phases), topology


@pytest.mark.parametrize("seed", range(54))
def test_whole_timelines_agree_with_simpy_under_contention(seed):
    assert_agrees_with_simpy(*random_farm(seed))


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("seed", range(9))
def test_every_schedule_agrees_with_simpy(schedule, seed):
    """Cheap tasks are followed by dear ones, and messages are small and large."""
    rng, (_, topology) = random.Random(seed), random_farm(seed)
    topology = replace(
        topology,
        links=tuple(Link(link.between, 1e4 * link.bandwidth) for link in topology.links),
        bandwidth=1e4 * topology.bandwidth,
        duplex=1e4 * topology.duplex,
        latency=topology.latency / rng.choice([50, 2000]),
        overhead=topology.overhead / 500,
        prefetch=rng.choice([1, 1, 2]),
        workers_per_node=rng.randint(1, 3),
        workers_with_master=rng.randint(0, 1),
        local_bandwidth=rng.uniform(1e8, 1e9),
        local_latency=rng.uniform(1e-6, 1e-5),
        schedule=schedule,
        chunk=rng.choice([None, 3]),
        broadcast=rng.choice(["each", "tree", "tree"]),
    )

    def tasks(seconds, size):
        sizes = [rng.uniform(0, size) for _ in "ab"]
        return Tasks(rng.randint(1, 9), 0, rng.uniform(0, seconds), *sizes, rng.randint(1, 2))

    kinds = [(1e-3, 300), (0.4, 300), (1e-3, 3e4), (0.1, 3e5)]
    farmed = [tasks(*kind) for kind in kinds for _ in range(12)]
    phases = [Broadcast("start", 1e5, 2), Farm("mixed", farmed, master_seconds=rng.random() / 1e4)]
    assert_agrees_with_simpy(Workload("random", phases), topology)


def assert_agrees_with_simpy(workload, topology):
    result, oracle = simulate(workload, topology), SimpyFarm(topology)
    oracle.run(workload)
    ends = [phase.start_s + phase.seconds for phase in result.phases]
    np.testing.assert_allclose(ends, oracle.phase_ends, rtol=0, atol=1e-9)
    spans = np.concatenate([spans for _, spans in result.timeline().batches()])
    spans = spans[(spans["kind"] == COMPUTE) & (spans["node"] > 0)][["start", "end", "node"]]
    np.testing.assert_allclose(sorted(spans.tolist()), sorted(oracle.computed), rtol=0, atol=1e-9)
    assert sum(result.causes.values()) == approx(result.farm_s)
    assert result.work_s / result.farm_s <= result.amdahl


@pytest.mark.skipif(
    not (os.environ.get("FARM_REQUIRE_SIMGRID") or has_simgrid()), reason="needs python3-simgrid"
)
@pytest.mark.parametrize(
    ("shape", "workers", "count"), [("star", 16, 300), ("star", 3, 100), ("tree", 13, 13)]
)
def test_uncontended_farms_agree_with_simgrid(shape, workers, count):
    rng = random.Random(workers)
    tasks = [
        Tasks(seconds=rng.uniform(0.5, 2), send=rng.randint(1, 999), receive=rng.randint(1, 999))
        for _ in range(count)
    ]
    topology = Topology(
        shape=shape,
        workers=workers,
        speeds=(1.0, 0.7, 1.6),
        bandwidth=1e4 if shape == "star" else 1e6,
        latency=0.003,
        overhead=0.02,
        routing="cut-through",
    )
    ours = simulate(Workload("test", [Farm("tasks", tasks)]), topology)
    assert ours.farm_s == approx(run_simgrid(tasks, topology)["farm_s"], abs=1e-9, rel=0)


@pytest.mark.parametrize(
    ("preset", "papers_job", "on_a_torus"),
    [
        ("ideal", 104.505408, 1.032),
        ("t800-helios", 133.7090359411754, 3.237384705882355),
        ("t800-occam", 104.66248103921609, 3.36431117647059),
        ("gigabit-ethernet", 0.007290344917587068, 1.0458218436703486),
        ("infiniband", 0.002691219590243903, 1.0321875528455287),
    ],
)
def test_the_presets_keep_the_times_of_the_first_release(preset, papers_job, on_a_torus):
    job = {"tasks": 500, "task_time": "1ms", "send": "30kB", "receive": "9kB", "serial": 1}
    torus = farm.simulate(topology=preset, shape="torus", max_links="unlimited", **job)
    assert farm.simulate(topology=preset).farm_s == approx(papers_job, rel=1e-12)
    assert torus.farm_s == approx(on_a_torus, rel=1e-12)


def test_a_tie_falls_as_in_the_first_release():
    tasks = [
        Tasks(37, seconds="48.977ms", receive="50kB", receive_records=3),
        Tasks(26, seconds="98.701ms", send_records=4, receive_records=3),
    ]
    job = Workload("job", [Broadcast("all", 100, 5), Farm("tasks", tasks), Serial("end", 1000)])
    assert farm.simulate(job, "t800-helios").farm_s == approx(0.775609248366)


def test_the_papers_speed_up():
    helios, occam, ideal = (
        farm.simulate(topology=name) for name in ("t800-helios", "t800-occam", "ideal")
    )
    assert 2.85 <= helios.speedup <= 3.15
    assert helios.speedup < occam.speedup < ideal.speedup == approx(3.85, abs=0.05)
    assert helios.bottleneck == "serial work"
    assert [phase.messages for phase in helios.phases] == [16_000 + 4096, 0, 4096, 512]
    assert (helios.topology.fitted, occam.topology.fitted) == (["overhead"], [])


@pytest.mark.parametrize(
    "worse",
    [{"workers": 15}, {"bandwidth": "10Mbit/s"}, {"latency": "1ms"}, {"overhead": "2ms"}],
    ids=str,
)
def test_a_worse_machine_lowers_the_papers_speed_up(worse):
    assert farm.simulate(**worse).speedup < farm.simulate().speedup

"""`farm calibrate`. How well its figures predict real farms is for the benchmarks to show."""

import json

import pytest
from pytest import approx

import farm
from farm.model.topology import topology_text
from farm.studies.calibration import Figure, describe
from farm.studies.echo import link_figures
from farm.studies.host import doubts

LINKS = {"bandwidth": Figure(1e6, 0.01), "overhead": Figure(1e-5, 0.02)}


@pytest.mark.parametrize("bandwidth", [2e4, 2.4e6, 5e9])
def test_echoes_recover_a_known_link(bandwidth):
    assert link_figures(lambda size: 2 * (3e-4 + size / bandwidth)) == approx((3e-4, bandwidth))


def test_a_shapers_free_burst_does_not_count():
    assert link_figures(lambda size: 2 * max(0, size - 4000) / 1e6)[1] == approx(1e6)


def test_one_wild_sample_moves_neither_a_figure_nor_its_spread():
    assert Figure.of([9, 10, 10, 11, 500]) == Figure(10, 0.1)


@pytest.mark.parametrize(
    ("sizes", "with_master", "per_node"),
    [([5], 0, 1), ([1] * 17, 0, 1), ([4] * 4, 3, 4), ([1, 8, 8], 0, 8), ([32, 32, 1], 31, 32)],
)
def test_nodes_become_a_topology_that_loads(tmp_path, sizes, with_master, per_node):
    path = tmp_path / "machine.toml"
    path.write_text(topology_text(describe([range(size) for size in sizes], LINKS)))
    loaded = farm.load_topology(path)
    assert loaded.workers == sum(sizes) - 1
    assert (loaded.workers_with_master, loaded.workers_per_node) == (with_master, per_node)
    assert loaded.origins["overhead"].startswith("measured, with a spread of 2%")


def test_a_busy_machine_is_named():
    steady = LINKS | {"operation_time": Figure(1e-9, 0.03)}
    assert doubts(steady, 0.98) == []
    assert doubts(steady, 0.5) == ["a computing worker got only 50% of a core"]
    assert doubts(steady | {"bandwidth": Figure(1e6, 0.7)}, 1) == ["bandwidth varied by 70%"]


def test_calibrate_writes_a_topology_that_simulate_reads(launch, tmp_path):
    done = launch("calibrate", "-o", "host.toml", "--json", ranks=3)
    assert done.returncode == 0, done.stderr
    answer, topology = json.loads(done.stdout), farm.load_topology(tmp_path / "host.toml")
    for key in ("latency", "bandwidth", "overhead", "operation_time"):
        assert getattr(topology, key) == approx(answer[key], rel=1e-3)
        assert topology.origins[key].startswith("measured")
        assert answer["spread"][key] >= 0
    assert ("too busy" in done.stderr) == bool(answer["busy"])
    assert (topology.workers, answer["nodes"]) == (2, [3])
    faster = farm.load_topology("t800-helios").operation_time / topology.operation_time
    assert farm.simulate(topology=topology).work_s == approx(farm.simulate().work_s / faster)


def test_calibrate_needs_two_ranks(launch):
    done = launch("calibrate", "-o", "host.toml", ranks=1)
    assert done.returncode == 2
    assert "at least 2 ranks" in done.stderr

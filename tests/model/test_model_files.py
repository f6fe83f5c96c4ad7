"""Units, topology files, shapes and workload files."""

import json
import math
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import shortest_path

from farm.errors import InputError
from farm.model import units
from farm.model.network import SHAPES
from farm.model.topology import Topology, load_topology, presets, topology_text
from farm.model.workload import Broadcast, Farm, Serial, Tasks, Workload, load_workload
from farm.papers.costs import paper_workload


@pytest.fixture
def topology_from(tmp_path):
    def load(content, **overrides):
        path = tmp_path / "machine.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_topology(path, **overrides)

    return load


@pytest.mark.parametrize(
    ("parse", "value", "spellings"),
    [
        (units.seconds, 5e-6, "5us|5 us|5µs|5 μs|5\xa0usec|5 microseconds|0.005ms|5e-6|5000 NS"),
        (units.seconds, 90, "90|90s|90 secs|1.5min|1.5 minutes|0.025h|1m30s|0:01:30|1:30.0"),
        (
            units.seconds,
            93_600,
            "26h|1d2h|1 day 2 hours|1-02:00:00|1-02:00|1 day, 2:00:00|26:00:00",
        ),
        (units.size, 3000, "3000|3kB|3 KB|3 kbytes|0.003MB|24kbit|3_000 B|3 kilobytes"),
        (units.size, 2048, "2KiB|2 kiB"),
        (units.rate, 2.5e6, "2.5MB/s|20Mbit/s|20 Mbps|20mbit|20 Mb/s|2.5 MBps|2.5 MB / sec|2.5e6"),
        (units.rate, math.inf, "unlimited|inf|Infinite"),
    ],
)
def test_usual_spellings(parse, value, spellings):
    assert {parse(text) for text in spellings.split("|")} == {value}


@pytest.mark.parametrize(
    ("parse", "text", "reason"),
    [
        (units.seconds, "-1ms", "negative"),
        (units.seconds, "5 MB", "not a unit of time"),
        (units.seconds, "1,5 ms", "decimal point"),
        (units.seconds, "12:31", "write 12:31:00 or 00:12:31"),
        (units.seconds, "1h30", "not a unit of time"),
        (units.seconds, "9" * 2000 + "m\ns", "too long"),
        (units.seconds, "nan", "expected a value"),
        (units.seconds, "1e999", "out of range"),
        (units.seconds, True, "expected a value"),
        (units.rate, "20 mb/s", "Mbit or MB"),
        (units.rate, "0", "above zero"),
        (units.rate, "5 ms", "not a unit of bandwidth"),
        (units.size, "3 kB/s", "not a unit of size"),
    ],
)
def test_unclear_quantities_are_refused(parse, text, reason):
    with pytest.raises(ValueError, match=reason):
        parse(text)


def test_long_times_are_shown_in_hours_and_days():
    times = [0.00143, 133.7, 996, 7200, 7210, 7500, 172_800, 273_600]
    shown = "1.43 ms, 133.7 s, 16 min 36 s, 2 h, 2 h 00 min, 2 h 05 min, 2 d, 3 d 04 h"
    assert ", ".join(map(units.show_seconds, times)) == shown
    assert [*map(units.seconds, shown.split(", "))] == pytest.approx(times, rel=0.002)


def test_every_preset_gives_the_origin_of_its_numbers():
    for name in presets():
        topology = load_topology(name)
        stated = ("operation_time", "bandwidth", "duplex", "latency", "header", "overhead")
        assert {key for key in stated if 0 < getattr(topology, key) < math.inf} <= {
            *topology.origins
        }


def test_a_file_saved_on_windows_reads_the_same(topology_from):
    text = presets()["t800-helios"].read_text()
    windows = text.replace("fan_out", "Fan-Out").replace("\n", "\r\n")
    windows = windows.replace("workers = ", "workers\xa0= ").encode("utf-8-sig")
    assert topology_from(windows) == replace(load_topology(), name="machine")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('workers = 2\nbandwith = "1MB/s"', "unknown key 'bandwith'; did you mean 'bandwidth'"),
        ('workers = 2\nshape = "tours"', "shape: .* did you mean 'torus'"),
        ("workers = 2\nlatency = 5 us", 'line 2.* write latency = "5 us"'),
        ("workers = 0", "workers: must be a whole number from 1 to 1,048,576"),
        ("workers = 2\nWorkers = 3", "workers is given twice"),
        ("version = 3", "reads up to version 2"),
        ('latency = "1ms"', "'workers' is missing"),
        ("workers = 5\nmax_links = 4", "the master would need 5 links"),
        ('workers = 2\nbandwidth = "2MB/s"\nduplex = "1MB/s"', "below bandwidth"),
        ("workers = 2\nspeeds = [1, 0]", "speeds above zero"),
        ("links = [[0, 1], [2, 3]]", "no links lead from the master to '2'"),
        ("links = [[0, 1], [1, 0]]", "listed twice"),
        ("links = [[1, 2]]", 'one of them to "master"'),
        ("links = [[0, 1], [1]]", "links: entry 2: a link joins two"),
        ("workers = 3\nlinks = [[0, 1]]", "the links join 1 worker"),
        ("workers = 2".encode("utf-16"), "save it as UTF-8"),
        ("", "no keys"),
    ],
)
def test_a_bad_topology_names_the_file_and_the_cause(topology_from, content, message):
    with pytest.raises(InputError, match=f"machine.toml: .*{message}"):
        topology_from(content)


def test_listed_links_with_a_switch(topology_from):
    topology = topology_from("""
        max_links = 2
        switches = ["hub"]
        links = [["master", "hub"], ["hub", "a"], ["hub", "b"], {between = ["b", "c"], latency = 1}]
    """)
    network = topology.network
    assert ([*network.names], [*network.parent]) == (["master", *"abc", "hub"], [0, 4, 4, 2, 0])
    assert (topology.workers, network.listed_link(3).latency) == (3, 1)


def test_overrides_keep_the_duplex_ratio_and_drop_the_origin():
    topology = load_topology(bandwidth="3.4MB/s", overhead="1ms", latency=None)
    assert (topology.duplex, topology.latency) == (pytest.approx(4.8e6), 5e-6)
    assert topology.fitted == []
    assert load_topology(bandwidth="unlimited").duplex == math.inf


def test_a_written_topology_reads_back(topology_from):
    written = replace(load_topology(speeds="1:0.5"), name="machine")
    read = topology_from(topology_text(written))
    assert (read, read.origins) == (written, written.origins)


@pytest.mark.parametrize(
    ("shape", "links", "most", "farthest"),
    [
        ("star", 15, 15, 1),
        ("switch", 16, 16, 2),
        ("chain", 15, 2, 15),
        ("ring", 16, 2, 8),
        ("tree", 15, 4, 3),
        ("mesh", 24, 4, 6),
        ("torus", 32, 4, 4),
        ("hypercube", 32, 4, 4),
    ],
)
def test_shapes_of_sixteen_processors(shape, links, most, farthest):
    network = Topology(shape=shape, workers=15).network
    degrees = np.bincount(np.ravel([*network.edges]))
    assert (len(network.edges), degrees.max(), max(network.depth)) == (links, most, farthest)


@given(st.sampled_from(SHAPES[:-1]), st.integers(1, 70), st.sampled_from([None, 1, 2, 7]))
def test_routes_are_shortest_and_follow_links(shape, workers, columns):
    network = Topology(shape=shape, workers=workers, columns=columns).network
    size = len(network.names)
    graph = coo_array((np.ones(len(network.edges)), tuple(np.transpose([*network.edges]))))
    graph.resize(size, size)
    assert shortest_path(graph.tocsr(), directed=False, indices=0).tolist() == [*network.depth]
    for node in range(1, size):
        assert sorted((node, network.parent[node])) in network.edges.tolist()
        assert network.depth[network.parent[node]] == network.depth[node] - 1


def plain_routes(edges):
    """Each node's parent. Level by level, the nodes join the master's least used link."""
    beside = defaultdict(list)
    for a, b in edges:
        beside[a].append(b)
        beside[b].append(a)
    parent, branch, load, level = {0: 0}, {0: 0}, Counter(), [0]
    while level:
        reached = {node for inner in level for node in beside[inner]} - parent.keys()
        ways = {node: [inner for inner in level if inner in beside[node]] for node in reached}
        level = sorted(reached, key=lambda node: (len(ways[node]), node))
        for node in level:
            parent[node] = via = min(ways[node], key=lambda inner: load[branch[inner]])
            branch[node] = branch[via] or node
            load[branch[node]] += 1
    return [parent[node] for node in sorted(parent)]


@given(st.sampled_from(SHAPES[:-1]), st.integers(1, 70), st.sampled_from([None, 1, 2, 7]))
def test_equally_short_routes_spread_over_the_masters_links(shape, workers, columns):
    network = Topology(shape=shape, workers=workers, columns=columns).network
    assert network.parent.tolist() == plain_routes(network.edges.tolist())


def test_a_transputer_has_four_links():
    assert load_topology(shape="hypercube", workers=15).workers == 15
    for too_many in ({"shape": "hypercube"}, {"shape": "star"}, {"fan_out": 4}):
        with pytest.raises(InputError, match="but a processor has 4"):
            load_topology(**too_many)


@pytest.mark.parametrize(
    "workload",
    [paper_workload(), Workload("thirds", [Farm("f", [Tasks(seconds=1 / 3, send=2 / 3)])])],
)
def test_a_saved_workload_reads_back_exactly(tmp_path, workload):
    workload.save(tmp_path / "saved.json")
    assert load_workload(tmp_path / "saved.json") == workload


def test_a_version_1_workload_typed_by_hand(tmp_path):
    text = """{"version": 1, "baseline": {"seconds": "2 min"}, "phases": [
        {"kind": "broadcast", "size": "1 MB"},
        {"Kind": "Farm", "name": "é", "tasks": [{"count": 9, "seconds": "5ms", "send": "1kB"}]},
        {"kind": "serial", "operations": 1e6}]}"""
    (tmp_path / "mine.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    phases = [
        Broadcast("broadcast", 1e6),
        Farm("é", [Tasks(9, seconds=0.005, send=1000)]),
        Serial("serial", 1e6),
    ]
    expected = Workload("mine", phases, Serial("baseline", seconds=120))
    assert load_workload(tmp_path / "mine.json") == expected


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"phases": [{"kind": "farm", "tasks": [{"recieve": 1}]}]}, "did you mean 'receive'"),
        (
            {"phases": [{"kind": "farm", "tasks": [{"count": 1.5}]}]},
            "count: entry 1: must be a whole",
        ),
        ({"phases": [{"kind": "farm", "tasks": []}]}, "has no tasks"),
        ({"phases": [{"seconds": 1}]}, "entry 1: a phase needs a 'kind'"),
        ({"steps": [], "version": 3}, "reads up to version 2"),
        ([1, 2], "expected a table"),
        ('{"phases": [], "phases": []}', "phases is given twice"),
        (
            '{"phases": [{"kind": "farm", "tasks": [{"send" :1, "send"\n:2}]}]}',
            "send is given twice",
        ),
        ({"phases": [{"kind": "farm", "tasks": [1, float("nan"), 2]}]}, "entry 2: expected"),
        ({"phases": [{"kind": "farm", "tasks": [1, 10**400]}]}, "entry 2"),
        ({"phases": [{"kind": "farm", "tasks": ["1s"] * 9 + ["soon"]}]}, "entry 10: expected"),
        ('{"phases": [', "not valid JSON"),
    ],
)
def test_a_bad_workload_names_the_file_and_the_cause(tmp_path, document, message):
    path = tmp_path / "job.json"
    path.write_text(document if isinstance(document, str) else json.dumps(document))
    with pytest.raises(InputError, match=f"job.json: .*{message}"):
        load_workload(path)


def test_a_recording_reads_back_exactly(tmp_path):
    rng = np.random.default_rng(0)
    columns = {"seconds": rng.random(100), "send": rng.integers(999, size=100), "receive": "1kB"}
    farm = Farm("tasks", columns, shared="800kB", master_seconds=2e-6, schedule="guided", chunk=4)
    recording = Workload("job", [farm], overhead="30us")
    recording.save(tmp_path / "saved.json")
    assert load_workload(tmp_path / "saved.json") == recording
    assert farm.tasks[7] == Tasks(1, 0, columns["seconds"][7], columns["send"][7], 1000)
    assert (farm.count, farm.tasks.total("receive"), farm.shared) == (100, 1e5, 8e5)


def test_tasks_may_be_bare_times():
    farm = Farm("tasks", [1.5, "2min", "00:12:31", Tasks(3, seconds="5ms")])
    assert [tasks.seconds for tasks in farm.tasks] == [1.5, 120, 751, 0.005]
    assert farm.count == 6
    assert Farm("tasks", np.array([15, 20], "m8[ns]") * 10**8).tasks == Farm("", [1.5, 2]).tasks


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Tasks(seconds="5kB"), "seconds: 'kB' is not a unit of time"),
        (lambda: Tasks(secs=1), "did you mean 'seconds'"),
        (lambda: Tasks(0.5), "count: must be a whole number"),
        (lambda: Farm("f", [1, -2]), "tasks: seconds: entry 2: -2 is negative"),
        (lambda: Farm("f", [1, math.nan, 2]), "entry 2: expected a value"),
        (lambda: Farm("f", 3), "tasks: expected a list"),
        (lambda: Farm("f", {"seconds": [1, 2], "send": [1, 2, 3]}), "differ in length"),
        (lambda: Broadcast("b", "5ms"), "size: 'ms' is not a unit of size"),
        (lambda: Workload("w", [Tasks()]), "phases: entry 1: expected a Farm, .* not Tasks"),
    ],
)
def test_a_wrong_argument_is_named(build, message):
    with pytest.raises(InputError, match=message):
        build()


def test_workers_share_their_nodes_link():
    network = Topology(shape="switch", workers=6, workers_per_node=4, workers_with_master=1).network
    assert [network.link_name(node) for node in range(1, len(network.names))] == [
        "master-1",
        *(f"node 1-{worker}" for worker in (2, 3, 4, 5)),
        *("node 2-6", "switch-node 1", "switch-node 2", "master-switch"),
    ]
    assert network.local.tolist() == [False, *[True] * 6, *[False] * 3]

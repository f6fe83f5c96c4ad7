"""Emulation. No test reads the host's clock: how close real runs come is left to the benchmark."""

import json
import pickle
import random
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pytest import approx

from farm.cluster.launcher import mpiexec_command
from farm.media.samples import ASTRONAUT
from farm.model.simulator import simulate
from farm.model.topology import SCHEDULES, load_topology
from farm.model.workload import Broadcast, Farm, Serial, Tasks, Workload
from farm.papers import costs
from farm.studies.emulation.bookings import Bookings
from farm.studies.emulation.doorbell import MESSAGE, TASK_DONE, new_doorbell
from farm.studies.emulation.leader import Record
from farm.studies.emulation.plan import plan_machine, plan_stages
from farm.studies.emulation.processor import COMPUTE
from farm.studies.emulation.rehearsal import rehearse
from farm.studies.emulation.run import HostTooSlow, check_pace, emulate

SHAPES = ("star", "switch", "chain", "ring", "tree", "mesh", "torus", "hypercube")
LISTED = """
switches = ["hub"]
links = [
    ["master", 1], {between = ["master", "hub"], bandwidth = "4kB/s"}, [1, 2], [2, 3],
    {between = ["hub", 3], latency = "0.1s"}, ["hub", 4],
]
operation_time = "12us"
bandwidth = "20kB/s"
duplex = "28kB/s"
routing = "cut-through"
header = 8
overhead = "0.1ms"
"""


def rehearsed(modelled, scale=0.03, mean_delay=0.0):
    """Each phase, on a host that delays each message by a random real time."""
    machine, pick = plan_machine(modelled.topology, scale), random.Random(0)
    stages = plan_stages(modelled.workload, modelled.topology, modelled.variation)
    phases = [rehearse(machine, stage) for stage in stages]
    if not mean_delay:
        return phases
    return [
        rehearse(machine, p.stage, lambda: pick.expovariate(scale / mean_delay)) for p in phases
    ]


def assert_same_bytes(phases, modelled):
    parents = [*enumerate(modelled.topology.network.parent.tolist())][1:]
    sent = [
        [(logs[up].traffic[node].bytes, logs[node].traffic[up].bytes) for node, up in parents]
        for _, _, logs in phases
    ]
    np.testing.assert_allclose(np.sum(sent, axis=0), modelled.link_bytes[1:])


def random_farm(seed):
    """Unequal tasks on slow links, so that queues form and no two times are equal."""
    pick = random.Random(seed)
    count, longest, largest = pick.randint(1, 60), pick.choice([0.01, 1]), pick.choice([5e3, 3e4])
    tasks = {"seconds": [longest * pick.random() ** 3 for _ in range(count)]}
    for key in ("send", "receive"):
        tasks[key] = [pick.uniform(0, largest) for _ in range(count)]
        tasks[f"{key}_records"] = pick.choices([1, 2, 5], k=count)
    farm = Farm("farm", tasks, pick.choice([0, 9000]), master_seconds=pick.choice([0, 0.003]))
    phases = [farm, Serial("merge", seconds=0.3), Broadcast("palette", 3000, 3), farm]
    topology = load_topology(
        "ideal",
        shape=SHAPES[seed % len(SHAPES)],
        workers=pick.randint(1, 12),
        bandwidth=(bandwidth := pick.choice([2e4, 3e6]) * pick.uniform(1, 2)),
        duplex=bandwidth * pick.choice([1, 1.4, 2]),
        latency=pick.uniform(0, 0.02),
        header=pick.choice([0, 24]),
        routing=pick.choice(["cut-through", "store-and-forward"]),
        overhead=pick.uniform(1e-4, 0.01),
        prefetch=pick.randint(1, 3),
        messages=pick.choice(["record", "batch"]),
        speeds=pick.choice(["1", "1:0.4:1.7"]),
        schedule=pick.choice([*SCHEDULES, "dynamic", "auto", "auto"]),
        broadcast=pick.choice(["each", "tree"]),
        startup=pick.choice([0, 0.7]),
        workers_per_node=pick.choice([1, 1, 3]),
        workers_with_master=pick.choice([0, 0, 2]),
        local_bandwidth="1MB/s",
        local_latency="13us",
    )
    return Workload("random", phases), topology


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(1, 9)), min_size=1), st.randoms())
def test_bookings_in_any_order_fill_the_same_time_as_a_queue(requests, shuffler):
    free, queued = 0, []
    for ready, seconds in sorted(requests):
        queued += range(max(ready, free), free := max(ready, free) + seconds)
    shuffler.shuffle(requests)
    bookings, booked = Bookings(), []
    for ready, seconds in requests:
        taken = [tick for start, end in bookings.book(ready, seconds) for tick in range(start, end)]
        assert len(taken) == seconds and taken[0] >= ready
        booked += taken
    assert sorted(booked) == queued


@pytest.mark.parametrize("seed", range(48))
def test_record_by_record_the_emulator_takes_the_simulators_time(seed):
    workload, topology = random_farm(seed)
    modelled = simulate(workload, topology)
    phases = rehearsed(modelled, scale=1e12)
    assert [p.seconds for p in phases] == approx([p.seconds for p in modelled.phases], rel=1e-9)
    assert_same_bytes(phases, modelled)


@pytest.mark.parametrize(
    ("shape", "tasks"),
    [
        ("hypercube", Tasks(count=64, seconds=0.5, send=5000)),
        ("torus", Tasks(count=200, seconds=2, send=5000, receive=1000)),
    ],
    ids=["hypercube", "torus"],
)
def test_round_numbers_make_ties_which_both_break_alike(shape, tasks):
    topology = load_topology("ideal", shape=shape, workers=15, bandwidth="10kB/s", latency="1ms")
    modelled = simulate(Workload("equal tasks", [Farm("farm", (tasks,))]), topology)
    phases = rehearsed(modelled)
    assert phases[0].seconds == approx(modelled.farm_s)
    assert_same_bytes(phases, modelled)


@pytest.mark.parametrize(
    "machine",
    [
        {},
        {"source": "t800-occam", "bandwidth": "5kB/s"},
        {"source": "t800-occam", "bandwidth": "12kB/s", "shape": "chain"},
        {"bandwidth": "10kB/s", "shape": "torus"},
        {"source": "listed.toml"},
    ],
    ids=str,
)
def test_shared_packets_and_a_host_that_delays_them_change_little(machine, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("listed.toml").write_text(LISTED)
    topology, workload = load_topology(**machine), costs.paper_workload()
    modelled = simulate(workload, topology)
    phases = rehearsed(modelled, mean_delay=0.5e-3)
    assert sum(phase.seconds for phase in phases) == approx(modelled.farm_s, rel=0.01)
    assert_same_bytes(phases, modelled)


@pytest.mark.parametrize("seed", range(100, 124))
def test_every_task_is_done_once_however_the_host_delays_messages(seed):
    modelled = simulate(*random_farm(seed))
    speeds = plan_machine(modelled.topology, 1).speeds
    logs = [log for phase in rehearsed(modelled, mean_delay=0.03) for log in phase.logs]
    spans = [span for log in logs for span in log.spans if span.kind == COMPUTE]
    assert sum((s.end - s.start) * speeds[s.node] for s in spans) == approx(modelled.work_s)


@pytest.mark.parametrize(
    ("stamps", "clock"), [([90, 100], [2.7, 3.06]), ([90, 103], [2.7, 3.09]), ([80, 97], [2.7, 3])]
)
def test_a_run_that_the_host_changed_gives_no_figure(stamps, clock):
    check_pace(Record(None, [90, 100.5], [2.9, 3.03], []), [90, 10], 0.03)
    with pytest.raises(HostTooSlow, match=r"--emulate 0\.0[6-8] should do"):
        check_pace(Record(None, stamps, clock, []), [90, 10], 0.03)


def test_the_suggested_scale_leaves_room_for_the_slowest_phase():
    with pytest.raises(HostTooSlow, match=r"--emulate 0\.3 should do, and takes about 30 s"):
        check_pace(Record(None, [90, 100], [0.1, 1.5], []), [90, 10], 1e-6)


def test_a_short_run_that_falls_behind_is_tried_once_more():
    modelled = simulate(Workload("wait", [Serial("wait", seconds=100)]), load_topology("ideal"))

    def emulated(*walls):
        records = (Record(None, [100], [wall], []) for wall in walls)
        ranks = SimpleNamespace(on_every_rank=lambda leader: next(records))
        return emulate(modelled.workload, modelled.topology, modelled.variation, 0.03, ranks)

    assert emulated(3.2, 3.01).farm_s == 3.01
    for walls in ((3.2, 3.2, 3.0), (30, 3.0)):
        with pytest.raises(HostTooSlow):
            emulated(*walls)


def test_a_doorbell_counts_messages_and_not_finished_tasks():
    with new_doorbell() as bell:
        for sign in (MESSAGE, TASK_DONE, MESSAGE):
            bell.ring(sign)
        assert (bell.wait(0), bell.wait(0)) == (2, 0)


SPY = """
import os, pickle, sys
from farm.cli.main import main
from farm.studies.emulation import ranks, run, wire

run.TOLERANCE = float("inf")  # A busy host must not fail the test.
send = wire.Wire.send

def spy(self, rank, tag, content):
    body = content[1]
    kinds = {type(each).__name__ for each in (body if type(body) is list else [body])}
    with open(f"sent{self._comm.rank}", "ab") as file:
        pickle.dump((self._comm.rank, rank, kinds, pickle.dumps(content)), file)
    send(self, rank, tag, content)

wire.Wire.send = spy
main()
"""


@pytest.fixture
def spied(tmp_path):
    """Run a command on ranks, and list each real message as (sender, receiver, types, bytes)."""

    def run(ranks, *arguments):
        command = [*mpiexec_command(ranks), sys.executable, "-c", SPY, *map(str, arguments)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        messages = []
        for path in tmp_path.glob("sent*"):
            with path.open("rb") as file:
                while file.peek(1):
                    messages.append(pickle.load(file))
        return done, messages

    return run


def test_real_pixels_go_only_between_neighbours_and_give_the_same_image(spied, cli, tmp_path):
    job = "run", "--workers", 4, "--shape", "ring", "--batches", 6, "--merge", "weighted", "--json"
    outputs = "-o", "emulated.png", "--trace", "trace.json", "--report", "page.html", "--live"
    done, messages = spied(6, *job, "--messages", "batch", "--emulate", 0.004, *outputs)
    plain = json.loads(cli(*job, "--backend", "local", "-o", "plain.png").stdout)
    answer = json.loads(done.stdout)
    assert answer["palette"] == plain["palette"]
    assert (tmp_path / "emulated.png").read_bytes() == (tmp_path / "plain.png").read_bytes()

    row = np.asarray(Image.open(ASTRONAUT))[1].tobytes()  # The second row goes to worker 2.
    neighbours = {(0, 1), (1, 2), (3, 4), (0, 4)}
    hops = {(a, b) for a, b, kinds, _ in messages if "Packet" in kinds}
    assert hops == neighbours | {(b, a) for a, b in neighbours}
    assert {(a, b) for a, b, _, content in messages if row in content} == {(0, 1), (1, 2)}
    direct = set().union(*(kinds for a, b, kinds, _ in messages if (a, b) not in hops))
    assert direct == {"NoneType", "Signal", "Doorbell", "State", "Log"}

    # The ranks may be late, but they can never be early.
    phases = answer["emulated"]["phases"]
    assert answer["emulated"]["farm_s"] >= 0.004 * (phases[-1]["start_s"] + phases[-1]["seconds"])
    assert phases[1]["seconds"] == approx(answer["model"]["phases"][1]["seconds"])
    assert re.search(r"Emulating .*first layer.*master.*done", done.stderr, re.DOTALL)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    rows = [event["pid"] for event in events if event["name"] == "mapping" and "args" in event]
    assert sorted(rows) == [1] * 256 + [2] * 256
    links = [event["args"] for event in events if "busy_s" in event.get("args", ())]
    assert links == answer["emulated"]["links"]
    assert "Emulated timeline" in (tmp_path / "page.html").read_text()


def test_any_workload_sends_real_bytes_through_a_switch(spied):
    farm = "--tasks", 9, "--task-time", "1s", "--send", "300kB", "--receive", 77, "--workers", 3
    done, messages = spied(
        5, "simulate", "--topology", "gigabit-ethernet", *farm, "--emulate", 0.01, "--json"
    )
    (row,) = json.loads(done.stdout)
    assert all(4 in (a, b) for a, b, kinds, _ in messages if "Packet" in kinds)
    *workers, trunk = row["emulated"]["links"]
    assert trunk["real_bytes"] == sum(link["real_bytes"] for link in workers) == 9 * 300_077
    assert sum(len(content) for a, _, _, content in messages if a == 0) > 9 * 300_000
    assert trunk["bytes_down"] == trunk["modelled_bytes_down"] >= 9 * 300_000


def test_a_scale_that_no_host_can_follow_is_refused_with_a_better_one(launch, tmp_path):
    farm = "--tasks", 20, "--task-time", "1s", "--workers", 1, "--trace", "trace.json"
    done = launch("simulate", *farm, "--emulate", 1e-9)
    assert (done.returncode, done.stdout) == (1, "")
    assert re.search(
        r"could not keep up with --emulate 1e-09.*--emulate [\d.]+ should", done.stderr
    )
    assert not (tmp_path / "trace.json").exists()


def test_a_task_that_fails_ends_the_job_with_its_error(tmp_path):
    script = SPY.replace("main()", "ranks._run_tasks = lambda *_: 1 / 0; main()")
    job = "run", "--workers=1", "--emulate=1"
    command = [*mpiexec_command(2), sys.executable, "-c", script, *job]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stdout) == (1, "")
    assert "rank 1 failed during the emulation: ZeroDivisionError" in done.stderr

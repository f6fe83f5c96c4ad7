"""Deadlines, costs, sweeps on a pool, interrupts, and results in Python."""

import json
import re
import signal
import subprocess
import sys
import threading
import time

import pytest
from pytest import approx

import farm
from farm.model.timeline import Timeline, make_spans
from farm.report.model_page import write_recorded_page

JOB = {"topology": "ideal", "tasks": 1000, "task_time": "1min"}
RANDOM = ("--tasks", 5000, "--task-time", "1s", "--cv", 1, "--mtbf", "1h", "--repeats", 3)


def test_the_fewest_workers_that_meet_a_deadline_are_chosen(cli):
    flags = ("simulate", "--topology", "ideal", "--tasks", 1000, "--task-time", "1min")
    for workers in (("--workers", "1..40"), ()):
        rows = json.loads(cli(*flags, *workers, "--deadline", "00:45:00", "--json").stdout)
        (chosen,) = [row for row in rows if row["chosen"]]
        assert (chosen["workers"], chosen["core_hours"]) == (23, approx(24 * 44 / 60))
    assert "To meet the deadline of 1 h 30 min: 12 workers (13 ranks), 1 h 24 min" in (
        cli(*flags, "--deadline", "1h30m").stdout
    )
    missed = cli(*flags, "--deadline", "45s").stdout
    assert all(text in missed for text in ("15 s late", "Nothing tried", "alone takes 60 s"))


def test_a_long_range_prints_the_rows_around_the_deadline(cli):
    flags = ("simulate", "--topology", "ideal", "--tasks", 1000, "--task-time", "1min")
    printed = cli(*flags, "--workers", "1..40", "--deadline", "45min").stdout
    sizes = [int(size) for size in re.findall(r"^ +(\d+)  ", printed, re.MULTILINE)]
    assert sizes == [1, 2, 4, 8, 16, 21, 22, 23, 24, 25, 32, 40]
    assert "12 of 40 rows" in printed


def test_a_sweep_at_one_size_names_its_best_point(cli):
    flags = ("--task-time", "1s", "--tasks", 100, "--schedule", "dynamic,auto", "--chunk", "1,50")
    printed = cli("simulate", *flags).stdout
    assert "Highest speed-up: schedule dynamic, chunk 1, in 7.0" in printed
    assert "--chunk does not apply" in printed
    assert "choose another with --topology" in printed


def test_a_search_agrees_with_trying_every_size():
    job = {"tasks": 200, "task_time": 1, "shared": "1MB", "broadcast": "each", "shape": "switch"}
    every = farm.sweep(workers="1..60", **job)
    fastest = min(point.simulation.farm_s for point in every)
    for deadline in (100, 30, 1.05 * fastest):
        expected = next(p.simulation for p in every if p.simulation.farm_s <= deadline)
        assert farm.simulate(deadline=deadline, **job).farm_s == expected.farm_s
    with pytest.raises(farm.InputError, match="Nothing tried meets"):
        farm.simulate(deadline=fastest / 2, **job)


def test_a_deadline_that_is_met_exactly_is_met():
    result = farm.simulate(tasks=30, task_time=0.1, topology="ideal", deadline=0.3)
    assert result.topology.workers == 10


def test_a_search_stays_within_the_topology():
    assert (
        farm.simulate(tasks=99, task_time=1, shape="hypercube", deadline=8.5).topology.workers == 13
    )


def test_with_random_times_a_deadline_holds_in_95_percent_of_the_repeats():
    points = farm.sweep(deadline="1h", cv=1, repeats=20, **JOB)
    in_time = [p for p in points if p.simulation.farm_s <= 3600]
    assert in_time[0].parameters["workers"] < points.chosen.parameters["workers"]
    assert points.chosen.simulation.farm_s_high <= 3600


def test_the_recommended_size_is_not_the_fastest():
    points = farm.sweep(workers=[2**n for n in range(11)], serial="10min", **JOB)
    assert points.recommended.parameters["workers"] == 32
    assert points.recommended.simulation.efficiency > 0.7 > 0.1 > points[-1].simulation.efficiency


def test_threads_and_ranks_give_the_same_rows(cli, launch):
    flags = ("simulate", *RANDOM, "--workers", "8,64", "--schedule", "auto,guided", "--json")
    alone = cli(*flags, "--threads", 1).stdout
    assert cli(*flags, "--threads", 3).stdout == launch(*flags, ranks=3).stdout == alone
    assert cli(*flags, "--seed", 1).stdout != alone
    row = json.loads(alone)[0]
    assert row["farm_s_low"] < row["farm_s"] < row["farm_s_high"]
    assert (row["schedule"], row["broadcast"], row["distribution"]) == ("auto", "tree", "lognormal")


def test_a_cv_is_for_the_distributions_that_have_one():
    rows = farm.sweep(distribution=["fixed", "exponential", "gamma"], cv=2, repeats=2, **JOB).rows()
    assert [(row["cv"], row["repeats"]) for row in rows] == [(0, 1), (1, 2), (2, 2)]
    with pytest.raises(farm.InputError, match="cv: exponential times have a cv of 1"):
        farm.simulate(distribution="exponential", cv=2, **JOB)


@pytest.mark.parametrize("workers", [[400], [400, 401, 402]], ids=["one point", "on threads"])
def test_an_interrupt_ends_a_long_point(workers):
    """The points would take minutes, so that the test ends at all is what counts."""
    farm.simulate()
    before = set(threading.enumerate())
    threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        job = {"tasks": 8e6, "task_time": 1, "shape": "chain", "pool": farm.LocalPool(2)}
        farm.sweep(workers=workers, **job)
    deadline = time.monotonic() + 20
    for thread in set(threading.enumerate()) - before:
        thread.join(deadline - time.monotonic())
        assert not thread.is_alive()


def test_the_csv_survives_a_closed_pipe(tmp_path):
    command = [sys.executable, "-m", "farm", "simulate", "--workers", "1..9", "--csv", "rows.csv"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert len((tmp_path / "rows.csv").read_text().splitlines()) == 10


def test_results_show_and_save_themselves(tmp_path):
    result = farm.simulate(task_times=[1 + task / 7 for task in range(1000)], workers=8)
    points = farm.sweep(workers="1..30", **JOB)
    assert max(len(repr(result)), len(repr(result.workload)), len(repr(points)) / 15) < 120
    assert farm.simulate(workers=1, **JOB).rows() == points.rows()[:1]
    assert isinstance(points, list)
    assert [row["workers"] for row in points.rows()] == [*range(1, 31)]
    view = result._repr_html_()
    assert "<table>" in view and "<img" in view and "<style" not in view
    result.save_report(tmp_path / "page.html")
    assert "<h2>Task times</h2>" in (tmp_path / "page.html").read_text()
    points.save_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert sum(event["name"] == "tasks" for event in events) == 1000 + 1


def test_text_that_is_not_unicode_is_shown_as_escapes(cli, tmp_path):
    phase = {"kind": "farm", "name": "b\ud800", "tasks": [1, "2s"]}
    (tmp_path / "job.json").write_text(json.dumps({"name": "a\ud800", "phases": [phase]}))
    outputs = ("--report", "page.html", "--csv", "rows.csv", "--trace", "trace.json")
    assert cli("simulate", "--workload", "job.json", "--workers", 1, *outputs).returncode == 0
    assert all(r"a\ud800" in (tmp_path / name).read_text() for name in outputs[1::2])


def test_a_recorded_runs_page_has_what_was_measured_and_predicted(tmp_path):
    spans = make_spans([0, 0], [1, 2.2], [1, 2])
    measured = Timeline("my job", ["master", "1", "2"], 2.2, [("tasks", 0, 2.2, spans)])
    job = farm.Workload("job", [farm.Farm("tasks", [1, 2])])
    write_recorded_page(tmp_path / "page.html", job, farm.Topology(workers=2), measured)
    page = (tmp_path / "page.html").read_text()
    assert all(text in page for text in ("Measured timeline", "2.2 s", "Predicted scaling"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"workload": 3}, "workload: expected a Workload"),
        ({"topology": None}, "topology: expected a Topology"),
        ({"task_times": [1, "soon"]}, "task_times: seconds: entry 2"),
        ({"task_times": [1], "tasks": 3}, "different workloads"),
        ({"deadline": "soon"}, "deadline: expected a value"),
        ({"workers": "1..4"}, "farm.sweep takes lists"),
        ({"schedule": "guide"}, "did you mean 'guided'"),
        ({"column": "time"}, "--task-times"),
        ({"pool": 4}, "pool: expected a pool"),
        ({"dead_line": 1}, "dead_line"),
    ],
)
def test_a_wrong_argument_is_named(arguments, message):
    with pytest.raises(farm.InputError, match=message):
        farm.simulate(**arguments)

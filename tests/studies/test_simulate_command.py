"""`farm simulate`, `farm.simulate`, and the files that they write."""

import csv
import json
import re
import subprocess
import sys
from base64 import b64decode
from itertools import pairwise
from xml.etree import ElementTree

import numpy as np
import pytest
from pytest import approx

import farm
from farm.model.network import SHAPES
from farm.model.workload import Farm, Serial, Tasks, Workload
from farm.report.model_page import write_run_page
from farm.report.network_plot import network_plot
from farm.report.timeline_plot import timeline_plot

UNIFORM = ("--tasks", 64, "--task-time", "10ms", "--topology", "ideal")


def rows_of(cli, *arguments):
    done = cli("simulate", *arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_the_default_is_the_papers_job_and_says_what_is_fitted(cli):
    (row,) = rows_of(cli)
    assert row["speedup"] == farm.simulate().speedup
    assert (row["workers"], row["batches"], row["fitted"]) == (16, 16, ["overhead"])
    assert "is fitted" in cli("simulate").stdout
    assert "With latency 5 s." in cli("simulate", "--latency", "5").stdout
    assert "is fitted" not in cli("simulate", "--overhead", "1ms").stdout


def test_a_sweep_has_every_combination(cli):
    rows = rows_of(cli, *UNIFORM, "--workers", "1, 4", "--latency", "0,1ms,5 ms")
    assert [(row["workers"], row["latency"]) for row in rows] == [
        (workers, latency) for workers in (1, 4) for latency in (0, 0.001, 0.005)
    ]
    for row in rows:
        assert row["farm_s"] == approx(64 / row["workers"] * (0.01 + 2 * row["latency"]))
        assert row["efficiency"] == approx(row["speedup"] / row["workers"])
    points = farm.sweep(
        None, "ideal", tasks=64, task_time=0.01, workers=(1, 4), latency=np.array([0, 1e-3, 5e-3])
    )
    assert [point.simulation.farm_s for point in points] == [row["farm_s"] for row in rows]


def test_workers_never_change_the_papers_batches(cli):
    rows = rows_of(cli, "--workers", "4,16", "--batches", "8,16", "--batch-size", "500,1000")
    assert len({row["farm_s"] for row in rows}) == 8
    assert [row["baseline_s"] for row in rows[:4]] == [row["baseline_s"] for row in rows[4:]]


def test_a_saved_workload_gives_the_same_time(cli):
    original = farm.simulate(batches=5, topology="t800-occam")
    original.workload.save("job.json")
    (row,) = rows_of(cli, "--workload", "job.json", "--topology", "t800-occam")
    assert row["farm_s"] == original.farm_s


def test_csv_holds_what_json_does(cli):
    rows = rows_of(cli, "--topology", "ideal,infiniband", "--csv", "out.csv")
    printed = cli("simulate", "--topology", "ideal,infiniband", "--csv", "-").stdout
    with open("out.csv", newline="") as stream:  # noqa: PTH123
        table = list(csv.DictReader(stream))
    assert table == list(csv.DictReader(printed.splitlines()))
    assert [float(line["speedup"]) for line in table] == [row["speedup"] for row in rows]
    assert "--force" in cli("simulate", "--csv", "out.csv").stderr


MANY = ",".join(map(str, range(1, 102)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--topology t800-helio", "did you mean 't800-helios'"),
        ("--topology absent.toml", "absent.toml: cannot read"),
        ("--workers 4,", "empty value"),
        ("--workers 1048577", "from 1 to 1,048,576"),
        ("--tasks 1,000 --task-time 1s", "thousands separator"),
        ("--latency 1,2,5ms", "give 1 its own unit"),
        ("--bandwidth 1,7MB/s", "give 1 its own unit"),
        ("--tasks 10", "needs both --tasks and --task-time"),
        ("--tasks 10 --task-time 0", "no work"),
        ("--tasks 10 --task-time 1s --batches 4", "different workloads"),
        ("--tasks 1e9 --task-time 1s", "from 1 to 100,000,000"),
        ("--tasks 1e8 --task-time 1s --shape chain --workers 999", "limit is 10,000,000,000"),
        ("--tasks 1e7 --task-time 1s --trace t.json", "limit is 10,000,000"),
        ("--batch-size 1e7", "limit is 20,000,000"),
        (f"--workers {MANY} --prefetch {MANY}", "10,201 points"),
        (f"--workers 1e6 --prefetch {MANY}", "workers in all"),
        ("--shape tree,star", "would need 16 links"),
        ("--csv - --json", "choose one"),
    ],
)
def test_bad_usage_gets_one_line(cli, arguments, message):
    done = cli("simulate", *arguments.split())
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr


def test_the_api_refuses_what_the_command_would():
    with pytest.raises(farm.InputError, match="did you mean 'latency'"):
        farm.simulate(latancy="1ms")
    with pytest.raises(farm.InputError, match="seconds: expected a value"):
        farm.simulate(Workload("job", [Farm("tasks", [Tasks(seconds=float("nan"))])]))
    with pytest.raises(farm.InputError, match="no operation_time"):
        farm.simulate(topology=farm.Topology())
    for wrong in ({"workers": 0}, {"latency": -1.0}, {"prefetch": 0}, {"routing": "wormhole"}):
        with pytest.raises(farm.InputError, match=next(iter(wrong))):
            farm.simulate(tasks=1, task_time=1, topology=farm.Topology(**wrong))


def test_it_needs_no_mpi():
    script = "import sys, farm; farm.simulate(); sys.exit('mpi4py' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_the_trace_has_every_task_on_a_named_track(cli, tmp_path):
    (row,) = rows_of(cli, "--trace", "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    tracks = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    assert len(tracks) == 18
    spans = sorted((e["tid"], e["ts"], e["dur"], e["name"]) for e in events if e["ph"] == "X")
    assert sum(name == "mapping" and "worker" in tracks[tid] for tid, *_, name in spans) == 256
    assert max(start + length for _, start, length, _ in spans) == approx(row["farm_s"] * 1e6)
    assert all(a[0] != b[0] or a[1] + a[2] <= b[1] + 1e-6 for a, b in pairwise(spans))


def headings(page):
    return re.findall("<h2>(.*?)</h2>", page)


def plot_texts(page):
    plots = re.findall(r"svg\+xml;base64,([^\"]+)", page)
    return ["".join(ElementTree.fromstring(b64decode(plot)).itertext()) for plot in plots]


def test_the_report_is_self_contained(cli, tmp_path):
    sweep = ("--latency", "1us,1ms", "--bandwidth", "1kB/s,1MB/s", "--prefetch", "1,2")
    rows_of(cli, *UNIFORM, *sweep, "--send", "1kB", "--report", "page.html")
    page = (tmp_path / "page.html").read_text()
    assert headings(page)[1:7] == [
        "Latency by bandwidth",
        "Time and speed-up against prefetch",
        "Speed-up against workers",
        "Time, efficiency and cost",
        "Timeline",
        "Link load",
    ]
    assert "ideal" in plot_texts(page)[2]
    assert all(link.startswith("data:") for link in re.findall('(?:src|href)="(.*?)"', page))


def test_a_runs_page_has_its_images_and_palette(tmp_path):
    images = {"input": np.zeros((4, 4, 3), np.uint8)}
    write_run_page(tmp_path / "run.html", farm.simulate(), images, np.array([[255, 0, 16]]))
    page = (tmp_path / "run.html").read_text()
    assert headings(page)[:2] == ["Images", "Palette"]
    assert all(part in page for part in ("data:image/png", "#ff0010", "is fitted"))


def test_names_from_files_stay_text(cli, tmp_path):
    name = '=<script>"$x^$'
    Workload(name, [Farm(name, [Tasks(3, seconds=1)])], Serial(name, seconds=1)).save("job.json")
    (tmp_path / "net.toml").write_text(f"name = '{name}'\nlinks = [['master', '{name}']]")
    outputs = ("--report", "page.html", "--csv", "rows.csv", "--trace", "trace.json")
    rows_of(cli, "--workload", "job.json", "--topology", "net.toml", *outputs)
    page = (tmp_path / "page.html").read_text()
    assert "<script" not in page
    assert sum(name in text for text in plot_texts(page)) == 3
    (line,) = csv.DictReader((tmp_path / "rows.csv").read_text().splitlines())
    assert line["topology"] == line["workload"] == f"'{name}"
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert sum(event["name"] == name for event in events) == 4


@pytest.mark.parametrize("shape", SHAPES[:-1])
def test_the_network_picture_colours_each_link_by_its_load(shape):
    result = farm.simulate(topology="t800-occam", shape=shape, max_links="unlimited", workers=10)
    drawn = [
        c.get_array() for c in network_plot(result.topology, result.link_load).axes[0].collections
    ]
    (loads,) = [array for array in drawn if array is not None]
    assert loads.tolist() == sorted(result.link_load[1:])


def test_the_timeline_inks_only_busy_time():
    result = farm.simulate(tasks=3, task_time=1, serial=2, workers=4, topology="ideal")
    master, workers = (
        image.get_array() for image in timeline_plot(result.timeline()).axes[0].images
    )
    inked = np.concatenate([master, workers]).min(axis=2) < 230
    assert inked.mean(axis=1).tolist() == approx([2 / 3, 1 / 3, 1 / 3, 1 / 3, 0], abs=0.002)

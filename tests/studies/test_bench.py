"""`farm bench`. Times vary, so these check its arithmetic and its labels, never its speed."""

import csv
import json

import pytest
from PIL import Image

from farm.cluster.rank import granted_cores
from farm.model.recording import recording
from farm.model.workload import load_workload
from farm.pools import LocalPool
from farm.studies.scaling import karp_flatt


def test_karp_flatt_inverts_amdahls_law():
    assert karp_flatt(1 / (0.1 + 0.9 / 8), 8) == pytest.approx(0.1)


def test_weak_scaling_really_repeats_every_task():
    seen, pool = [], LocalPool(2)
    pool.copies = 3
    assert list(pool.map(lambda item: seen.append(item) or item, "ab")) == ["a", "b"]
    assert sorted(seen) == list("aaabbb")


def test_a_recording_has_every_task_and_its_bytes():
    with recording(pool := LocalPool(2)) as record:
        assert list(map(len, pool.map(bytes, [1000, 5000]))) == [1000, 5000]
    before, farm, after = record.workload("job").phases
    assert (before.name, farm.schedule, after.name) == ("serial work", "auto", "serial work")
    assert [task.receive for task in farm.tasks] == [1000, 5000]
    assert record.workload("job", copies=3).phases[1].count == 6


def test_a_script_is_repeated_but_its_tasks_are_not_duplicated(launch, tmp_path):
    (tmp_path / "job.py").write_text(
        "import sys, farm\n"
        "def task(number):\n"
        "    print('noise')\n"
        "    with open(name, 'a') as log: log.write('x')\n"
        "name = sys.argv[2]\n"
        "print(farm.map(task, range(5)))\n"
    )
    flags = ["--workers", 2, "--repeats", 1, "--json", "--save-workload", "job.json"]
    done = launch("bench", *flags, "--", "python", "job.py", "--resume", "log")
    assert done.returncode == 0, done.stderr
    assert {row["scaling"] for row in json.loads(done.stdout)} == {"strong"}
    assert "the whole job 4 times" in done.stderr
    assert (tmp_path / "log").read_text() == "x" * 4 * 5
    assert load_workload(tmp_path / "job.json").phases[1].count == 5


def test_it_starts_its_own_ranks_and_labels_every_point(launch, tmp_path):
    flags = ["--workers", "2,3", "--repeats", 2, "--csv", "b.csv", "--report", "b.html", "--json"]
    done = launch("bench", *flags, "--", "run", "--batches", 6)
    assert done.returncode == 0, done.stderr
    rows = json.loads(done.stdout)
    counts = [1, 2, 3, 64, 256, 1024, 4096]
    assert [(row["scaling"], row["workers"]) for row in rows] == [
        (scaling, count) for scaling in ("strong", "weak") for count in counts
    ]
    alone = {row["scaling"]: row["median_s"] for row in rows if row["workers"] == 1}
    for row in rows:
        assert row["modelled_s"] > 0
        if row["workers"] >= 64:
            assert (row["source"], row["median_s"]) == ("modelled", None)
            continue
        work = row["workers"] if row["scaling"] == "weak" else 1
        assert row["min_s"] <= row["median_s"] <= row["max_s"]
        assert row["speedup"] == pytest.approx(work * alone[row["scaling"]] / row["median_s"])
        assert row["oversubscribed"] == (row["workers"] > granted_cores())
    assert len(list(csv.DictReader((tmp_path / "b.csv").read_text().splitlines()))) == len(rows)
    assert "Weak scaling" in (tmp_path / "b.html").read_text()


def test_it_uses_a_launchers_ranks_and_replaces_only_its_own_outputs(launch, tmp_path):
    (tmp_path / "in").mkdir()
    for number in range(3):
        Image.effect_noise((40, 40), 50).save(tmp_path / "in" / f"{number}.png")
    words = ["bench", "--repeats", 1, "--", "quantize", "in", "-o", "out/", "--colors", 4]
    first, second = launch(*words, ranks=3), launch(*words, ranks=3)
    assert first.returncode == 0, first.stderr
    assert "Strong scaling" in first.stdout
    assert second.returncode == 2
    assert "--force" in second.stderr
    too_few = launch("bench", "--workers", 4, ranks=2)
    assert too_few.returncode == 2
    assert "need 5 ranks" in too_few.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--workers", "1,x"], "whole numbers"),
        (["--workers", "0"], "whole numbers"),
        (["--workers", "100000"], "--workers"),
        (["--", "simulate"], "bench times one of"),
        (["--", "quantize", "a.png", "--resume"], "--resume"),
        (["--", "run", "--backend", "local"], "does not use the ranks"),
    ],
)
def test_bad_usage_is_named(cli, arguments, cause):
    done = cli("bench", *arguments)
    assert done.returncode == 2
    assert cause in done.stderr

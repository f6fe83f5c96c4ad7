"""Whole programs: plain, under mpiexec, and under `farm python`."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from job_contract import wait_for

import farm
from farm.cluster.launcher import mpiexec_command
from farm.pools import processes

PYTHON, FARM_PYTHON = [sys.executable], [sys.executable, "-m", "farm", "python"]

SCRIPT = """
import sys, farm, helper
from dataclasses import dataclass

@dataclass
class Point:
    x: int

def set_up():
    global scale
    scale = helper.SCALE

def task(number):
    return Point(scale * number), "numba" in sys.modules

sys.stdout.write("before\\n")
try:
    results = farm.map(task, range(3), initializer=set_up, resume="journal")
    assert results == [(Point(10 * n), False) for n in range(3)] and "numba" not in sys.modules
finally:
    print("after", *sys.argv[1:], "mpi4py.MPI" in sys.modules)
sys.exit(3)
"""
LONELY = """
import pathlib, time, farm, farm.pools.job as job

def join(launch, join=job.join):
    if launch.rank:
        return time.sleep(1000)
    pathlib.Path("joining").touch()
    return join(launch)

job.join = join
farm.map(abs, [1])
"""
SLEEPER = """
import os, pathlib, subprocess, farm

def task(number):
    if number < 2:
        return number
    child = subprocess.Popen(["sleep", "1000"])
    pathlib.Path("part").write_text(f"{os.getppid()} {os.getpid()} {child.pid}")
    os.rename("part", "pids")
    try:
        child.wait()
    finally:
        child.kill()

pathlib.Path("master").write_text(str(os.getpid()))
farm.map(task, range(3), workers=1, schedule="dynamic", resume="journal")
"""


@pytest.mark.parametrize(
    ("ranks", "runner", "copies"), [(0, PYTHON, 1), (3, PYTHON, 3), (3, FARM_PYTHON, 1)]
)
def test_a_script_needs_no_guard_and_only_rank_0_goes_on(tmp_path, ranks, runner, copies):
    (folder := tmp_path / "code").mkdir()
    (folder / "job.py").write_text(SCRIPT)
    (folder / "helper.py").write_text("SCALE = 10")
    command = [*(mpiexec_command(ranks) if ranks else []), *runner, "code/job.py", "--help"]
    for _ in range(1 if ranks else 2):  # The second run loads its own class from the journal.
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
        lines = sorted(done.stdout.splitlines())
        assert lines == [f"after --help {bool(ranks)}", *["before"] * copies], done.stderr
        assert done.returncode == 3


def test_farm_python_shows_the_scripts_own_traceback(launch, tmp_path):
    (tmp_path / "job.py").write_text("1 / 0")
    done = launch("python", "job.py")
    assert done.returncode == 1
    assert done.stderr.splitlines()[1] == '  File "job.py", line 1, in <module>'


def test_farm_python_records_every_call_of_a_script(cli):
    Path("job.py").write_text("import farm; farm.map(abs, range(5)); farm.map(str, range(7))")
    done = cli("python", "--save-workload", "job.json", "--report", "job.html", "job.py")
    assert done.returncode == 0, done.stderr
    assert [phase.count for phase in farm.load_workload("job.json").phases[1::2]] == [5, 7]
    assert "Measured timeline" in Path("job.html").read_text()
    assert cli("python", "--force", "--report", "job.py", "job.py").returncode == 2
    assert cli("python", "--force", "--report", "job.json", "job.py", "job.json").returncode == 2


def test_starting_the_workers_is_not_recorded_as_serial_work(tmp_path, monkeypatch):
    def slow_start(child, *settings, start=processes._Child.__init__):
        start(child, *settings)
        monkeypatch.setattr(time, "time", lambda now=time.time: now() + 1000)
        monkeypatch.setattr(time, "perf_counter", lambda now=time.perf_counter: now() + 1000)

    monkeypatch.setattr(processes._Child, "__init__", slow_start)
    monkeypatch.setattr("farm.jobs.functions.process_pool", processes.ProcessPool)
    farm.map(abs, [1], save_workload=tmp_path / "job.json")
    assert farm.load_workload(tmp_path / "job.json").phases[0].seconds < 500


def test_a_script_may_use_lazy_imports_and_deferred_annotations():
    script = Path(__file__).with_name("modern_script.py")
    done = subprocess.run([*PYTHON, script], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (0, "all agree\n"), done.stderr


def test_a_rank_that_waits_for_the_others_can_be_stopped(tmp_path):
    (tmp_path / "job.py").write_text(LONELY)
    with subprocess.Popen([*mpiexec_command(2), *PYTHON, "job.py"], cwd=tmp_path) as job:
        wait_for(tmp_path / "joining")
        job.terminate()
        try:
            assert job.wait(60) != 0
        finally:
            job.kill()


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize(
    ("ranks", "number"), [(0, signal.SIGINT), (0, signal.SIGTERM), (2, signal.SIGTERM)]
)
def test_a_signal_leaves_no_process_and_a_whole_journal(tmp_path, ranks, number):
    (tmp_path / "job.py").write_text(SLEEPER)
    command = [*mpiexec_command(ranks), *FARM_PYTHON] if ranks else PYTHON
    with subprocess.Popen([*command, "job.py"], cwd=tmp_path, stderr=subprocess.DEVNULL) as job:
        wait_for(tmp_path / "pids")
        os.kill(int((tmp_path / "master").read_text()), number)
        assert job.wait(60) == (128 + number if ranks else -number)
    deadline = time.monotonic() + 30
    while any(map(alive, (tmp_path / "pids").read_text().split())):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    assert farm.map(str, range(3), resume=tmp_path / "journal") == [0, 1, "2"]

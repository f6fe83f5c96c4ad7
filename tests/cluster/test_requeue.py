"""One time slice of a requeued job, with a stand-in for scontrol."""

import os
import signal
import subprocess
import sys

import pytest

from farm.cluster.launcher import mpiexec_command

RUN = """
import signal, sys, time
from farm.cluster.progress import note_progress
signal.signal(signal.SIGTERM, lambda *_: sys.exit(int(sys.argv[2])))
if sys.argv[1] == "saves":
    note_progress()
print("running", flush=True)
time.sleep(60)
"""
SLICE = """
import sys
from farm.cluster import requeue
requeue.FINISH_S = float(sys.argv[1])
sys.exit(requeue.run_slice(sys.argv[2:]))
"""
LAST_TASK = """
import time
from farm.cluster.progress import time_is_nearly_up
print(time_is_nearly_up(), flush=True)
while not time_is_nearly_up():
    time.sleep(0.01)
print("finished")
"""
SHORT_TASKS = """
import itertools, pathlib, sys, time, farm
folder = pathlib.Path(__file__).parent

def task(number):
    time.sleep(0.005)
    with open(folder / "done", "a") as done:
        print(number, file=done)

numbers = range(int(sys.argv[1])) if sys.argv[1:] else itertools.count()
for count, _ in enumerate(farm.imap(task, numbers, resume=folder / "journal")):
    if count == 20:
        print("started", flush=True)
"""


@pytest.fixture
def start(tmp_path):
    scontrol = tmp_path / "scontrol"
    scontrol.write_text('#!/bin/sh\necho scontrol "$@"\n')
    scontrol.chmod(0o755)
    given = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "SLURM_JOB_ID": "7"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    yield lambda *launcher, finish_s=0: subprocess.Popen(
        [sys.executable, "-c", SLICE, str(finish_s), *launcher],
        cwd=tmp_path,
        env=os.environ | given,
        **pipes,
    )
    assert list(tmp_path.iterdir()) == [scontrol]


@pytest.mark.parametrize(
    ("work", "ends_with", "number", "status", "requeued"),
    [
        ("saves", 143, signal.SIGUSR1, 1, True),
        ("idles", 143, signal.SIGUSR1, 1, False),
        ("saves", 0, signal.SIGUSR1, 0, False),  # It finished just in time.
        ("saves", 143, signal.SIGTERM, 143, False),  # scancel
    ],
)
def test_only_a_stopped_run_that_saved_work_is_requeued(
    start, work, ends_with, number, status, requeued
):
    job = start(sys.executable, "-c", RUN, work, str(ends_with))
    job.stdout.readline()
    job.send_signal(number)
    said = job.communicate(timeout=50)[0]
    assert (job.returncode, "scontrol requeue 7" in said) == (status, requeued)
    assert ("saved no task" in said) == (work == "idles")


def test_the_run_hears_of_the_warning_before_it_is_stopped(start):
    job = start(sys.executable, "-c", LAST_TASK, finish_s=40)
    assert job.stdout.readline() == "False\n"
    job.send_signal(signal.SIGUSR1)
    assert (job.communicate(timeout=50)[0], job.returncode) == ("finished\n", 0)


def test_no_short_task_is_repeated_after_the_warning(start, tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    (folder / "script.py").write_text(SHORT_TASKS)
    command = *mpiexec_command(3), sys.executable, "-m", "farm", "python", folder / "script.py"
    job = start(*command, finish_s=2)
    assert job.stdout.readline() == "started\n"
    job.send_signal(signal.SIGUSR1)
    assert "scontrol requeue 7" in job.communicate(timeout=50)[0]
    before = (folder / "done").read_text().split()
    subprocess.run([*command, str(len(before) + 10)], check=True, capture_output=True, timeout=50)
    after = (folder / "done").read_text().split()
    assert len(after) == len(set(after)) >= len(before) + 10


def test_a_failed_run_keeps_its_status(start):
    job = start("sh", "-c", 'touch "$FARM_PROGRESS_FILE"; exit 2')
    assert (job.communicate(timeout=50)[0], job.returncode) == ("", 2)

"""`farm submit --requeue` on a real Slurm. The jobs run side by side, as a limit is a minute."""

import shlex
import sys
from pathlib import Path

import pytest
from pictures import contents, photo, save
from private_slurm import (
    SPREAD,
    describe,
    final_state,
    fitting_protocol,
    needs_slurm,
    output_of,
    wait_until,
)

pytestmark = needs_slurm
TASKS = 9

# However fast the machine is, each run can finish only three more tasks; the others take too long.
TASK = """
test $(($1 / 3)) -le ${SLURM_RESTART_COUNT:-0} || exec sleep 600
echo $1 $(hostname) >>done.$1
"""
SCRIPT = f"""
import subprocess, farm

def square(number):
    subprocess.run(["sh", "task.sh", str(number)], check=True)
    return number * number

print("sum", sum(farm.map(square, range({TASKS}), resume="journal", schedule="dynamic")))
"""
# Images cannot be made to outlast a time limit without using the cores for all of it. So the first
# two runs get Slurm's warning signal early, as soon as they have written something.
WARN_EARLY = """
run=${SLURM_RESTART_COUNT:-0}
mkdir -p out
find out -name '*.png' -printf '%i %T@ %f\\n' >before.$run
test $run = 2 || {
    until [ "$(ls out | wc -l)" -gt "$(wc -l <before.$run)" ]; do sleep 0.02; done
    kill -USR1 $$
} &
"""


def submit(folder, *words, time="1min"):
    flags = "--ranks", 4, "--nodes", SPREAD, "--time", time, "--requeue", "--output", "log"
    return output_of(sys.executable, "-m", "farm", "submit", *flags, *words, cwd=folder).strip()


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    """The folder and id of each job that runs into its real time limit."""
    commands = {
        "each": "-- each --joblog joblog --from numbers -- sh task.sh {}",
        "python": "-- python script.py",
        "srun": f"--launcher 'srun --mpi={fitting_protocol()}' -- python script.py",
        "stuck": "-- each --joblog joblog --from numbers -- sh task.sh 9{}",
    }
    submitted = {}
    for name, words in commands.items():
        folder = tmp_path_factory.mktemp(name)
        (folder / "task.sh").write_text(TASK)
        (folder / "script.py").write_text(SCRIPT)
        (folder / "numbers").write_text("".join(f"{number}\n" for number in range(TASKS)))
        submitted[name] = folder, submit(folder, *shlex.split(words))
    return submitted


def test_a_batch_of_three_time_slices_writes_each_image_once(jobs, cli):
    for seed in range(150):
        save(Path("in", f"{seed}.png"), photo(seed, 300, 400), compress_level=0)
    words = "quantize", "in", "--effort", 10, "-o"
    assert cli(*words, "local").returncode == 0
    job_id = submit(".", "--wait", "--setup", WARN_EARLY, "--", *words, "out", time="10min")
    assert {"JobState=COMPLETED", "Restarts=2"} <= set(describe(job_id).split())
    assert contents(Path("out")) == contents(Path("local"))
    # A file that was written again would have another inode or time.
    first, second = (set(Path(f"before.{run}").read_text().splitlines()) for run in (1, 2))
    third = set(output_of("find", "out", "-type", "f", "-printf", "%i %T@ %f\n").splitlines())
    assert set() < first < second < third


def test_a_cancelled_job_is_not_requeued_and_leaves_no_file(tmp_path):
    (tmp_path / "commands").write_text("true\nsleep 600\n")
    job_id = submit(tmp_path, "--", "each", "commands", "--joblog", "joblog", time="10min")
    wait_until(lambda: any(tmp_path.glob(".farm-progress-*")))
    output_of("scancel", job_id)
    assert final_state(job_id) == "CANCELLED"
    assert {path.name for path in tmp_path.iterdir()} == {"commands", "joblog", "log"}


def test_a_job_that_saves_nothing_gives_up(jobs):
    folder, job_id = jobs["stuck"]
    assert final_state(job_id) == "FAILED"
    assert "Restarts=0" in describe(job_id)
    assert "saved no task" in (folder / "log").read_text()


@pytest.mark.parametrize("name", ["each", "python", "srun"])
def test_a_job_of_three_time_slices_does_each_task_once(jobs, name):
    folder, job_id = jobs[name]
    state, log = final_state(job_id), (folder / "log").read_text()
    assert (state, log.count("goes back in the queue")) == ("COMPLETED", 2), log
    assert "Restarts=2" in describe(job_id)
    done = [
        line.split() for path in folder.glob("done.*") for line in path.read_text().splitlines()
    ]
    assert sorted(int(number) for number, _ in done) == list(range(TASKS))
    assert len({host for _, host in done}) >= min(SPREAD, 2)
    assert name == "each" or "sum 204" in log

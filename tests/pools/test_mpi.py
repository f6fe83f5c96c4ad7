"""Real ranks: the pytest-mpi tests of ranks/, faults, and launching."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from pool_contract import CHECKS

from farm.cluster.launcher import library, mpiexec_command
from farm.pools import LocalPool

HERE = Path(__file__).parents[1]


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("check", CHECKS)
def test_threads_keep_the_pool_contract(check, threads):
    check(LocalPool(threads))


def test_the_multi_rank_tests_run_and_pass(tmp_path):
    pytest_on_ranks = [sys.executable, "-m", "pytest", "--with-mpi", "-qs", "-pno:cacheprovider"]
    done = subprocess.run(
        [*mpiexec_command(3), *pytest_on_ranks, HERE / "ranks"],
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count(" passed") == 3
    assert "skipped" not in done.stdout


@pytest.fixture
def faulty(tmp_path):
    (tmp_path / "out").mkdir()

    def run(fault, ranks=3, flags=()):
        command = [*mpiexec_command(ranks), *flags, sys.executable, HERE / "faulty_job.py", fault]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
        files = list((tmp_path / "out").iterdir())
        assert [path.read_text() for path in files] == ["half and half"] * len(files)
        return done, len(files)

    return run


def test_a_tasks_error_is_told_once(faulty):
    done, _ = faulty("raise")
    assert done.returncode == 1
    assert (done.stdout + done.stderr).count("task five broke") == 1
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("fault", "ranks"), [("loop", 2), ("SIGSTOP", 3), ("SIGTERM", 2), ("SIGTERM", 3)]
)
def test_the_job_outlives_a_hung_or_dismissed_worker(faulty, fault, ranks, tmp_path):
    done, files = faulty(fault, ranks)
    assert (done.returncode, done.stdout[:3], files) == (0, "66\n", 12), done.stderr
    assert ("did not answer" in done.stderr) == (fault == "SIGSTOP")
    if fault == "SIGTERM":  # A signal never cuts a task short.
        assert (tmp_path / "struck").read_text() == "and went on"


def test_a_killed_worker_leaves_nothing_half_written(faulty, tmp_path):
    done, _ = faulty("SIGKILL", ranks=2)
    assert (tmp_path / "struck").read_text() == ""  # It died in the middle of file 5.
    assert done.returncode != 0 and "66" not in done.stdout.split()
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        f"{number}.txt" for number in range(5)
    ]


def test_a_copy_of_a_long_task_is_no_hung_rank(faulty):
    done, files = faulty("long")
    assert (done.returncode, done.stderr, files) == (0, "", 12)
    assert done.stdout == "66\nended by MPI_Finalize\n"


def test_the_job_outlives_a_killed_worker_under_ulfm(faulty):
    if library().vendor != "Open MPI" or library().version.startswith("4."):
        pytest.skip("needs Open MPI 5; tests/installed runs it")
    done, files = faulty("SIGKILL", flags=["--with-ft", "ulfm"])
    assert (done.returncode, done.stdout[:3], files) == (0, "66\n", 12), done.stderr


@pytest.mark.parametrize("size", ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"])
def test_separate_copies_are_refused_with_the_right_command(launch, size):
    done = launch("run", env=os.environ | {size: "4"})
    assert done.returncode == 2
    assert done.stderr.count("\n") == 1
    assert "4 separate copies" in done.stderr
    assert mpiexec_command(1)[0] in done.stderr


def test_a_slurm_allocation_alone_is_not_a_launcher(launch):
    done = launch("run", "--ranks", 2, "--json", env=os.environ | {"SLURM_NTASKS": "4"})
    assert json.loads(done.stdout)["ranks"] == 2


def test_the_version_says_which_library_is_loaded(cli):
    assert f"MPI: {library()}" in cli("--version").stdout


def test_a_missing_library_names_the_extra(launch):
    done = launch("run", env=os.environ | {"MPI4PY_LIBMPI": "libnone.so"})
    assert done.returncode == 2
    assert done.stderr.count("\n") == 1
    assert "pip install '.[mpich]'" in done.stderr

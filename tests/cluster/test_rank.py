"""Who is a rank. tests/cluster/test_slurm.py asks the same of a real Slurm."""

import os
import shlex
import subprocess
import sys

import pytest

from farm.cluster import join, rank
from farm.cluster.launcher import Library, library, mpiexec_command
from farm.cluster.rank import Launch, child_environment, current_launch, granted_cores

FARM = [sys.executable, "-m", "farm"]
STEP = "SLURM_STEP_NUM_TASKS=8 SLURM_PROCID=0"
SHELL = f"{STEP} SLURM_PTY_PORT=4000"


@pytest.fixture
def environment(monkeypatch):
    monkeypatch.delitem(sys.modules, "mpi4py.MPI", raising=False)  # An earlier test may load it.

    def set_variables(assignments):
        for assignment in assignments.split():
            monkeypatch.setenv(*assignment.split("="))

    return set_variables


def on_two_ranks(*command, cwd=None):
    words = [*mpiexec_command(2), *command]
    return subprocess.run(words, cwd=cwd, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ("", None),
        ("SLURM_NTASKS=8 SLURM_PROCID=0", None),  # a batch script
        (STEP, (8, 0)),
        ("SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0", None),
        ("SLURM_STEP_NUM_TASKS=1 PMI_SIZE=1 PMI_RANK=0", None),
        (SHELL, None),
        (f"{SHELL} PMI_SIZE=8 PMI_RANK=0", None),  # where MpiDefault is pmi2
        (f"{SHELL} PMIX_RANK=0", None),
        (f"{SHELL} MPI_LOCALNRANKS=3 PMI_SIZE=3 PMI_RANK=2", (3, 2)),
        (f"{SHELL} OMPI_COMM_WORLD_SIZE=3 OMPI_COMM_WORLD_RANK=2", (3, 2)),
        ("SLURM_STEP_NUM_TASKS=1 MPI_LOCALNRANKS=1 PMI_SIZE=1 PMI_RANK=0", (1, 0)),
        (f"{STEP} MPI_LOCALNRANKS=3 PMI_ID=2 PMI_PORT=host:1", (None, 2)),
        ("PALS_RANKID=5 PALS_LOCAL_SIZE=4", (None, 5)),
        ("PALS_RANKID=5 PMI_RANK=5 PMI_SIZE=8", (8, 5)),
        ("FLUX_TASK_RANK=3 FLUX_JOB_SIZE=4", (4, 3)),
        ("FLUX_TASK_RANK=0 FLUX_JOB_SIZE=1", None),
        ("PMIX_RANK=2", (None, 2)),
        ("PMI_SIZE=4 PMI_RANK=1 PMI_FD=999", None),  # The parent closed the socket.
        ("PMI_SIZE= PMIX_RANK=x", None),
    ],
)
def test_what_launchers_provide(environment, variables, expected):
    environment(variables)
    launch = current_launch()
    assert (launch and (launch.size, launch.rank)) == expected


@pytest.mark.parametrize(
    ("variables", "cores"),
    [("", 64), ("SLURM_CPUS_ON_NODE=8", 8), ("PBS_JOBID=1 NCPUS=4", 4), ("NCPUS=4", 64)],
)
def test_granted_cores(environment, monkeypatch, variables, cores):
    monkeypatch.setattr(rank, "allowed_cores", lambda: set(range(64)))
    environment(variables)
    assert granted_cores() == cores


def test_children_keep_the_users_settings_and_lose_the_launchers(environment):
    kept = "SLURM_JOB_ID=7 SLURM_CONF=x OMPI_MCA_btl=tcp I_MPI_PMI_LIBRARY=x"
    environment(kept)
    before = dict(os.environ)
    environment(f"{SHELL} PMI_FD=5 PMIX_RANK=1 PALS_RANKID=1 SLURM_NODELIST=a FARM_PROGRESS_FILE=x")
    assert child_environment() == before


@pytest.mark.parametrize(
    "call", ["subprocess.call(sys.argv[1:])", "os.system(shlex.join(sys.argv[1:]))"]
)
def test_a_subprocess_of_somebodys_rank_works_alone(call):
    program = f"from mpi4py import MPI; import os, shlex, subprocess, sys; assert {call} == 0"
    done = on_two_ranks(sys.executable, "-c", program, *FARM, "--version")
    assert (done.returncode, done.stdout.count("transputer-farm 0")) == (0, 2), done.stderr


def test_a_rank_may_start_a_job_of_its_own():
    inner = [*mpiexec_command(2), *FARM, "--version"]
    program = "from mpi4py import MPI; from farm.cluster.rank import child_environment as env; "
    program += f"import subprocess; MPI.COMM_WORLD.rank or subprocess.run({inner}, env=env())"
    done = on_two_ranks(sys.executable, "-c", program)
    assert (done.returncode, done.stdout.count("transputer-farm 0")) == (0, 1), done.stderr


def test_a_shell_between_the_launcher_and_the_rank_changes_nothing():
    done = on_two_ranks("sh", "-c", f"{shlex.join(FARM)} --version; true")
    assert done.stdout.count("transputer-farm 0") == 1


@pytest.mark.parametrize("then", ["", "import os; os.environ.clear(); "])
def test_a_script_that_initialised_mpi_can_join(then):
    program = "from mpi4py import MPI; from farm.cluster import join, rank; " + then
    done = on_two_ranks(
        sys.executable, "-c", program + "print(join.join(rank.current_launch()).size)"
    )
    assert (done.returncode, done.stdout.count("2")) == (0, 2), done.stderr


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{farm} quantize $R.png", "different command lines"),
        ("mkdir $R; cd $R; {farm} quantize a.png", "different folder"),
        ("{farm} --version; {farm} --version", "has already run"),
    ],
)
def test_ranks_that_cannot_share_one_command_get_one_error(tmp_path, line, cause):
    if "already" in cause and library().vendor != "MPICH":
        pytest.skip("only MPICH's launcher hangs up")
    farm = "from farm.cluster import join; join.REPORT_WAIT_S = 0.5; import farm.__main__"
    line = line.format(farm=shlex.join([sys.executable, "-c", farm]))
    done = on_two_ranks("sh", "-c", f"R=$PMI_RANK$OMPI_COMM_WORLD_RANK; {line}", cwd=tmp_path)
    assert (done.returncode, done.stderr.count(cause)) == (2, 1), done.stderr


@pytest.mark.parametrize(
    ("vendor", "has", "launcher", "variables", "fits"),
    [
        ("MPICH", "", rank.SRUN, "PMI_FD=3", True),
        ("MPICH", "", rank.SRUN, "PMIX_RANK=0", False),
        ("MPICH", "/libpmix.so", rank.SRUN, "PMIX_RANK=0", True),
        ("MPICH", "/libpmi2.so", rank.PALS, "PMIX_RANK=0", True),
        ("MPICH", "", rank.HYDRA, "PMIX_RANK=0 PMI_FD=3", True),
        ("MPICH", "", rank.OPEN_MPI, "PMIX_RANK=0 PMI_FD=3", False),
        ("Open MPI", "", rank.SRUN, "PMIX_RANK=0", True),
        ("Open MPI", "", rank.SRUN, "PMI_FD=3", False),
        ("Open MPI", "mca_pmix_s2.so", rank.SRUN, "PMI_FD=3", True),
        ("Open MPI", "/libpmi2.so", rank.SRUN, "PMI_FD=3", True),
        ("Open MPI", "mca_pmix_s2.so", rank.SRUN, "", False),
        ("Open MPI", "mca_pmix_s2.so", rank.HYDRA, "PMI_FD=3", False),
        ("Open MPI", "mca_pmix_flux.so", rank.FLUX, "PMI_FD=3 FLUX_JOB_ID=f1", True),
    ],
)
def test_which_library_fits_which_launcher(
    environment, monkeypatch, tmp_path, vendor, has, launcher, variables, fits
):
    (tmp_path / "openmpi").mkdir()
    if has.startswith("mca"):
        (tmp_path / "openmpi" / has).touch()
    monkeypatch.setattr(join, "library", lambda: Library(vendor, "4.1", tmp_path / "libmpi.so"))
    monkeypatch.setattr(join, "mapped_files", lambda: has)
    environment(variables)
    assert join._library_fits(Launch(launcher, 2, 0)) == fits

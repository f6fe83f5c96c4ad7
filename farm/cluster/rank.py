"""Whether this process is a rank of a parallel job, and which cores are its own.

Launchers describe a job in environment variables, which every descendant of a rank inherits. So
the variables alone do not make this process a rank.
"""

import os
import re
import stat
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from farm.cluster.progress import PROGRESS_FILE

SRUN, FLUX, PALS = "srun", "flux run", "Cray PALS"
HYDRA, OPEN_MPI = "MPICH's or Intel MPI's mpiexec", "Open MPI's mpiexec"

# Each row is a launcher, the variable that identifies it, and those for the size and the rank.
# This group is tried first: it may run inside a Slurm step, and its ranks then have both sets.
_MPIEXECS = (
    (OPEN_MPI, "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", ("OMPI_COMM_WORLD_RANK",)),
    (HYDRA, "MPI_LOCALNRANKS", "PMI_SIZE", ("PMI_RANK", "PMI_ID")),
    (PALS, "PALS_RANKID", "PMI_SIZE", ("PALS_RANKID",)),
    (FLUX, "FLUX_TASK_RANK", "FLUX_JOB_SIZE", ("FLUX_TASK_RANK",)),
)
_OTHERS = (
    ("a PMI launcher", "PMI_SIZE", "PMI_SIZE", ("PMI_RANK",)),
    (SRUN, "SLURM_STEP_NUM_TASKS", "SLURM_STEP_NUM_TASKS", ("SLURM_PROCID",)),
    ("a PMIx launcher", "PMIX_RANK", "PMI_SIZE", ("PMIX_RANK",)),
    ("a PMI launcher", "PMI_RANK", "PMI_SIZE", ("PMI_RANK",)),
)
# The processes through which launchers start ranks.
_DAEMON = re.compile(r"hydra_|pmi_proxy|mpiexec|mpirun|orte|prte|slurmstepd|palsd|flux-shell")
MPI_LIBRARY = re.compile(
    r" (/.*/libmpi(?:ch|_(?:abi|cray|gnu|intel|nvidia)\w*)?\.so[.\d]*)$", re.MULTILINE
)

# The variables that make a process a rank of the job that it was started in.
_RANK_VARIABLE = re.compile(
    r"PMI_|PMIX_(?!MCA_)|PALS_|MPI_LOCAL|FLUX_(TASK_|JOB_SIZE|PMI_)"
    r"|HYDI_|HYDRA_(BSTRAP_|LAUNCH_TYPE)|I_MPI_(INFO_|INTERNAL_|PIN_INFO|PIN_MAPPING|HYDRA_UUID)"
    r"|OMPI_(COMM_WORLD_|UNIVERSE_|APP_|NUM_APP_|FIRST_RANKS|ARGV|COMMAND|FILE_LOCATION|WORLD_)"
    r"|OMPI_MCA_(ess|orte_|pmix|initial_wdir|num_procs|shmem_RUNTIME)|PRTE_(LAUNCHED|SHARED_FS)"
    r"|SLURM_(STEP|PROCID|LOCALID|GTIDS|TASK_PID|PTY_|SRUN_COMM_|MPI_TYPE|PMIX|CPU_BIND)"
)
# A child's mpiexec would read these, and spread its ranks over the whole allocation.
_ALLOCATION_VARIABLE = re.compile(
    r"SLURM_(JOBID|(JOB_)?NODELIST|NNODES|TASKS_PER_NODE)$|PBS_(NODEFILE|ENVIRONMENT)$"
)


@dataclass(frozen=True)
class Launch:
    """This process's place in a parallel job."""

    launcher: str
    size: int | None  # None when the launcher does not say
    rank: int


def current_launch() -> Launch | None:
    """The job of which this process is a rank, or None if it should work as on a workstation.

    It loads no MPI library, and gives the same answer before and after MPI is initialised.
    """
    launch = _described_by(_MPIEXECS)
    if launch is None and not _in_interactive_step():
        launch = _described_by(_OTHERS) or _described_by_mpi()
    if launch is None or _rank_is_an_ancestor():
        return None
    if launch.size == 1 and (launch.launcher == FLUX or _is_sruns_only_task(launch)):
        return None  # `srun -c 32 farm ...` asks for cores, not for ranks.
    return launch if _mpi_was_initialised() or _can_reach_launcher() else None


def allowed_cores() -> set[int]:
    """The cores that this process may run on, which a scheduler may have narrowed."""
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def granted_cores() -> int:
    """How many cores to use here. Some sites grant a job cores without binding it to them."""
    granted = _number("SLURM_CPUS_ON_NODE") or ("PBS_JOBID" in os.environ and _number("NCPUS"))
    return min(len(allowed_cores()), granted or sys.maxsize)


def child_environment() -> dict[str, str]:
    """The environment for a command that is not part of this job, and may start its own ranks."""
    dropped = {PROGRESS_FILE}
    if _marks():  # Otherwise no launcher set anything, and such variables are the user's own.
        dropped |= set(filter(_RANK_VARIABLE.match, os.environ))
        dropped |= set(filter(_ALLOCATION_VARIABLE.match, os.environ))
    return {name: value for name, value in os.environ.items() if name not in dropped}


def _marks() -> set[str]:
    return {mark for _, mark, _, _ in _MPIEXECS + _OTHERS if mark in os.environ}


def _described_by(launchers: tuple[tuple[str, str, str, tuple[str, ...]], ...]) -> Launch | None:
    for launcher, mark, size, ranks in launchers:
        if _number(mark) is not None:
            return Launch(launcher, _number(size), _number(*ranks) or 0)
    return None


def _described_by_mpi() -> Launch | None:
    """A script that has initialised MPI shows its job even under a launcher that we do not know."""
    if not _mpi_was_initialised() or (mpi := sys.modules["mpi4py.MPI"]).Is_finalized():
        return None
    world = mpi.COMM_WORLD
    return Launch("an MPI launcher", world.size, world.rank) if world.size > 1 else None


def _number(*variables: str) -> int | None:
    values = (os.environ.get(name, "") for name in variables)
    return next((int(value) for value in values if value.isdecimal()), None)


def _is_sruns_only_task(launch: Launch) -> bool:
    return launch.launcher not in (OPEN_MPI, HYDRA, PALS) and _number("SLURM_STEP_NUM_TASKS") == 1


def _in_interactive_step() -> bool:
    """Whether this process runs on the terminal of `srun --pty`, which only task 0 has."""
    if "SLURM_PTY_PORT" not in os.environ:
        return False
    task = _number("SLURM_TASK_PID") or 0
    with suppress(OSError):
        _, parent, terminal = _process(task)
        if not terminal and _process(parent)[0] == "slurmstepd":
            return False  # An srun that was typed there passed the variable on.
        if {"PMI_FD", "PMIX_RANK"} & os.environ.keys():
            # If the task is a script and not a prompt, the other tasks run it and wait to join.
            arguments = Path(f"/proc/{task}/cmdline").read_bytes().split(b"\0")[1:-1]
            is_script = any(not word.startswith(b"-") for word in arguments)
            return not (is_script and os.getpgid(task) == os.getpgrp())
    return True


def _rank_is_an_ancestor() -> bool:
    """Whether an MPI program, and not just a shell, stands between the launcher and us."""
    inherited = {os.fsencode(f"{mark}={os.environ[mark]}") for mark in _marks()}
    pid = os.getppid()
    with suppress(OSError):  # There is no /proc, or the ancestor is another user's.
        while inherited <= set(Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")):
            name, parent, _ = _process(pid)
            if _DAEMON.match(name):
                break
            if MPI_LIBRARY.search(os.fsdecode(Path(f"/proc/{pid}/maps").read_bytes())):
                return True
            pid = parent
    return False


def _process(pid: int) -> tuple[str, int, bool]:
    """A process's name, its parent, and whether it has a controlling terminal."""
    head, _, tail = os.fsdecode(Path(f"/proc/{pid}/stat").read_bytes()).rpartition(")")
    _, parent, _, _, terminal, *_ = tail.split()
    return head.partition("(")[2], int(parent), terminal != "0"


def _mpi_was_initialised() -> bool:
    mpi = sys.modules.get("mpi4py.MPI")
    return mpi is not None and mpi.Is_initialized()


def _can_reach_launcher() -> bool:
    """False if a parent has closed the socket to the launcher, as Python's subprocess does."""
    descriptor = _number("PMI_FD")
    if descriptor is None or "OMPI_COMM_WORLD_SIZE" in os.environ:
        return True
    try:
        return stat.S_ISSOCK(os.fstat(descriptor).st_mode)
    except OSError:
        return False

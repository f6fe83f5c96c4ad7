"""Finding the MPI library, the launcher that started this process, and the one that fits."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from farm.errors import InputError, missing_extra

MAX_LOCAL_RANKS = 1025  # that a command starts by itself, on one machine

# The variables in which launchers give the size of the job and this process's rank.
_LAUNCHERS = (
    ("Open MPI's mpiexec", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),
    ("a PMI launcher (MPICH's mpiexec or srun --mpi=pmi2)", "PMI_SIZE", "PMI_RANK"),
    ("srun", "SLURM_STEP_NUM_TASKS", "SLURM_PROCID"),
)


@dataclass(frozen=True)
class Launch:
    launcher: str
    size: int | None  # None when the launcher does not say
    rank: int


@dataclass(frozen=True)
class Library:
    vendor: str
    version: str
    path: Path | None

    def __str__(self) -> str:
        return f"{self.vendor} {self.version}" + (f" ({self.path})" if self.path else "")


def current_launch() -> Launch | None:
    """How this process was launched, or None if it was started by hand."""
    for launcher, size, rank in _LAUNCHERS:
        if os.environ.get(size, "").isdigit():
            return Launch(launcher, int(os.environ[size]), int(os.environ.get(rank, 0)))
    for rank in ("PMIX_RANK", "PMI_RANK", "PMI_ID"):
        if rank in os.environ:
            return Launch("an MPI launcher", None, int(os.environ[rank]))
    return None


def load_mpi() -> ModuleType:
    """Import mpi4py's MPI module without joining a job."""
    import mpi4py

    mpi4py.rc.initialize = False
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise missing_extra("this needs MPI, and no library could be loaded", "mpich") from error
    return MPI


@cache
def library() -> Library:
    """The MPI library that this Python loads."""
    vendor, version = load_mpi().get_vendor()
    maps = Path("/proc/self/maps")
    mapped = maps.exists() and re.search(r" (/.*/libmpi(ch)?\.so[.\d]*)$", maps.read_text(), re.M)
    return Library(vendor, ".".join(map(str, version)), Path(mapped[1]) if mapped else None)


@cache
def find_mpiexec() -> str:
    """The launcher that belongs to the loaded library, which need not be the first on PATH."""
    loaded = library()
    prefixes = [*(loaded.path.parents[1:3] if loaded.path else ()), Path(sys.prefix)]
    search = [*(str(prefix / "bin") for prefix in prefixes), *os.get_exec_path()]
    names = ("mpiexec", "mpiexec.openmpi", "mpiexec.mpich", "mpirun")
    for folder in search:
        for name in names:
            if (found := shutil.which(name, path=folder)) and _launches(found, loaded):
                return found
    raise missing_extra(f"no mpiexec was found for {loaded}; put it on PATH or", "mpich")


def _launches(mpiexec: str, loaded: Library) -> bool:
    answer = subprocess.run([mpiexec, "--version"], capture_output=True, text=True)
    open_mpi = re.search(r"\((?:Open MPI|OpenRTE)\) (\d+)", answer.stdout)
    if loaded.vendor == "Open MPI":
        return open_mpi is not None and loaded.version.startswith(f"{open_mpi[1]}.")
    return answer.returncode == 0 and open_mpi is None


def mpiexec_command(ranks: int) -> list[str]:
    """The words that start `ranks` ranks on this machine, whatever its cores and user."""
    flags = []
    if library().vendor == "Open MPI":
        flags = ["--oversubscribe", "--bind-to", "none"]
        if os.geteuid() == 0:
            flags.append("--allow-run-as-root")
    return [find_mpiexec(), *flags, "-n", str(ranks)]


def relaunch(ranks: int) -> NoReturn:
    """Replace this process with the same command on `ranks` ranks."""
    # -P keeps a folder called `farm` in the user's directory off the import path.
    command = [*mpiexec_command(ranks), sys.executable, "-P", "-m", "farm", *sys.argv[1:]]
    sys.stdout.flush()
    os.execv(command[0], command)


def join(launch: Launch) -> Any:
    """Join the job that `launch` started, and return the communicator of all its ranks."""
    mpi = load_mpi()
    # Some mismatched pairs abort inside MPI_Init, so those are refused before it.
    if "OMPI_COMM_WORLD_SIZE" in os.environ and library().vendor == "MPICH":
        raise mismatch(launch)
    if library().vendor == "Open MPI" and "PMIX_RANK" not in os.environ:
        raise mismatch(launch)
    if not mpi.Is_initialized():
        mpi.Init_thread(mpi.THREAD_FUNNELED)
    mpi.COMM_WORLD.Set_errhandler(mpi.ERRORS_RETURN)
    if launch.size and mpi.COMM_WORLD.size == 1:
        mpi.Finalize()
        raise mismatch(launch)
    return mpi.COMM_WORLD


def mismatch(launch: Launch) -> InputError:
    """The error for ranks that a launcher started but that cannot find each other."""
    try:
        cure = f"launch with {find_mpiexec()}"
    except InputError:
        cure = "launch with that library's mpiexec"
    if launch.launcher == "srun":
        cure += f" or srun --mpi={'pmix' if library().vendor == 'Open MPI' else 'pmi2'}"
    return InputError(
        f"{launch.launcher} started {launch.size} separate copies, because it does not match the "
        f"loaded MPI library, {library()}; {cure}, or set MPI4PY_LIBMPI to the launcher's libmpi"
    )

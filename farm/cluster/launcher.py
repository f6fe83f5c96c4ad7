"""Finding the MPI library and the mpiexec that belongs to it, and starting ranks with it."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import NoReturn

lazy import mpi4py

from farm.cluster.rank import MPI_LIBRARY, child_environment
from farm.errors import missing_extra

MAX_LOCAL_RANKS = 1025  # that a command starts by itself, on one machine


@dataclass(frozen=True)
class Library:
    vendor: str
    version: str
    path: Path | None

    def __str__(self) -> str:
        return f"{self.vendor} {self.version}" + (f" ({self.path})" if self.path else "")


def load_mpi() -> ModuleType:
    """Import mpi4py's MPI module without joining a job."""

    mpi4py.rc.initialize = False
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise missing_extra("this needs MPI, and no library could be loaded", "mpich") from error
    return MPI


def mapped_files() -> str:
    """Linux's list of the libraries in this process, or nothing on another system."""
    maps = Path("/proc/self/maps")
    return os.fsdecode(maps.read_bytes()) if maps.exists() else ""


@cache
def library() -> Library:
    """The MPI library that this Python loads."""
    vendor, version = load_mpi().get_vendor()
    mapped = MPI_LIBRARY.search(mapped_files())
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


def hide_colons(command: list[str]) -> list[str]:
    """Wrap the command in a shell if it has a lone colon, where mpiexec would split it."""
    return ["/bin/sh", "-c", f"exec {shlex.join(command)}"] if ":" in command else command


def relaunch(ranks: int) -> NoReturn:
    """Replace this process with the same command on `ranks` ranks."""
    # -P keeps a folder called `farm` in the user's directory off the import path.
    program = hide_colons([sys.executable, "-P", "-m", "farm", *sys.argv[1:]])
    command = [*mpiexec_command(ranks), *program]
    sys.stdout.flush()
    os.execve(command[0], command, child_environment())

"""Make .venv and install the project into it, with the system's MPI if that works.

Every rank of `mpirun scripts/farm` may get here at once, so one installs and the others wait.
"""

import fcntl
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"
MPICH_LINK = VENV / "mpich" / "libmpi.so.12"  # environment.sh puts its folder on the library path

# Succeeds if two ranks find each other. It runs in .venv, apart from any job that we are in.
PROBE = """
import os, sys
from farm.cluster.launcher import mpiexec_command
from farm.cluster.rank import child_environment
rank = "from mpi4py import MPI; raise SystemExit(MPI.COMM_WORLD.size != 2)"
command = [*mpiexec_command(2), sys.executable, "-c", rank]
os.execve(command[0], command, child_environment())
"""


def mpi_works() -> bool:
    try:
        probe = subprocess.run([PYTHON, "-c", PROBE], capture_output=True, timeout=120)
    except subprocess.TimeoutExpired:
        return False
    return probe.returncode == 0


def link_debians_mpich() -> None:
    """mpi4py needs MPICH under the name libmpi.so.12, which Debian and Ubuntu do not give it."""
    launcher = Path(shutil.which("mpiexec") or "").resolve()
    found = next(Path("/usr/lib").glob("*/libmpich.so.12"), None)
    if found and launcher.name == "mpiexec.hydra" and not os.path.lexists(MPICH_LINK):
        MPICH_LINK.parent.mkdir(exist_ok=True)
        MPICH_LINK.symlink_to(found)


def install(extras: str) -> None:
    project = f"{ROOT}[{extras}]" if extras else ROOT
    subprocess.run([PYTHON, "-m", "pip", "install", "--quiet", "--editable", project], check=True)


def prepare(extra: str) -> None:
    stamp = VENV / f"ready-{extra or 'plain'}"
    wanted = os.fsencode(ROOT) + b"\n" + (ROOT / "pyproject.toml").read_bytes()
    if stamp.exists() and stamp.read_bytes() == wanted:
        return
    print(f"farm: installing into {VENV} (first use only)", flush=True)
    # An environment that another version of Python made is made again.
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": VENV}))
    if not all(path.exists() for path in (PYTHON, VENV / "bin" / "pip", packages)):
        subprocess.run([sys.executable, "-m", "venv", "--clear", VENV], check=True)
    install(extra)
    # pip compiles no editable package, and where Python may not write bytecode each rank would.
    subprocess.run([PYTHON, "-m", "compileall", "-q", ROOT / "farm", ROOT / "kernels"], check=True)
    link_debians_mpich()
    if not mpi_works():
        MPICH_LINK.unlink(missing_ok=True)
        print("farm: no working MPI was found, so installing the mpich wheel", flush=True)
        install("mpich")
    stamp.write_bytes(wanted)


if __name__ == "__main__":
    with (ROOT / ".venv.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            prepare(sys.argv[1])
        except subprocess.CalledProcessError:
            sys.exit(f"farm: could not set up {VENV}; the cause is above")

"""The product as users install it, outside the checkout, on each MPI library.

These tests download packages and need root, iproute2 and Debian's openmpi-bin, so they run only
when named: scripts/test tests/installed
"""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pytest
from hosts import switched_hosts
from PIL import Image

import farm
from farm.media.samples import ASTRONAUT

ROOT = Path(__file__).parents[2]
DEBIAN_MPIRUN = ["mpirun.openmpi", "--oversubscribe", "--allow-run-as-root"]
PALETTE = farm.quantize(ASTRONAUT, method="two-layer").palette.tolist()


def call(*words, cwd, status=0, **variables):
    environment = os.environ | variables
    done = subprocess.run(
        words, cwd=cwd, env=environment, capture_output=True, text=True, timeout=900
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def ran_the_job(done, ranks):
    summary = json.loads(done.stdout)
    assert (summary["ranks"], summary["palette"]) == (ranks, PALETTE)
    return summary


def farms_users_jobs(site, folder, *launcher, **variables):
    """`farm.map` and `farm each` give the right answers, under `launcher` if there is one."""
    (folder / "job.py").write_text("import farm; print(sum(farm.map(lambda n: n * n, range(100))))")
    (folder / "lines").write_text("echo a\necho b | tr b c\n")
    for words, printed in [
        ((site / "bin/python", "job.py"), "328350\n"),
        ((site / "bin/farm", "python", "job.py"), "328350\n"),
        ((site / "bin/farm", "each", "lines", "--keep-order"), "a\nc\n"),
    ]:
        assert call(*launcher, *words, cwd=folder, **variables).stdout == printed


def pip(site, *words):
    call(site / "bin/pip", *words, cwd=site)


@contextmanager
def with_package(site, name):
    pip(site, "install", name)
    try:
        yield
    finally:
        pip(site, "uninstall", "--yes", name)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A virtual environment with the built wheel and no extra."""
    folder = tmp_path_factory.mktemp("site")
    call(sys.executable, "-m", "venv", folder, cwd=folder)
    pip(folder, "wheel", "--no-deps", ROOT)
    pip(folder, "install", *folder.glob("*.whl"), "pytest", "pytest-mpi", "hypothesis")
    return folder


def test_without_extras_the_rest_works_and_each_need_names_its_cure(site, tmp_path):
    def without_mpi(*words, status=0):
        return call(site / "bin/farm", *words, cwd=tmp_path, status=status, MPI4PY_LIBMPI="none")

    frames = [Image.new("RGB", (8, 8), color) for color in ("red", "blue")]
    frames[0].save(tmp_path / "in.gif", save_all=True, append_images=frames[1:], duration=100)
    without_mpi("quantize", ASTRONAUT, "-o", "out.png")
    without_mpi("video", "in.gif", "-o", "out.gif")
    without_mpi("simulate", "--report", "page.html")
    without_mpi("paper", "--seeds", "1")
    ran_the_job(without_mpi("run", "--backend", "local", "--json"), ranks=1)
    assert "pip install '.[mpich]'" in without_mpi("run", status=2).stderr
    farms_users_jobs(site, tmp_path, MPI4PY_LIBMPI="none")


def test_a_users_own_kernels_module_does_not_shadow_ours(site, tmp_path):
    (tmp_path / "kernels.py").write_text("MINE = True")
    (tmp_path / "job.py").write_text(
        "import farm, kernels; print(kernels.MINE, round(farm.simulate().speedup, 2))"
    )
    assert call(site / "bin/python", "job.py", cwd=tmp_path).stdout == "True 2.99\n"


def test_the_exports_are_typed_for_users(site, tmp_path):
    (tmp_path / "job.py").write_text(
        "import farm\n"
        "reveal_type(farm.simulate().speedup)\n"
        "reveal_type(farm.map(len, ['a']))\n"
        "reveal_type(farm.quantize('a.png').to_bytes())\n"
    )
    mypy = sys.executable, "-m", "mypy", "--python-executable", site / "bin/python", "job.py"
    types = re.findall(r'type is "(.*)"', call(*mypy, cwd=tmp_path).stdout.replace("builtins.", ""))
    assert types == ["float", "list[int]", "bytes"]


@pytest.mark.parametrize(
    ("package", "vendor"), [(None, "Open MPI"), ("mpich", "MPICH"), ("openmpi", "Open MPI")]
)
def test_each_library_launches_survives_faults_and_crosses_a_network(
    site, tmp_path, package, vendor
):
    with with_package(site, package) if package else nullcontext():
        loaded = ran_the_job(call(site / "bin/farm", "run", "--json", cwd=tmp_path), 17)["mpi"]
        assert loaded.startswith(vendor)
        assert (str(site) in loaded) == bool(package)

        faults = call(site / "bin/pytest", "-q", ROOT / "tests/pools/test_mpi.py", cwd=tmp_path)
        assert ("skipped" not in faults.stdout) == (package == "openmpi")  # Only it has ULFM.

        mpiexec = str(site / "bin/mpiexec") if package else shutil.which("mpiexec.openmpi")
        with switched_hosts([1, 2]) as hosts:
            words = *hosts.launcher(mpiexec, vendor), site / "bin/farm", "run", "--json"
            ran_the_job(call(*words, cwd=tmp_path), ranks=3)
            assert hosts.bytes_carried() > 256 * 256 * 3
            farms_users_jobs(site, tmp_path, *hosts.launcher(mpiexec, vendor))


SHARING = """
import os, farm
shared = os.urandom(400_000)
assert farm.map(lambda n: shared[n], range(40), schedule="static") == list(shared[:40])
"""


def test_calibration_finds_the_hosts_and_shared_data_reaches_each_once(site, tmp_path):
    (tmp_path / "job.py").write_text(SHARING)
    with with_package(site, "mpich"), switched_hosts([2, 3, 3, 3], "100mbit") as hosts:
        launch = *hosts.launcher(str(site / "bin/mpiexec"), "MPICH"), site / "bin/farm"
        call(*launch, "calibrate", "-o", "hosts.toml", cwd=tmp_path)
        before = hosts.bytes_carried()
        call(*launch, "python", "job.py", cwd=tmp_path)
        carried = hosts.bytes_carried() - before
    found = farm.load_topology(tmp_path / "hosts.toml")
    assert (found.workers, found.workers_with_master, found.workers_per_node) == (10, 1, 3)
    assert carried == pytest.approx(3 * 400_000, rel=0.3)


def test_a_foreign_launcher_is_refused_once_with_the_cure(site, tmp_path):
    with with_package(site, "mpich"):
        words = "-n", "3", site / "bin/farm", "run"
        refusal = call(*DEBIAN_MPIRUN, *words, cwd=tmp_path, status=2).stderr
        assert refusal.count(f"launch with {site}/bin/mpiexec") == 1
        hydra = site / "bin/mpiexec"
        refusal = call(hydra, *words, cwd=tmp_path, status=2, MPI4PY_LIBMPI="libmpi.so.40").stderr
        assert refusal.count("3 separate copies") == 1


def test_a_read_only_install_and_a_shared_cache(site, tmp_path):
    def run_with_read_only(*folders):
        mounts = "".join(f'mount --bind -o ro "{folder}" "{folder}" && ' for folder in folders)
        words = "unshare", "--mount", "sh", "-c", f'{mounts} "{site}/bin/farm" run --ranks 4 --json'
        done = call(*words, cwd=tmp_path, NUMBA_CACHE_DIR=str(tmp_path))
        ran_the_job(done, ranks=4)
        return [line for line in done.stderr.splitlines() if "compiling" in line]

    assert len(run_with_read_only(site)) == 1
    assert run_with_read_only(site, tmp_path / "transputer-farm") == []


def test_an_install_from_a_git_url(site, tmp_path):
    pip(site, "install", "--no-deps", "--force-reinstall", f"git+{ROOT.as_uri()}")
    ran_the_job(call(site / "bin/farm", "run", "--ranks", "3", "--json", cwd=tmp_path), ranks=3)
    farms_users_jobs(site, tmp_path)


def test_first_use_of_a_fresh_clone_under_mpirun_with_an_empty_home(tmp_path):
    call("git", "clone", ROOT, "a clone", cwd=tmp_path)
    (tmp_path / "home").mkdir()
    place = {"cwd": tmp_path / "a clone", "HOME": str(tmp_path / "home")}
    done = call(*DEBIAN_MPIRUN, "-n", "17", "scripts/farm", "run", "--json", **place)
    assert ran_the_job(done, ranks=17)["mpi"].startswith("Open MPI")
    assert done.stderr.count("installing into") == 1
    call("scripts/test", "tests/papers/test_lvq.py", **place)

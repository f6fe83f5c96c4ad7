"""What a command imports and compiles, and where it keeps the result."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from farm.cli.main import COMMANDS
from farm.kernels import jit

CALLEE = "from farm.kernels.jit import helper\n\n@helper\ndef constant():\n    return {}\n"
CALLER = """from farm.kernels.callee import constant
from farm.kernels.jit import kernel

@kernel
def answer():
    return constant()

@kernel
def pick(values, index):
    return values[index] + len([answer(), 0])
"""
ANSWER = "print(answer())"


def imports(launch, *arguments):
    """A command's exit status, and the packages that it imported."""
    done = launch(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    packages = {line.split("|")[-1].strip().split(".")[0] for line in done.stderr.splitlines()}
    assert "click" in packages
    return done.returncode, packages


@pytest.mark.parametrize(
    "arguments",
    [["--help"], ["nonsense"], *([name, flag] for name in COMMANDS for flag in ("--help", "--no"))],
    ids=" ".join,
)
def test_help_and_usage_errors_import_nothing_heavy(launch, arguments):
    status, packages = imports(launch, *arguments)
    assert status == (0 if "--help" in arguments else 2)
    assert not packages & {"numba", "mpi4py", "numpy", "matplotlib", "av", "scipy"}


@pytest.mark.parametrize("name", ["each", "python"])
def test_users_jobs_import_no_compiler(launch, tmp_path, name):
    (tmp_path / "each").write_text("true\n")
    (tmp_path / "python").write_text("import farm\nassert farm.map(abs, [-1]) == [1]\n")
    status, packages = imports(launch, name, name)
    assert (status, packages & {"numba", "llvmlite"}) == (0, set())


@pytest.fixture
def start(tmp_path):
    """Start a process that calls a kernel whose helper is in another file."""
    folder = tmp_path / "farm" / "kernels"
    folder.mkdir(parents=True)
    shutil.copy(jit.__file__, folder)
    (folder / "__init__.py").touch()
    (folder.parent / "__init__.py").touch()
    (folder / "callee.py").write_text(CALLEE.format(1))
    (folder / "caller.py").write_text(CALLER)

    def run(code=ANSWER, **variables):
        return subprocess.Popen(
            [sys.executable, "-Bc", f"from farm.kernels.caller import *; {code}"],
            cwd=tmp_path,
            env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")} | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    return run


def test_racing_processes_compile_once_and_say_so(start):
    outputs = [process.communicate() for process in [start() for _ in range(4)]]
    assert [out for out, _ in outputs] == ["1\n"] * 4
    assert "".join(errors for _, errors in outputs).count("compiling") == 1
    assert start().communicate() == ("1\n", "")


def test_editing_a_helper_recompiles_its_callers(start, tmp_path):
    assert start().communicate()[0] == "1\n"
    (tmp_path / "farm" / "kernels" / "callee.py").write_text(CALLEE.format(2))
    assert start().communicate()[0] == "2\n"


def test_a_first_use_prints_one_line_for_all_its_kernels(start):
    out, errors = start("print(answer(), pick((5, 6), 1))").communicate()
    assert (out, errors.count("\n")) == ("1 8\n", 1)


def test_bounds_checks_do_not_reuse_the_unchecked_cache(start):
    beyond = "import numpy; print(pick(numpy.arange(9)[:2], 4))"
    assert start(beyond, NUMBA_BOUNDSCHECK="0").communicate()[0] == "6\n"
    assert "IndexError" in start(beyond, NUMBA_BOUNDSCHECK="1").communicate()[1]


def test_kernels_still_compile_when_a_program_disables_numba(start):
    assert start("print(pick((5, 6), 1))", NUMBA_DISABLE_JIT="1").communicate()[0] == "8\n"


def test_a_node_without_a_home_caches_in_the_temporary_folder(start, tmp_path):
    homeless = {"NUMBA_CACHE_DIR": "", "XDG_CACHE_HOME": "", "HOME": os.devnull}
    assert start(**homeless, TMPDIR=str(tmp_path)).communicate()[0] == "1\n"
    assert start(**homeless, TMPDIR=str(tmp_path)).communicate() == ("1\n", "")


def test_kernels_import_each_other_in_the_way_that_the_cache_follows():
    for path in Path(jit.__file__).parent.glob("*.py"):
        for line in path.read_text().splitlines():
            if line.strip().startswith(("import ", "from ")) and "farm" in line:
                assert re.match(r"from farm\.\w+\.\w+ import", line), f"{path.name}: {line}"

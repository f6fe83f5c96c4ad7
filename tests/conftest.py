import subprocess
import sys

import pytest
from hypothesis import settings

from farm.cli.main import execute

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run a farm command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        status = execute([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return subprocess.CompletedProcess(arguments, status, out, err)

    return run


@pytest.fixture
def launch(tmp_path):
    """Run a farm command as a process of its own or, with `ranks`, under mpiexec."""

    def run(*arguments, ranks=None, **options):
        command = [sys.executable, "-m", "farm", *map(str, arguments)]
        if ranks:
            from farm.cluster.launcher import mpiexec_command

            command = [*mpiexec_command(ranks), *command]
        options = {"cwd": tmp_path, "capture_output": True, "text": True, "timeout": 300} | options
        return subprocess.run(command, **options)

    return run

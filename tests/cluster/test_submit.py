"""Job scripts, run by bash. tests/cluster/test_slurm.py hands them to a real scheduler."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import pytest
from pictures import contents, photo, save

AWKWARD = [
    "a b",
    "$(touch x)",
    "`touch x`;",
    "'\"\\",
    "*",
    "",
    "é\r\n#SBATCH -N 9\n#PBS -N x",
    "\udcff",
]


def directives(script):
    return [line for line in script.splitlines() if line.startswith(("#SBATCH", "#PBS"))]


def program(name, body):
    path = Path(name).absolute()
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def test_slurm_directives(cli):
    flags = "--ranks 64 --nodes 2 --time 90min --partition short --account lab"
    done = cli("submit", "--scheduler", "slurm", *flags.split(), "--dry-run", "--", "farm", "run")
    assert directives(done.stdout) == [
        "#SBATCH --job-name=farm-run",
        "#SBATCH --ntasks=64",
        "#SBATCH --nodes=2",
        "#SBATCH --time=01:30:00",
        "#SBATCH --partition=short",
        "#SBATCH --account=lab",
    ]


@pytest.mark.parametrize(
    ("nodes", "select", "place"),
    [
        ([], "17:ncpus=1:mpiprocs=1", "free"),
        (["--nodes", 1], "1:ncpus=17:mpiprocs=17", "scatter"),
        (["--nodes", 3], "2:ncpus=6:mpiprocs=6+1:ncpus=5:mpiprocs=5", "scatter"),
    ],
)
def test_pbs_directives(cli, nodes, select, place):
    flags = "--scheduler pbs --time 1-12:00:00 --queue short --account lab --dry-run --json"
    script = json.loads(cli("submit", *flags.split(), *nodes, "--", "run").stdout)["script"]
    expected = f"-N farm-run|-l select={select}|-l place={place}|-l walltime=36:00:00|-q short"
    expected += "|-A lab|-S /bin/bash|-j oe|-V"
    assert directives(script) == [f"#PBS {words}" for words in expected.split("|")]


@pytest.mark.parametrize(
    ("scheduler", "limit", "clock"),
    [
        ("slurm", "10", "00:10:00"),
        ("pbs", "600", "00:10:00"),
        ("pbs", "1.5 h", "01:30:00"),
        ("slurm", "90:30", "01:30:30"),
    ],
)
def test_time_limits(cli, scheduler, limit, clock):
    done = cli("submit", "--scheduler", scheduler, "--time", limit, "--dry-run", "--", "run")
    assert f"time={clock}\n" in done.stdout


@pytest.mark.parametrize("scheduler", ["slurm", "pbs"])
def test_text_stays_text(cli, scheduler, tmp_path):
    account = "a b#'\"$(touch x)\\c"
    launcher = program("launcher", 'printf "%s\\0" "$GREETING" "$@"')
    flags = "--account", account, "--launcher", launcher, "--setup", "export GREETING=hello"
    script = cli(
        "submit", "--scheduler", scheduler, *flags, "--dry-run", "--", "run", *AWKWARD
    ).stdout
    assert sum(shlex.split(line[1:])[-1].endswith(account) for line in directives(script)) == 1
    assert not {"#SBATCH -N 9", "#PBS -N x"} & {*directives(script)}
    environment = os.environ | {"PBS_O_WORKDIR": str(tmp_path)}
    heard = subprocess.run(["bash", "-c", script], env=environment, capture_output=True).stdout
    words = os.fsdecode(heard).split("\0")[:-1]
    assert (words[0], words[-len(AWKWARD) :]) == ("hello", AWKWARD)
    assert not Path("x").exists()


def test_a_pbs_script_runs_in_the_folder_of_submission(cli, tmp_path):
    save(Path("in/a.png"), photo())
    Path("nodes").write_text("localhost\n" * 2)
    flags = "--scheduler pbs --ranks 2 --dry-run -- quantize in -o out"
    script = cli("submit", *flags.split()).stdout
    given = {"PBS_O_WORKDIR": str(tmp_path), "PBS_NODEFILE": str(tmp_path / "nodes")}
    subprocess.run(
        ["bash", "-c", script], cwd="in", env=os.environ | given, check=True, timeout=300
    )
    assert list(contents(Path("out"))) == ["a.png"]


def test_waiting_for_pbs(cli, monkeypatch, tmp_path):
    program("qsub", 'echo "$@" >words; cat >script; echo Welcome; echo 42.head-1; exit 7')
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    done = cli("submit", "--scheduler", "pbs", "--wait", "--json", "--", "run")
    assert (done.returncode, Path("words").read_text()) == (1, "-W block=true\n")
    assert json.loads(done.stdout) == {
        "scheduler": "pbs",
        "script": Path("script").read_text(),
        "job_id": "42.head-1",
        "log": "farm-run.o42",
        "exit_status": 7,
    }


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--", "ls"], "one of run"),
        (["--", "farm"], "one of run"),
        (["--ranks", 2, "--nodes", 3, "--", "run"], "at least as many ranks"),
        (["--time", "soon", "--", "run"], "--time"),
        (["--time", "0", "--", "run"], "--time"),
        (["--account", "a\nrm x", "--", "run"], "one line"),
        (["--scheduler", "pbs", "--name", "a b", "--", "run"], "no spaces"),
        (["--", "run"], "sbatch is not on PATH"),
    ],
)
def test_refusals(cli, monkeypatch, tmp_path, arguments, cause):
    monkeypatch.setenv("PATH", str(tmp_path))
    done = cli("submit", *arguments)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert cause in done.stderr

"""Job scripts, run by bash. tests/cluster/test_slurm.py hands them to a real scheduler."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from pictures import contents, photo, save

from farm.cluster.launcher import mpiexec_command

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
        ("slurm", "7-00", "168:00:00"),
        ("slurm", "1-12:30", "36:30:00"),
        ("slurm", "1-12:30:15", "36:30:15"),
        ("slurm", "1:90:00", "02:30:00"),
        ("slurm", "2d", "48:00:00"),
        ("pbs", "1h30m", "01:30:00"),
        ("slurm", "30m", "00:30:00"),
        ("slurm", "infinite", "UNLIMITED"),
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
    words = "quantize", *AWKWARD
    script = cli("submit", "--scheduler", scheduler, *flags, "--dry-run", "--", *words).stdout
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
    flags = "--scheduler pbs --ranks 2 --dry-run -- quantize in -o :"
    script = cli("submit", *flags.split()).stdout
    given = {"PBS_O_WORKDIR": str(tmp_path), "PBS_NODEFILE": str(tmp_path / "nodes")}
    subprocess.run(
        ["bash", "-c", script], cwd="in", env=os.environ | given, check=True, timeout=300
    )
    assert list(contents(Path(":"))) == ["a.png"]


def test_scripts_saved_by_the_first_release_still_find_the_launcher():
    asked = [sys.executable, "-P", "-m", "farm.pools.jobscript", "17"]
    assert subprocess.check_output(asked, text=True).splitlines() == mpiexec_command(17)


def test_the_commands_help_is_shown_and_nothing_is_submitted(cli, sbatch):
    sbatch("echo 1")
    done = cli("submit", "--", "quantize", "--help")
    assert (done.returncode, done.stdout) == (0, cli("quantize", "--help").stdout)
    assert not Path("words").exists()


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


@pytest.fixture
def sbatch(cli, monkeypatch, tmp_path):
    """Put a stand-in for sbatch on PATH, which gives the reply that it is called with."""
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    program("squeue", 'echo "$@" >query; echo "CLUSTER: other"; echo COMPLETED')
    return lambda reply: program("sbatch", f'printf "%s\\n" "$@" >words; env >env; {reply}')


@pytest.mark.parametrize(
    ("reply", "job_id", "cluster"),
    [
        ("echo 123", "123", None),
        ("echo Submitted batch job 123", "123", None),
        ("echo sbatch: Submitted batch job 123 >&2", "123", None),
        ("echo 4000 hours left; echo 2027-01-05; printf '\\377\\n'; echo 123", "123", None),
        ("echo '4242;other'", "4242", "other"),
        ("echo Submitted batch job 4242 on cluster other", "4242", "other"),
    ],
)
def test_replies_of_sbatch(cli, sbatch, reply, job_id, cluster):
    sbatch(reply)
    done = cli("submit", "--wait", "--json", "--", "run")
    report = json.loads(done.stdout)
    assert (done.returncode, report["job_id"], report.get("cluster")) == (0, job_id, cluster)
    assert report["log"] == f"slurm-{job_id}.out"
    assert ("--clusters=other" in Path("query").read_text()) == bool(cluster)


def test_an_unknown_reply_of_success_is_no_failure(cli, sbatch):
    sbatch("echo Queued as ticket A7")
    done = cli("submit", "--", "run")
    assert (done.returncode, done.stdout) == (0, "")
    assert "ticket A7" in done.stderr


def test_the_wait_outlasts_a_wrapper_that_returns_at_once(cli, sbatch, monkeypatch):
    sbatch("echo Submitted batch job 5")
    program("squeue", "if [ -e asked ]; then echo FAILED; else touch asked; echo PENDING; fi")
    monkeypatch.setattr("farm.cluster.slurm.POLL_S", 0)
    assert cli("submit", "--wait", "--", "run").returncode == 1
    program("squeue", "if [ -e asked ]; then rm asked; echo RUNNING; else echo COMPLETED; fi")
    assert cli("submit", "--wait", "--", "run").returncode == 0


def test_flags_and_directives_outrank_the_environment(cli, sbatch):
    sbatch("echo 1")
    cli("submit", "--account", "my lab", "--directive", "#SBATCH -q long # why", "--", "run")
    assert Path("words").read_text().endswith("--account=my lab\n-q\nlong\n")


def test_a_job_does_not_inherit_the_step_it_was_submitted_from(cli, sbatch, monkeypatch):
    sbatch("echo 1")
    for name in ("SLURM_PTY_PORT", "SLURM_STEP_NUM_TASKS", "PMI_SIZE", "MY_SETTING"):
        monkeypatch.setenv(name, "8")
    cli("submit", "--", "run")
    inherited = {line.partition("=")[0] for line in Path("env").read_text().splitlines()}
    assert inherited & {"SLURM_PTY_PORT", "PMI_SIZE", "MY_SETTING"} == {"MY_SETTING"}


def test_the_log_is_named_and_replaces_a_file_only_when_forced(cli, sbatch):
    sbatch("echo 42")
    done = cli("submit", "--output", "%x-%4j-%%.log", "--json", "--", "run")
    assert json.loads(done.stdout)["log"] == "farm-run-0042-%.log"
    Path("old.log").touch()
    assert "--force" in cli("submit", "--output", "old.log", "--", "run").stderr
    assert cli("submit", "--output", "old.log", "--force", "--", "run").stdout == "42\n"


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--nodes 4 --ranks-per-node 8", "--ntasks=32|--nodes=4|--ntasks-per-node=8"),
        ("--mem 16GB", "--ntasks=17|--mem=16G"),
        ("--mem 1.5GiB --output 'my %j.log'", "--ntasks=17|--mem=1536M|--output='my %j.log'"),
        ("--mem 4000", "--ntasks=17|--mem=4000M"),
        ("--mem 0", "--ntasks=17|--mem=0"),
        ("--directive='--exclusive -C a|b'", "--ntasks=17|--exclusive|-C 'a|b'"),
        ("--setup 'true\r\n #SBATCH --qos=x\r\ntrue'", "--ntasks=17|--qos=x"),
        ("--setup '\ufeff#SBATCH --qos=x\r'", "--ntasks=17|--qos=x"),
        (
            "--requeue --time 2h",
            "--ntasks=17|--time=02:00:00|--signal=B:USR1@60|--open-mode=append|--requeue",
        ),
    ],
)
def test_more_slurm_directives(cli, flags, expected):
    script = cli("submit", *shlex.split(flags), "--dry-run", "--", "quantize", "in").stdout
    header = script.partition("\n\n")[0]
    assert "|".join(directives(header)[1:]).replace("#SBATCH ", "") == expected
    assert directives(script) == directives(header)
    assert ("quantize --resume in" in script) == ("--requeue" in flags)


@pytest.mark.parametrize(
    ("words", "submitted"),
    [
        ("python3 fit.py --help -n 3 -- -", "python fit.py --help -n 3 -- -"),
        ("each --joblog j --from a -- ls -l -", "each --resume --joblog j --from a -- ls -l -"),
        ("each a --resume --joblog j", "each a --resume --joblog j"),
    ],
)
def test_users_own_jobs_keep_their_arguments(cli, words, submitted):
    done = cli("submit", "--requeue", "--dry-run", "--", *words.split())
    assert done.stdout.endswith(f" -m farm {submitted}\n"), done.stderr


def test_more_pbs_directives(cli):
    flags = "--scheduler pbs --ranks 10 --ranks-per-node 4 --mem 2G --output log --name _a+b.c-1"
    flags += " --directive '-l place=scatter:excl' --setup '#PBS -m abe' --dry-run -- run"
    expected = (
        "-N _a+b.c-1|-l select=1:ncpus=4:mpiprocs=4:mem=2048mb+2:ncpus=3:mpiprocs=3:mem=2048mb"
    )
    expected += "|-o log|-S /bin/bash|-j oe|-V|-l place=scatter:excl|-m abe"
    script = cli("submit", *shlex.split(flags)).stdout
    assert directives(script) == [f"#PBS {words}" for words in expected.split("|")]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--", "ls"], "one of run"),
        (["--", "farm"], "one of run"),
        (["--", "venv/bin/python3.12", "fit.py"], "--python venv/bin/python3.12"),
        (["--ranks", 8, "--", "bench", "--workers", "2,8,4"], "need --ranks 9"),
        (["--ranks", 2, "--nodes", 3, "--", "run"], "at least as many ranks"),
        (["--time", "soon", "--", "run"], "--time"),
        (["--time", "0", "--", "run"], "--time"),
        (["--account", "a\nrm x", "--", "run"], "one line"),
        (["--scheduler", "pbs", "--name", "a b", "--", "run"], "no spaces"),
        (["--scheduler", "pbs", "--name", "a/b", "--", "run"], "-_+."),
        (["--scheduler", "pbs", "--name", "é", "--", "run"], "-_+."),
        (["--scheduler", "pbs", "--name", "a" * 231, "--", "run"], "230"),
        (["--scheduler", "pbs", "--mem", "4G", "--", "run"], "per node"),
        (["--scheduler", "pbs", "--requeue", "--", "quantize", "a"], "needs Slurm"),
        (["--scheduler", "pbs", "--output", "%j.log", "--", "run"], "no pattern"),
        (["--scheduler", "pbs", "--directive", "-N x", "--", "run"], "--name"),
        (["--mem", "lots", "--", "run"], "--mem"),
        (["--ranks", 9, "--nodes", 2, "--ranks-per-node", 4, "--", "run"], "do not fit"),
        (["--directive", "qos=long", "--", "run"], "is not an option"),
        (["--directive", "--comment two words", "--", "run"], "'words' is not an option"),
        (["--directive", "--qos=a\nrm x", "--", "run"], "one line"),
        (["--directive", "-n4", "--", "run"], "--ranks"),
        (["--time", "1h", "--setup", "#SBATCH --time=5", "--", "run"], "clashes with --time"),
        (["--setup", "#PBS -q a", "--", "run"], "another scheduler"),
        (["--requeue", "--", "run"], "cannot resume"),
        (["--output", "none/log", "--", "run"], "no folder"),
        (["--output", "%j/log", "--", "run"], "makes no folder"),
        (["--output", "a.json", "--force", "--", "run", "--report=a.json"], "another name"),
        (["--", "quantize", "a.png", "--colours", "4"], "--colours"),
        (["--", "quantize", "a.png", "--colors", "999"], "--colors"),
        (["--", "quantize"], "INPUT"),
        (["--", "quantize", "a.png", "--dither", "5"], "dither"),
        (["--", "quantize", "-", "-o", "a.png"], "no standard input"),
        (["--", "video", "a.mp4", "-o", "a.gif", "--fps", "lots"], "--fps"),
        (["--", "each", "-"], "no standard input"),
        (["--", "each", "--from", "-", "--", "echo"], "no standard input"),
        (["--", "each", "list", "--timeout", "soon"], "--timeout"),
        (["--requeue", "--", "each", "list"], "--joblog"),
        (["--", "run"], "sbatch is not on PATH"),
    ],
)
def test_refusals(cli, monkeypatch, tmp_path, arguments, cause):
    monkeypatch.setenv("PATH", str(tmp_path))
    done = cli("submit", *arguments)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert cause in done.stderr

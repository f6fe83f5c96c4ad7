"""Launching and submitting on a real Slurm. scripts/slurm starts one and runs these."""

import json
import os
import pty
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from pictures import contents, photo, save
from private_slurm import (
    NODES,
    SPREAD,
    describe,
    final_state,
    fitting_protocol,
    needs_slurm,
    output_of,
)

from farm.cluster.launcher import mpiexec_command
from farm.cluster.rank import allowed_cores

pytestmark = needs_slurm
FARM = [sys.executable, "-m", "farm"]


def run_job(cli, *arguments):
    """The job's last state, the report of `farm submit`, and the job's output."""
    report = json.loads(cli("submit", "--json", "--time", "10min", *arguments).stdout)
    return final_state(report["job_id"]), report, Path(report["log"]).read_text()


def on_a_terminal(command, typed=b""):
    """Run `command` with a terminal, and return its exit status."""
    keyboard, terminal = pty.openpty()
    with subprocess.Popen(command, stdin=terminal, stdout=terminal, stderr=terminal) as session:
        os.write(keyboard, typed)
        session.wait(timeout=200)
    os.close(keyboard)
    os.close(terminal)
    return session.returncode


def type_into(shell, line):
    """What `line` prints when it is typed at the prompt that the srun command `shell` opens."""
    Path("typed").write_text(line)
    typed = b"source ./typed >said 2>&1 </dev/null; exit\n"
    on_a_terminal([*shell.split(), "bash", "--norc", "-i"], typed)
    return Path("said").read_text()


def test_the_papers_farm_on_17_ranks_across_the_nodes(cli):
    def sent_by_last_node():
        return int(Path(f"/sys/class/net/node{SPREAD}/statistics/rx_bytes").read_text())

    local = json.loads(cli("run", "--backend", "local", "--json").stdout)
    before = NODES > 1 and sent_by_last_node()
    flags = "--ranks", 17, "--nodes", SPREAD, "--ranks-per-node", -(-17 // SPREAD), "--mem", "2G"
    state, report, log = run_job(cli, *flags, "--output", "run-%j.log", "--", "run", "--json")
    assert state == "COMPLETED", log
    (result,) = (json.loads(line) for line in log.splitlines() if line.startswith("{"))
    assert (result["ranks"], result["palette"]) == (17, local["palette"])
    assert "srun" not in log
    assert {f"NumNodes={SPREAD}", "MinMemoryNode=2G"} <= set(describe(report["job_id"]).split())
    assert NODES == 1 or sent_by_last_node() - before > 50_000


def test_flags_beat_the_environment(cli, monkeypatch):
    sites = {"ACCOUNT": "site", "PARTITION": "other", "TIMELIMIT": "5", "JOB_NAME": "site"}
    for name, value in (sites | {"COMMENT": "site", "MEM_PER_CPU": "9", "NO_REQUEUE": "1"}).items():
        monkeypatch.setenv(f"SBATCH_{name}", value)
    flags = "--account lab --partition farm --time 1-12:30 --name mine --mem 1G --requeue"
    flags += " --directive=--hold --setup '#SBATCH --comment=kept' -- quantize in"
    job_id = cli("submit", *shlex.split(flags)).stdout.strip()
    asked = "Account=lab Partition=farm TimeLimit=1-12:30:00 JobName=mine MinMemoryNode=1G"
    asked += " Requeue=1 Reason=JobHeldUser Comment=kept"
    assert set(asked.split()) <= set(describe(job_id).split())
    output_of("scancel", job_id)


@pytest.mark.parametrize("limit", ["90", "90:30", "1:90:00", "7-00", "1-12:30", "1-12:30:15"])
def test_a_time_means_what_it_does_to_sbatch(cli, limit):
    ours = cli("submit", "--time", limit, "--directive=--hold", "--", "run").stdout.strip()
    theirs = output_of("sbatch", "--parsable", "--hold", "--time", limit, "--wrap=true").strip()
    first, second = output_of("squeue", "-h", "-o%l", f"--jobs={ours},{theirs}").split()
    output_of("scancel", ours, theirs)
    assert first == second


def test_a_wrapper_that_drops_our_flags_gives_one_job_and_its_status(cli, monkeypatch, tmp_path):
    Path("sbatch").write_text(f"#!/bin/sh\nexec {shutil.which('sbatch')}\n")
    Path("sbatch").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr("farm.cluster.slurm.POLL_S", 0.2)
    Path("commands").write_text("hostname\n")
    flags = "--wait", "--ranks", 2, "--name", "wrapped"
    done = cli("submit", *flags, "--", "each", "commands")
    jobs = output_of("squeue", "-h", "-o%i", "--states=all", "--name=wrapped")
    assert (done.returncode, done.stdout) == (0, jobs)
    assert Path(f"slurm-{jobs.strip()}.out").read_text().count("\n") == 1


def test_commands_of_each_may_be_mpi_programs(cli):
    inner = shlex.join([*FARM, "--version"]), shlex.join([*mpiexec_command(2), *FARM, "--version"])
    Path("commands").write_text("\n".join(inner))
    state, _, log = run_job(cli, "--ranks", 3, "--nodes", SPREAD, "--", "each", "commands")
    assert (state, log.count("transputer-farm 0")) == ("COMPLETED", 2), log


@pytest.mark.parametrize("shell", ["-n 8", "-c 32", "-n 8 --mpi=pmi2"])
def test_an_interactive_shell_is_a_workstation(cli, shell):
    cores = "from farm.cli.pool import local_pool; print(local_pool().workers)"
    line = f"{sys.executable} -c '{cores}'; {shlex.join(FARM)} run --ranks 3 --batches 2 --json"
    said = type_into(f"srun -N1 {shell} --pty", line).splitlines()
    assert int(said[0]) == min(len(allowed_cores()), int(shell.split()[1])), said
    assert json.loads(said[-1])["ranks"] == 3


def test_bench_and_calibrate_run_in_an_interactive_shell(cli):
    farm = shlex.join(FARM)
    line = f"{farm} calibrate -o here.toml && {farm} bench --workers 2 --repeats 1 --csv times.csv"
    said = type_into("srun -c 32 --pty", f"{line} -- run --batches 2")
    assert Path("here.toml").exists() and Path("times.csv").exists(), said


def test_launchers_typed_into_an_interactive_shell_still_launch(cli):
    version = shlex.join([*FARM, "--version"])
    said = type_into("srun -N1 -n 4 --pty", f"srun --overlap -n 3 {version}")
    assert said.count("3 separate copies") == 1, said
    launcher = f"srun --overlap --mpi={fitting_protocol()} -n 3"
    assert type_into("srun -N1 -n 4 --pty", f"{launcher} {version}").count("transputer-farm 0") == 1


@pytest.mark.parametrize("protocol", ["none", "fitting"])
@pytest.mark.parametrize("line", ["exec {} >>said", "{} >>said; exit $?"])
def test_a_command_given_to_srun_with_a_terminal_runs_once(cli, protocol, line):
    protocol = fitting_protocol() if protocol == "fitting" else protocol
    shell = "bash", "-c", line.format(shlex.join([*FARM, "--version"]))
    assert on_a_terminal(["srun", f"--mpi={protocol}", "-N1", "-n3", "--pty", *shell]) == 0
    assert Path("said").read_text().count("transputer-farm 0") == 1


def test_one_task_with_many_cores_and_no_terminal_is_a_workstation(cli):
    said = output_of("srun", "-c", 32, *FARM, "run", "--ranks", 3, "--batches", 2, "--json")
    assert json.loads(said)["ranks"] == 3


@pytest.mark.parametrize("protocol", ["none", "pmi2", "pmix"])
def test_srun_launches_the_ranks_or_gets_one_line_of_advice(protocol):
    if protocol == "pmix" and not any(Path("/usr/lib").glob("*/libpmix.so")):
        pytest.skip("needs libpmix-dev")
    command = ["srun", "--quiet", f"--mpi={protocol}", f"-N{SPREAD}", "-n3", *FARM, "--version"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    ours = [line for line in done.stderr.splitlines() if not line.startswith("srun: ")]
    fitting = fitting_protocol()
    if protocol == fitting:
        assert (done.returncode, done.stdout.count("transputer-farm 0")) == (0, 1), done.stderr
    else:
        assert (done.returncode, len(ours)) == (2, 1), done.stderr
        assert f"launch with {mpiexec_command(1)[0]} or srun --mpi={fitting}" in ours[0]


def test_a_subprocess_of_somebodys_rank_works_alone():
    program = "from mpi4py import MPI; import os, sys; sys.exit(bool(os.system(sys.argv[1])))"
    srun = "srun", f"--mpi={fitting_protocol()}", "-n2"
    said = output_of(*srun, sys.executable, "-c", program, shlex.join([*FARM, "--version"]))
    assert said.count("transputer-farm 0") == 2


def test_ranks_with_different_command_lines_get_one_error():
    line = f"{shlex.join(FARM)} quantize $SLURM_PROCID.png"
    command = ["srun", f"--mpi={fitting_protocol()}", f"-N{SPREAD}", "-n3", "sh", "-c", line]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert (done.returncode, done.stderr.count("different command lines")) == (2, 1), done.stderr


def test_mpiexec_works_outside_a_job_too():
    assert output_of(*mpiexec_command(2), *FARM, "--version").count("transputer-farm 0") == 1


def test_a_folder_with_awkward_text_everywhere(cli):
    folder, name = "my $(photos)\n#PBS -N 'x'", 'a "b" #c\\d \'e $(f)\\'
    for seed in range(6):
        save(Path(folder, f"{seed}.png"), photo(seed))
    flags = "--ranks", 3, "--nodes", SPREAD, "--name", name, "--setup", "echo $SLURM_NTASKS tasks"
    state, report, log = run_job(cli, *flags, "--", "quantize", folder, "-o", ":")
    assert state == "COMPLETED", log
    assert log.startswith("3 tasks")
    cli("quantize", folder, "-o", "local")
    assert contents(Path(":")) == contents(Path("local")) != {}
    assert f"JobName={name}\n" in describe(report["job_id"])


def test_a_failed_job_fails_the_wait(cli):
    done = cli("submit", "--wait", "--ranks", 2, "--output", "log", "--", "quantize", "none.png")
    assert done.returncode == 2
    assert Path("log").read_text().count("cannot read none.png") == 1


def test_a_job_cancelled_in_the_queue_fails_the_wait(tmp_path):
    command = [*FARM, "submit", "--directive=--hold", "--wait", "--", "run"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as waiting:
        job_id = re.search(r"job (\d+)", waiting.stderr.readline())[1]
        subprocess.run(["scancel", job_id], check=True)
        assert waiting.wait(timeout=60) == 1


def test_a_refused_job_gives_slurms_reason(cli):
    done = cli("submit", "--partition", "none", "--", "run")
    assert done.returncode == 1
    assert "invalid partition" in done.stderr

"""`farm submit` on a real Slurm. scripts/slurm starts one and runs these."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from pictures import contents, photo, save

pytestmark = pytest.mark.skipif("FARM_PRIVATE_SLURM" not in os.environ, reason="run scripts/slurm")


def run_job(cli, *arguments):
    """The exit status of `farm submit --wait`, its report, and the job's output."""
    done = cli("submit", "--wait", "--json", "--time", "10min", *arguments)
    report = json.loads(done.stdout)
    return done.returncode, report, Path(report["log"]).read_text()


def test_the_papers_farm_on_17_ranks(cli):
    status, _, log = run_job(cli, "--ranks", 17, "--nodes", 1, "--", "run", "--json")
    assert status == 0, log
    (result,) = (json.loads(line) for line in log.splitlines() if line.startswith("{"))
    local = json.loads(cli("run", "--backend", "local", "--json").stdout)
    assert (result["ranks"], result["palette"]) == (17, local["palette"])


def test_a_folder_with_awkward_text_everywhere(cli):
    folder, name = "my $(photos)\n#PBS -N 'x'", 'a "b" #c\\d \'e $(f)\\'
    for seed in range(6):
        save(Path(folder, f"{seed}.png"), photo(seed))
    flags = (
        "--ranks",
        3,
        "--name",
        name,
        "--partition",
        "farm",
        "--setup",
        "echo $SLURM_NTASKS tasks",
    )
    status, report, log = run_job(cli, *flags, "--", "quantize", folder, "-o", "out")
    assert status == 0, log
    assert log.startswith("3 tasks")
    cli("quantize", folder, "-o", "local")
    assert contents(Path("out")) == contents(Path("local")) != {}
    job = subprocess.check_output(["scontrol", "show", "job", report["job_id"]], text=True)
    assert f"JobName={name}\n" in job


def test_a_failed_job_fails_the_wait(cli):
    status, _, log = run_job(cli, "--ranks", 2, "--", "quantize", "none.png")
    assert status == 2
    assert log.count("cannot read none.png") == 1


def test_a_job_cancelled_in_the_queue_fails_the_wait(tmp_path):
    blocker = subprocess.check_output(["sbatch", "--parsable", "--wrap=sleep 60"], cwd=tmp_path)
    command = [sys.executable, "-m", "farm", "submit", "--ranks", "17", "--wait", "--", "run"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as waiting:
        job_id = re.search(r"job (\d+)", waiting.stderr.readline())[1]
        subprocess.run(["scancel", job_id], check=True)
        subprocess.run(["scancel", blocker.strip()], check=True)
        assert waiting.wait(timeout=60) == 1


def test_a_refused_job_gives_slurms_reason(cli):
    done = cli("submit", "--partition", "none", "--", "run")
    assert done.returncode == 1
    assert "invalid partition" in done.stderr

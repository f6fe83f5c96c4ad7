"""Handing a job script to a scheduler."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from farm.cluster import pbs, slurm
from farm.cluster.rank import child_environment
from farm.cluster.request import Request
from farm.errors import FarmError, InputError

SCHEDULERS = {"slurm": slurm, "pbs": pbs}


@dataclass
class Submission:
    """A job that the scheduler took."""

    job_id: str | None = None  # None if the reply had no id that we know
    cluster: str | None = None
    log: str | None = None
    exit_status: int | None = None  # only after waiting
    remarks: str = ""  # whatever else the scheduler or the site's wrapper printed


def default_scheduler() -> Literal["slurm", "pbs"]:
    return "pbs" if shutil.which("qsub") and not shutil.which("sbatch") else "slurm"


def submit(
    scheduler: str, request: Request, wait: bool, announce: Callable[[Submission], None]
) -> Submission:
    """Submit the job, and call `announce` as soon as it has an id, before any wait."""
    module = SCHEDULERS[scheduler]
    program = module.command(request, wait)
    if not shutil.which(program[0]):
        raise InputError(
            f"{program[0]} is not on PATH; submit from the cluster's login node, "
            "or see the script with --dry-run"
        )
    job = Submission()
    with tempfile.TemporaryFile() as script:
        script.write(os.fsencode(module.script(request)))
        script.seek(0)
        process = subprocess.Popen(
            program,
            stdin=script,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            env=child_environment(),
        )
    try:
        for line in process.stdout or ():
            if job.job_id is None and (reply := module.REPLY.match(line)):
                job.job_id, job.cluster = reply["id"], reply.groupdict().get("cluster")
                job.log = module.log_name(request, job.job_id)
                announce(job)
            elif line.strip():
                job.remarks += ("; " if job.remarks else "") + line.strip()
        status = process.wait()
    finally:
        process.terminate()  # Slurm then keeps the job, and PBS deletes it.
    if job.job_id is None and status:
        reason = job.remarks or f"exit status {status}"
        raise FarmError(f"{program[0]} did not take the job: {reason}")
    if wait:
        job.exit_status = module.final_status(job.job_id, job.cluster, status) if job.job_id else 0
    return job

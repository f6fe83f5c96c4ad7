"""Watching jobs on the Slurm that scripts/slurm starts."""

import os
import re
import subprocess
import time

import pytest

from farm.cluster.launcher import library

needs_slurm = pytest.mark.skipif("FARM_PRIVATE_SLURM" not in os.environ, reason="run scripts/slurm")
NODES = int(os.environ.get("FARM_SLURM_NODES", 1))
SPREAD = min(NODES, 3)  # nodes in a job


def fitting_protocol():
    """The value of srun's --mpi that suits the loaded library."""
    return "pmix" if library().vendor == "Open MPI" else "pmi2"


def output_of(*command, **options):
    return subprocess.check_output(list(map(str, command)), text=True, timeout=200, **options)


def describe(job_id):
    return output_of("scontrol", "show", "job", job_id)


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def final_state(job_id):
    ended = re.compile("JobState=(COMPLETED|FAILED|TIMEOUT|CANCELLED)")
    wait_until(lambda: ended.search(describe(job_id)))
    return ended.search(describe(job_id))[1]

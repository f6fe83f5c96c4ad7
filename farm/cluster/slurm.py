"""Turns a request into Slurm's options, and reads Slurm's replies."""

import getpass
import os
import re
import shutil
import subprocess
import time

from farm.cluster.jobscript import Option, clock, job_script, users_options
from farm.cluster.request import UNLIMITED, Request
from farm.errors import InputError

# A site's wrapper may ignore --parsable, and then sbatch answers in a sentence.
REPLY = re.compile(
    r"^(?:.*Submitted batch job |\s*(?=\d+(?:;\S+)?\s*$))"
    r"(?P<id>\d+)(?:(?:;| on cluster )(?P<cluster>\S+))?"
)
WARNING_S = 60  # before the time limit, for a clean stop; a short job gets a quarter of its time
POLL_S = 10

_SHORT = {"-J": "job-name", "-n": "ntasks", "-N": "nodes", "-t": "time", "-p": "partition"}
_SHORT |= {"-A": "account", "-o": "output"}
_FLAGS = {"job-name": "name", "ntasks": "ranks", "ntasks-per-node": "ranks-per-node"}
_FLAGS |= {"signal": "requeue", "open-mode": "requeue", "no-requeue": "requeue"}
_UNFINISHED = ("PENDING", "CONFIGURING", "RUNNING", "SUSPENDED", "REQUEUE")


def script(request: Request) -> str:
    on_warning = "trap 'echo \"farm: the set-up lines used all the time\" >&2; exit 1' USR1"
    return job_script(request, "#SBATCH", _options(request), [on_warning] * request.requeue)


def command(request: Request, wait: bool) -> list[str]:
    """Variables such as SBATCH_ACCOUNT override a script's directives, but not these flags."""
    words = [word for option in _options(request) for word in option]
    return ["sbatch", "--parsable", *["--wait"] * wait, *words]


def log_name(request: Request, job_id: str) -> str:
    """The job's output file. Patterns that are known only on the node stay as they are."""
    known = {"j": job_id, "A": job_id, "x": request.name, "%": "%"}

    def fill(pattern: re.Match[str]) -> str:
        width, letter = pattern.groups()
        value = getpass.getuser() if letter == "u" else known.get(letter, pattern[0])
        return value.zfill(int(width or 0)) if letter in "jA" else value

    is_array = any(re.match("--array|-a", option[0]) for option in _options(request))
    default = "slurm-%A_%a.out" if is_array else "slurm-%j.out"
    return re.sub(r"%(\d*)(.)", fill, request.output or os.environ.get("SBATCH_OUTPUT") or default)


def final_status(job_id: str, cluster: str | None, status: int) -> int:
    """The job's status, given that of `sbatch --wait`.

    sbatch also exits with 0 if the job is cancelled in the queue, or if a wrapper drops --wait.
    """
    query = ["squeue", "--noheader", "--states=all", "--format=%T", f"--jobs={job_id}"]
    query += [f"--clusters={cluster}"] if cluster else []
    # Variables such as SQUEUE_PARTITION would hide the job.
    plain = {name: text for name, text in os.environ.items() if not name.startswith("SQUEUE_")}
    while not status and shutil.which("squeue"):
        answer = subprocess.run(query, capture_output=True, text=True, env=plain).stdout
        states = re.findall(r"^[A-Z_]+$", answer, re.MULTILINE)  # not the line "CLUSTER: name"
        if not any(state.startswith(_UNFINISHED) for state in states):
            return int(not all(state.startswith("COMPLET") for state in states))
        time.sleep(POLL_S)
    return status


def _options(request: Request) -> list[Option]:
    seconds, megabytes = request.seconds, request.megabytes
    values = {
        "job-name": request.name,
        "ntasks": request.ranks,
        "nodes": request.nodes,
        "ntasks-per-node": request.ranks_per_node,
        "time": "UNLIMITED" if seconds == UNLIMITED else seconds and clock(seconds),
        "mem": megabytes and (f"{megabytes}M" if megabytes % 1024 else f"{megabytes // 1024}G"),
        "partition": request.partition,
        "account": request.account,
        "output": request.output,
    }
    if request.requeue:
        warning = min(WARNING_S, max(seconds, 60) // 4) if seconds else WARNING_S
        # B: sends the signal to the job script, and not to the launcher's own processes.
        values |= {"signal": f"B:USR1@{warning}", "open-mode": "append"}
    ours = {key: value for key, value in values.items() if value is not None}
    theirs = users_options(request, "#SBATCH")
    for word, *_ in theirs:
        key = _SHORT.get(word[:2]) or word.removeprefix("--").partition("=")[0]
        if key in (*ours, "output", "wait") or (key == "no-requeue" and request.requeue):
            flag = _FLAGS.get(key, key)
            raise InputError(f"the directive {word} clashes with --{flag}; use only that flag")
    options: list[Option] = [(f"--{key}={value}",) for key, value in ours.items()]
    return options + [("--requeue",)] * request.requeue + theirs

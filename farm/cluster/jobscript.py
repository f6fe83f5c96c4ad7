"""Job scripts for Slurm and PBS. Users' text stays text in them, set-up lines apart."""

import os
import re
import shlex
import sys
from dataclasses import dataclass

from farm.errors import InputError

MAX_TEXT = 236  # the longest name that PBS takes


@dataclass(frozen=True)
class Job:
    """A farm command and what it asks of a cluster. None leaves the choice to the site."""

    arguments: tuple[str, ...]
    ranks: int
    name: str
    nodes: int | None = None
    seconds: int | None = None
    partition: str | None = None
    account: str | None = None
    setup: tuple[str, ...] = ()
    launcher: tuple[str, ...] = ()
    python: str = sys.executable

    def __post_init__(self) -> None:
        if self.nodes and self.nodes > self.ranks:
            raise InputError(f"{self.nodes} nodes need at least as many ranks, not {self.ranks}")
        texts = {"name": self.name, "partition": self.partition, "account": self.account}
        for what, text in texts.items():
            # A directive is one line, and has no way to spell a control character.
            if text is not None and not (0 < len(text) <= MAX_TEXT and text.isprintable()):
                raise InputError(f"the {what} must be one line of 1 to {MAX_TEXT} characters")


def slurm_script(job: Job) -> str:
    directives = {
        "job-name": job.name,
        "ntasks": job.ranks,
        "nodes": job.nodes,
        "time": job.seconds and _clock(job.seconds),
        "partition": job.partition,
        "account": job.account,
    }
    header = [
        f"#SBATCH --{key}={_directive_word(str(value))}"
        for key, value in directives.items()
        if value is not None
    ]
    return _script(job, header, preamble=[], hosts="")


def pbs_script(job: Job) -> str:
    """For PBS Professional and OpenPBS."""
    if not re.fullmatch(r"[^\W_]\S*", job.name):
        raise InputError(
            f"a PBS job's name starts with a letter or digit and has no spaces, unlike {job.name!r}"
        )
    directives = [
        ("-N", job.name),
        ("-l", f"select={_chunks(job.ranks, job.nodes or job.ranks)}"),
        ("-l", f"place={'scatter' if job.nodes else 'free'}"),
        ("-l", job.seconds and f"walltime={_clock(job.seconds)}"),
        ("-q", job.partition),
        ("-A", job.account),
        ("-S", "/bin/bash"),
        ("-j", "oe"),
    ]
    header = [f"#PBS {flag} {_directive_word(value)}" for flag, value in directives if value]
    # Slurm passes the environment on, and starts in the folder of submission, unasked.
    header.append("#PBS -V")
    return _script(job, header, ['cd "$PBS_O_WORKDIR"'], hosts=' -machinefile "$PBS_NODEFILE"')


def _script(job: Job, header: list[str], preamble: list[str], hosts: str) -> str:
    python = f"{_shell_word(job.python)} -P"  # -P: the job's folder is not searched for modules.
    lines = ["#!/bin/bash", *header, "", "set -e", *preamble, *job.setup]
    if job.launcher:
        launcher = " ".join(map(_shell_word, job.launcher))
    else:
        lines += [
            "# The launcher that belongs to the MPI library loaded here.",
            f"words=$({python} -m {__spec__.name} {job.ranks})",
            'mapfile -t mpiexec <<<"$words"',
        ]
        launcher = '"${mpiexec[@]}"' + hosts
    lines.append(f"exec {launcher} {python} -m farm {' '.join(map(_shell_word, job.arguments))}")
    return "\n".join(lines) + "\n"


def _chunks(ranks: int, count: int) -> str:
    """PBS's request for `count` chunks that share the ranks as evenly as can be."""
    each, larger = divmod(ranks, count)
    sizes = {each + 1: larger, each: count - larger}
    return "+".join(f"{n}:ncpus={size}:mpiprocs={size}" for size, n in sizes.items() if n)


def _clock(seconds: int) -> str:
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def _directive_word(text: str) -> str:
    """Both schedulers join quoted runs as a shell does, but differ on a backslash inside one."""
    return "\\\\".join(map(shlex.quote, text.split("\\")))


def _shell_word(text: str) -> str:
    """Always one line, or a scheduler could take part of the text for a directive."""
    if text.isprintable():
        return shlex.quote(text)
    return "$'" + "".join(f"\\x{byte:02x}" for byte in os.fsencode(text)) + "'"


if __name__ == "__main__":  # A job script asks this, once its set-up lines have chosen the MPI.
    from farm.cluster.launcher import mpiexec_command

    try:
        print(*mpiexec_command(int(sys.argv[1])), sep="\n")
    except InputError as error:
        print(f"farm: {error}", file=sys.stderr)
        sys.exit(error.exit_status)

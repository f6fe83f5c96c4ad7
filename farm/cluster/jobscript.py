"""The text of a job script. Users' text stays text in it, except for set-up lines."""

import os
import re
import shlex
from collections.abc import Iterable

from farm.cluster.launcher import hide_colons
from farm.cluster.request import Request
from farm.errors import InputError

_DIRECTIVE = re.compile(r"\s*(#SBATCH|#PBS)\b(.*)")

Option = tuple[str, ...]  # the words of one option of sbatch or qsub


def job_script(
    request: Request, prefix: str, options: list[Option], preamble: Iterable[str], hosts: str = ""
) -> str:
    """`prefix` marks a directive, and `hosts` is shell text that tells mpiexec of the nodes."""
    python = f"{_shell_word(request.python)} -P"  # -P: import nothing from the job's folder.
    header = [" ".join([prefix, *map(_directive_word, option)]) for option in options]
    setup = [line for line in _setup_lines(request) if not _DIRECTIVE.match(line)]
    lines = ["#!/bin/bash", *header, "", "set -e", *preamble, *setup]
    if request.launcher:
        launcher = _shell_words(request.launcher)
    else:
        lines += [
            "# The launcher that belongs to the MPI library loaded here.",
            f"words=$({python} -m farm.pools.jobscript {request.ranks})",
            'mapfile -t mpiexec <<<"$words"',
        ]
        if request.ranks_per_node and prefix == "#SBATCH":
            lines.append(
                "unset SLURM_NTASKS_PER_NODE  # mpiexec starts one helper per node with srun."
            )
        launcher = '"${mpiexec[@]}"' + hosts
    if request.requeue:
        launcher = f"{python} -m farm.cluster.requeue {launcher}"
    command = hide_colons([request.python, "-P", "-m", "farm", *request.arguments])
    return "\n".join([*lines, f"exec {launcher} {_shell_words(command)}", ""])


def users_options(request: Request, prefix: str) -> list[Option]:
    """The options in --directive, and in --setup, where the scheduler would not look for them."""
    in_setup = filter(_DIRECTIVE.match, _setup_lines(request))
    options: list[Option] = []
    for line in map(str.strip, (*request.directives, *in_setup)):
        marked = _DIRECTIVE.fullmatch(line)
        if marked and marked[1] != prefix:
            raise InputError(f"{line!r} is for another scheduler; this job takes {prefix} lines")
        options += _parse_directive(marked[2] if marked else line)
    return options


def clock(seconds: int) -> str:
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def _setup_lines(request: Request) -> list[str]:
    """One --setup may hold the text of a whole file, as any editor saved it."""
    return [line for text in request.setup for line in re.split(r"\r\n?|\n", text.lstrip("\ufeff"))]


def _parse_directive(line: str) -> list[Option]:
    if not line.expandtabs().isprintable():
        raise InputError(f"a directive must be one line, unlike {line!r}")
    reader = shlex.shlex(line, posix=True)
    reader.whitespace_split, reader.commenters = True, ""
    options: list[Option] = []
    try:
        for word in reader:
            if word.startswith("#"):
                break
            if re.match(r"--?\w", word):
                options.append((word,))
            elif options and len(options[-1]) == 1 and "=" not in options[-1][0]:
                options[-1] += (word,)
            else:
                raise ValueError(f"{word!r} is not an option such as --gres=gpu:1, or its value")
    except ValueError as error:
        raise InputError(f"in the directive {line.strip()!r}: {error}") from error
    return options


def _directive_word(text: str) -> str:
    """Quote as for a shell, but keep backslashes outside quotes, where the schedulers agree."""
    option, value = re.fullmatch(r"(--[\w-]+=)?(.*)", text).groups("")  # type: ignore[union-attr]
    return option + "\\\\".join(map(shlex.quote, value.split("\\")))


def _shell_words(words: Iterable[str]) -> str:
    return " ".join(map(_shell_word, words))


def _shell_word(text: str) -> str:
    """Always one line, or a scheduler could take part of the text for a directive."""
    if text.isprintable():
        return shlex.quote(text)
    return "$'" + "".join(f"\\x{byte:02x}" for byte in os.fsencode(text)) + "'"

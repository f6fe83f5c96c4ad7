"""Reads what `farm submit` is given: the command to run, a time limit, an amount of memory."""

import math
import re
from importlib import import_module
from typing import Any

import click

from farm.cli.main import COMMANDS
from farm.cluster.request import UNLIMITED
from farm.errors import InputError
lazy from farm.model import units

_DAYS_FIRST = re.compile(r"(\d+)-(\d+)(?::(\d+))?(?::(\d+))?")
_SECONDS_LAST = re.compile(r"()(?:(\d+):)?(\d+):(\d+)")
_INTERPRETER = re.compile(r"(.*/)?python[\d.]*")
_MEMORY = re.compile(r"(\d+(?:\.\d+)?)\s*(?:([kmgt])(?:i?b)?)?", re.IGNORECASE)


def checked_command(words: list[str], requeue: bool, ranks: int | None = None) -> tuple[str, ...]:
    """The command's arguments. A mistake in them is reported now, and not after the queue."""
    arguments = words[1:] if words[0] == "farm" else words
    if arguments[:1] == ["python3"]:
        arguments = ["python", *arguments[1:]]
    if arguments and arguments[0] != "python" and _INTERPRETER.fullmatch(arguments[0]):
        raise InputError(f"write -- python SCRIPT, and before it --python {arguments[0]}")
    choices = [command for command in COMMANDS if command != "submit"]
    if not arguments or arguments[0] not in choices:
        raise InputError(
            f"the command after -- must be one of {', '.join(choices)}, not {' '.join(words[:2])!r}"
        )
    command, *rest = arguments
    if requeue:
        rest = [*_flags_to_resume(command, _parse(command, rest)), *rest]
    given = _parse(command, rest)
    if check_flags := getattr(import_module(f"farm.cli.{command}"), "check_flags", None):
        check_flags(given)
    if "-" in map(str, _sources(command, given)):
        raise InputError(f"a job has no standard input, so give {command} a file in place of -")
    if ranks and command == "bench" and given["workers"]:
        most = max(map(int, given["workers"].split(",")))
        if most >= ranks:
            raise InputError(f"{most} workers and a master need --ranks {most + 1}, not {ranks}")
    return command, *rest


def time_limit(text: str, scheduler: str) -> int:
    """Seconds, from any of Slurm's forms or a time with units."""
    text = text.strip()
    if text.lower() in ("unlimited", "infinite"):
        return UNLIMITED
    try:
        if clock := _DAYS_FIRST.fullmatch(text) or _SECONDS_LAST.fullmatch(text):
            days, hours, minutes, seconds = (int(part or 0) for part in clock.groups())
            total = ((days * 24 + hours) * 60 + minutes) * 60 + seconds
        elif units.split(text, "30min")[1]:
            total = math.ceil(units.seconds(text))
        else:  # A bare number means what the scheduler's own users expect.
            total = math.ceil(units.number(text) * (60 if scheduler == "slurm" else 1))
    except ValueError:
        total = 0
    if not total:
        raise InputError(
            f"--time takes a limit such as 30min, 1h30m, 2d, 01:30:00 or 7-00, not {text!r}"
        )
    return total


def megabytes(text: str, scheduler: str) -> int:
    """As in both schedulers, units are powers of 1024 however they are spelled."""
    size = _MEMORY.fullmatch(text.strip())
    if not size or (scheduler == "pbs" and not size[2]):  # To PBS, a bare number is bytes.
        raise InputError(f"--mem takes an amount such as 500M or 16G, not {text!r}")
    return math.ceil(float(size[1]) * 1024 ** ("kmgt".index((size[2] or "m").lower()) - 1))


def _parse(command: str, words: list[str]) -> dict[str, Any]:
    """The values of a command's parameters, without running it."""
    parser = import_module(f"farm.cli.{command}").command
    try:
        return parser.make_context(f"farm {command}", list(words)).params
    except click.ClickException as error:
        raise InputError(f"{command}: {error.format_message()}") from error


def _sources(command: str, given: dict[str, Any]) -> list[Any]:
    if command == "each":
        return [given["items"] or given["words"][0]]
    return given["inputs"] if command == "quantize" else []


def _flags_to_resume(command: str, given: dict[str, Any]) -> list[str]:
    if command == "python":
        return []
    if command not in ("quantize", "each"):
        raise InputError(f"--requeue needs quantize, each or python, as {command} cannot resume")
    if command == "each" and not given["joblog"]:
        raise InputError("with --requeue, give each a --joblog FILE to record the finished tasks")
    return [] if given["resume"] else ["--resume"]

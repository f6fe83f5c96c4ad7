"""The commands of `farm each`: the lines of a list, or a template filled from them."""

import codecs
import os
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

from farm.errors import InputError
from farm.report.console import note

MAX_LIST_BYTES = 256 << 20
_EXTENSION = re.compile(r"\.[^/.]*\Z")
_FIELD = re.compile(r"\{(|\.|/|/\.|//|#)\}")
_SHELL = re.compile(r"(.*/)?(a|ba|da|k|z)?sh")
_FIELD_OR_QUOTE = re.compile(_FIELD.pattern + r"""|\\[^{]|\$\(|[()'"`]""")


class Command(NamedTuple):
    line: int  # its line in the list, counted from 1 with the blank ones, as GNU parallel does
    words: str | tuple[str, ...]  # a line for the shell, or a program and its arguments

    def __str__(self) -> str:
        return self.words if isinstance(self.words, str) else shlex.join(self.words)


def read_commands(source: str, template: Sequence[str] = ()) -> list[Command]:
    """A command for each line of the file `source`, or of standard input if that is `-`."""
    lines = enumerate(_lines(source), 1)
    if not template:
        return list(_shell_commands(lines))
    if not any(map(_FIELD.search, template)):
        template = [*template, "{}"]
    script = _script_position(template)
    items = [(number, item) for number, item in lines if item.strip()]
    # A file name may have such spaces, but they are more often an editor's leftovers.
    if padded := next((number for number, item in items if item != item.strip(" \t")), None):
        note(f"line {padded} of the list starts or ends with a space; such spaces are kept")
    return [Command(number, _filled(template, script, item, number)) for number, item in items]


def _shell_commands(lines: Iterator[tuple[int, str]]) -> Iterator[Command]:
    for number, line in lines:
        if line.strip()[:1] not in ("", "#"):
            while (len(line) - len(line.rstrip("\\"))) % 2:  # It goes on in the next line.
                line = line[:-1] + next(lines, (0, ""))[1]
            yield Command(number, line)


def _lines(source: str) -> list[str]:
    name = "standard input" if source == "-" else source
    try:
        with nullcontext(sys.stdin.buffer) if source == "-" else Path(source).open("rb") as stream:
            blocks = iter(partial(stream.read, 1 << 20), b"")
            content = b"".join(islice(blocks, (MAX_LIST_BYTES >> 20) + 1))
        if len(content) > MAX_LIST_BYTES:
            raise InputError(f"{name} is over {MAX_LIST_BYTES >> 20} MB; split the list")
        if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            content = content.decode("utf-16").encode()
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}") from error
    except UnicodeError as error:
        raise InputError(f"{name} is not a text file with one entry per line") from error
    if b"\0" in content:
        raise InputError(f"{name} holds NUL bytes; a list has one entry per line")
    lines = content.split(b"\n" if b"\n" in content else b"\r")
    # Decoded as file names are, so a line reaches its command byte for byte in any locale.
    return [os.fsdecode(line.rstrip(b"\r").removeprefix(codecs.BOM_UTF8)) for line in lines]


def _filled(template: Sequence[str], script: int | None, item: str, number: int) -> tuple[str, ...]:
    name = item.rpartition("/")[2]
    values = {
        "": item,
        ".": _EXTENSION.sub("", item),
        "/": name,
        "/.": _EXTENSION.sub("", name),
        "//": os.path.dirname(item.rstrip("/") or item) or ".",  # noqa: PTH120  Path drops a ./
        "#": str(number),
    }
    words = [_FIELD.sub(lambda field: values[field[1]], word) for word in template]
    if script and shlex.quote(item) != item:
        words[script] = _filled_script(template[script], values)
    return tuple(words)


def _script_position(template: Sequence[str]) -> int | None:
    """Which word is the script in `sh -c SCRIPT`. In `sh -c {}` the item is meant as code."""
    for position, (flag, word) in enumerate(pairwise(template), 1):
        if re.fullmatch("-[a-z]*c", flag) and any(map(_SHELL.fullmatch, template[:position])):
            return None if word == "{}" else position
    return None


def _filled_script(script: str, values: dict[str, str]) -> str:
    """The values go into variables, which the shell never takes for code."""
    opened = ["script"]  # the quotes and brackets around the current place
    variables: dict[str, str] = {}

    def fill(match: re.Match[str]) -> str:
        token, inside = match[0], opened[-1]
        if match[1] is not None:
            name = variables.setdefault(values[match[1]], f"farm_{len(variables) + 1}")
            return {'"': "${%s}", "'": "'\"$%s\"'"}.get(inside, '"$%s"') % name
        if inside == "'":
            if token.endswith("'"):
                opened.pop()
        elif token == {"(": ")"}.get(inside, inside):
            opened.pop()
        elif token in ('"', "`", "$(") or (token in ("'", "(") and inside != '"'):
            opened.append(token[-1])
        return token

    body = _FIELD_OR_QUOTE.sub(fill, script)
    return "".join(f"{name}={shlex.quote(value)}; " for value, name in variables.items()) + body

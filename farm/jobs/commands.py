"""The commands of `farm each`: the lines of a list, or a template filled from them."""

import codecs
import os
import re
import shlex
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from farm.errors import InputError

MAX_LIST_BYTES = 256 << 20
_EXTENSION = re.compile(r"\.[^/.]*\Z")
_FIELD = re.compile(r"\{(|\.|/|/\.|//|#)\}")


class Command(NamedTuple):
    line: int  # its line in the list, counted from 1 with the blank ones, as GNU parallel does
    words: str | tuple[str, ...]  # a line for the shell, or a program and its arguments

    def __str__(self) -> str:
        return self.words if isinstance(self.words, str) else shlex.join(self.words)


def read_commands(source: str, template: Sequence[str] = ()) -> list[Command]:
    """A command for each line of the file `source`, or of standard input if that is `-`."""
    lines = [(number, line) for number, line in enumerate(_lines(source), 1) if line.strip()]
    if not template:
        return [Command(number, line) for number, line in lines if line.lstrip()[0] != "#"]
    if not any(map(_FIELD.search, template)):
        template = [*template, "{}"]
    return [Command(number, _filled(template, item, number)) for number, item in lines]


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


def _filled(template: Sequence[str], item: str, number: int) -> tuple[str, ...]:
    name = item.rpartition("/")[2]
    values = {
        "": item,
        ".": _EXTENSION.sub("", item),
        "/": name,
        "/.": _EXTENSION.sub("", name),
        "//": os.path.dirname(item.rstrip("/") or item) or ".",  # noqa: PTH120  Path drops a ./
        "#": str(number),
    }
    return tuple(_FIELD.sub(lambda field: values[field[1]], word) for word in template)

"""The file behind `resume=`: results are appended as they arrive, and read back by a later run.

Its first line is `SIGNATURE` and a JSON object. Each record then holds the results of consecutive
items, with a fingerprint of each item. A record that fails its checksum is passed over.
"""

import fcntl
import json
import mmap
import os
import pickle
import struct
import zlib
from collections.abc import Iterable, Iterator, Sized
from contextlib import suppress
from itertools import chain, groupby, islice, takewhile
from operator import eq
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle

from farm.cluster.progress import note_progress
from farm.errors import FarmError, InputError
from farm.files import write_errors
from farm.jobs.fingerprint import SIZE, fingerprint
from farm.pools.base import Answer
from farm.report.console import note

VERSION = 1
SIGNATURE = b"transputer-farm journal "
MARK = b"\xf4rec"
CHECK = struct.Struct("<4sI")  # the mark, and the checksum of the rest of the record
HEAD = struct.Struct("<QQQ")  # the first position, the count of items, and the bytes of results


class _Record(NamedTuple):
    first: int
    tasks: int
    offset: int  # of its fingerprints, which the pickled results follow
    length: int


class Journal:
    """A run over `todo` counts its items from 0, so its answers need `restored` positions."""

    def __init__(self, path: Path, function: object, items: Iterable[Any]) -> None:
        self._path = path
        self._function = self._first_function = None  # fingerprints, where there can be any
        with suppress(InputError):
            self._function = self._first_function = fingerprint(function).hex()
        total = len(items) if isinstance(items, Sized) else None
        self._unsaved: dict[int, bytes] = {}  # the fingerprints of items under way, by position
        self._gaps: list[int] = []  # the positions before `_end` that have no result
        try:
            self._file = path.open("a+b", buffering=0)
        except OSError as error:
            raise InputError(f"cannot open the journal {path}: {error.strerror}") from error
        try:
            self._lock()
            self._records, length = self._read(total)
            self._end = max((record.first + record.tasks for record in self._records), default=0)
            rest = iter(items)
            todo = self._fingerprinted(self._check(rest), rest)
            self._file.truncate(length)
            if not length:
                header = json.dumps(
                    {"version": VERSION, "items": total, "function": self._function}
                )
                self._append(SIGNATURE + header.encode() + b"\n")
        except BaseException:
            self._file.close()
            raise
        self.done = self._end - len(self._gaps)
        if self.done and self._first_function != self._function:
            # It is not refused, because correcting the function is a usual reason to resume.
            note(
                f"the results in {path} came from another function, or from other "
                "bound arguments; delete it to compute them again"
            )
        self.todo = todo if total is None else _Counted(todo, total - self.done)

    def saved(self) -> Iterator[Answer]:
        """The results of earlier runs, in order."""
        for first, tasks, offset, length in self._records:
            try:
                results = pickle.loads(self._bytes(offset + SIZE * tasks, length))
            except Exception as error:
                raise FarmError(f"cannot load a result from {self._path}: {error!r}") from error
            yield Answer(results, first=first)

    def restored(self, answer: Answer) -> Iterator[Answer]:
        """An answer in stretches of consecutive positions, with each failure by itself."""

        def stretch(index: int) -> tuple[int, int]:
            return self._position(answer.first + index) - index, index * (index in answer.errors)

        for (shift, _), group in groupby(range(len(answer.results)), stretch):
            for failed, same in groupby(group, answer.errors.__contains__):
                start, *others = same
                results = answer.results[start : start + 1 + len(others)]
                errors = {0: answer.errors[start]} if failed else {}
                yield Answer(results, errors, first=shift + start)

    def save(self, answer: Answer) -> None:
        for part in self.restored(answer):
            positions = range(part.first, part.first + len(part.results))
            fingerprints = b"".join(map(self._unsaved.pop, positions))
            if not part.errors:
                results = _pickled(part.results)
                head = HEAD.pack(part.first, len(positions), len(results)) + fingerprints
                check = CHECK.pack(MARK, zlib.crc32(results, zlib.crc32(head)))
                self._append(b"".join([check, head, results]))
                note_progress()

    def close(self) -> None:
        with self._file, suppress(OSError):
            os.fsync(self._file.fileno())

    def _position(self, index: int) -> int:
        gaps = self._gaps
        return gaps[index] if index < len(gaps) else self._end + index - len(gaps)

    def _fingerprinted(self, missing: list[Any], rest: Iterator[Any]) -> Iterator[Any]:
        for index, item in enumerate(chain(missing, rest)):
            self._unsaved[self._position(index)] = fingerprint(item)
            yield item

    def _lock(self) -> None:
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"the journal {self._path} is in use by another run") from None
        except OSError:
            pass  # Some cluster file systems have no locks.

    def _read(self, total: int | None) -> tuple[list[_Record], int]:
        """The whole records in order of position, and the length of the file up to the last."""
        line, ended, _ = self._bytes(0, 1000).partition(b"\n")
        if not ended and line[: len(SIGNATURE)] == SIGNATURE[: len(line)]:
            return [], 0
        try:
            header = json.loads(line.removeprefix(SIGNATURE) if line.startswith(SIGNATURE) else "")
            version, count = header["version"], header["items"]
            self._first_function = header.get("function")
        except ValueError, KeyError, TypeError:
            raise InputError(f"{self._path} is not a journal; give resume another name") from None
        if version != VERSION:
            raise InputError(f"{self._path} is a journal of version {version}, not {VERSION}")
        if None not in (count, total) and count != total:
            raise self._other_items(f"it has {count:,} items, and this run has {total:,}")
        records, length = {}, len(line) + 1
        with mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            at = length
            while 0 <= (at := content.find(MARK, at)) <= len(content) - CHECK.size - HEAD.size:
                first, tasks, size = HEAD.unpack_from(content, body := at + CHECK.size)
                end = body + HEAD.size + SIZE * tasks + size
                checksum = CHECK.unpack_from(content, at)[1]
                if end <= len(content) and zlib.crc32(content[body:end]) == checksum:
                    records[first] = _Record(first, tasks, body + HEAD.size, size)
                    at = length = end
                else:
                    at += 1
        return sorted(records.values()), length

    def _check(self, items: Iterator[Any]) -> list[Any]:
        """Compare all items that have a result, before any task runs. Return those between them."""
        missing, position = list[Any](), 0
        for first, tasks, offset, _ in self._records:
            self._gaps += range(position, first)
            missing += islice(items, first - position)
            found = b"".join(map(fingerprint, islice(items, tasks)))
            if found != (expected := self._bytes(offset, SIZE * tasks)):
                same = takewhile(bool, map(eq, found, expected, strict=False))
                differing = first + sum(same) // SIZE
                raise self._other_items(f"item {differing:,} differs")
            position = first + tasks
        return missing

    def _other_items(self, detail: str) -> InputError:
        return InputError(
            f"{self._path} is the journal of other items: {detail}; delete it or give another name"
        )

    def _bytes(self, offset: int, length: int) -> bytes:
        with open(self._file.fileno(), "rb", closefd=False) as stream:
            stream.seek(offset)
            return stream.read(length)

    def _append(self, content: bytes) -> None:
        with write_errors(self._path):
            rest = memoryview(content)
            while rest:
                rest = rest[self._file.write(rest) :]


class _Counted:
    """An iterator whose length is known."""

    def __init__(self, items: Iterator[Any], length: int) -> None:
        self._items, self._length = items, length

    def __iter__(self) -> Iterator[Any]:
        return self._items

    def __len__(self) -> int:
        return self._length


def _pickled(results: list[Any]) -> bytes:
    """By name where possible, so that a script's classes load as the resumed script's own."""
    try:
        return pickle.dumps(results, 5)
    except pickle.PicklingError, AttributeError, TypeError:
        return cloudpickle.dumps(results, 5)

"""What the master and a worker in another process say to each other, and how it is packed."""

import pickle
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from enum import IntEnum
from typing import Any, NamedTuple

import cloudpickle

from farm.errors import FarmError

INLINE_BYTES = 6_000  # Parts up to this size travel inside a message's head.
SEPARATE_BYTES = 32_000  # An array of this size is sent from its own memory, without a copy.

ANNOUNCE_S = 0.2  # the least time between a chunk's STARTED messages

Part = Any  # anything that holds bytes


class Tag(IntEnum):
    # From the master.
    FUNCTION = 1
    CHUNK = 2
    FORGET = 3  # the function of a run that has ended, and any task of it that is running
    WELCOME = 4  # answered by HELLO, which times the round trip
    TOGETHER = 5  # a function for all ranks at once
    STOP = 6
    # From a worker.
    HELLO = 7
    ARRIVED = 8  # a large chunk
    HAS_FUNCTION = 9
    STARTED = 10  # a task that has a timeout, unless another was announced a moment ago
    ANSWER = 11
    LEAVING = 12  # The worker was told to terminate, and takes no more chunks.
    STOPPED = 13
    HANDED_BACK = 14  # the last few items of the chunk that is running


class Message(NamedTuple):
    source: int
    tag: int
    content: Any
    parts: Sequence[Part] = ()


class Terms(NamedTuple):
    """How a worker runs a function."""

    key: int
    round_trip: float
    hand_back_s: float
    timed: bool
    timeout: float | None
    pure: bool
    folder: str | None  # the master's, with its import path, for a user's function
    path: list[str]


class WorkerTraceback(Exception):
    """The cause of an error that was raised in a worker, which shows where."""


def pack(value: Any) -> list[Part]:
    """A pickle of `value`, and then the memory of its large arrays."""
    arrays: list[Part] = []

    def is_small(buffer: pickle.PickleBuffer) -> bool:
        if (memory := buffer.raw()).nbytes < SEPARATE_BYTES:
            return True
        arrays.append(memory)
        return False

    return [cloudpickle.dumps(value, 5, is_small), *arrays]


def unpack(parts: Sequence[Part]) -> Any:
    return pickle.loads(parts[0], buffers=parts[1:])


def size_of(parts: Sequence[Part]) -> int:
    return sum(map(len, parts))


def split_message(tag: int, content: Any, parts: Sequence[Part]) -> tuple[bytes, list[Part]]:
    """A message as a small head, and the large parts that follow it."""
    listed: list[bytearray | int] = []
    following, room = [], INLINE_BYTES
    for part in (pickle.dumps((int(tag), content), 5), *parts):
        if len(part) <= room:
            listed.append(bytearray(part))
            room -= len(part)
        else:
            listed.append(len(part))
            following.append(part)
    return pickle.dumps(listed, 5), following


def expect_parts(head: Part) -> tuple[list[Part], list[Part]]:
    """All parts of the message that `head` announces, and those that are yet to be filled."""
    parts, empty = pickle.loads(head), []
    for index, part in enumerate(parts):
        if isinstance(part, int):
            # NumPy, if it is loaded, neither clears new memory nor faults it in page by page.
            allocate = getattr(sys.modules.get("numpy"), "empty", None)
            parts[index] = allocate(part, "B").data if allocate else bytearray(part)
            empty.append(parts[index])
    return parts, empty


def join_message(source: int, parts: list[Part]) -> Message:
    tag, content = pickle.loads(parts[0])
    return Message(source, tag, content, parts[1:])


def pack_error(error: BaseException, where: str) -> tuple[bytes, str]:
    """The error with its own type if at all possible, and its traceback as text."""
    text = f"{where}:\n{''.join(traceback.format_exception(error)).rstrip()}"
    if isinstance(error, SystemExit):
        error = FarmError(f"the task called sys.exit({error.code!r})")
    if isinstance(error, Exception):
        for form in (error, _Rebuilt(error)):
            with suppress(Exception):
                copy = pickle.loads(packed := cloudpickle.dumps(form))
                if type(copy) is type(error) and (form is not error or str(copy) == str(error)):
                    return packed, text
    return pickle.dumps(FarmError(f"{type(error).__name__}: {error}")), text


def unpack_error(packed: bytes, text: str) -> BaseException:
    try:
        error = pickle.loads(packed)
    except Exception:  # Its class may exist only on the worker.
        error = FarmError(text.splitlines()[-1])
    error.__cause__ = WorkerTraceback(text)
    return error


def why_not_picklable(value: Any) -> str | None:
    try:
        pack(value)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


class _Rebuilt:
    """Pickles an error without its `__init__`, which often takes other arguments than `args`."""

    def __init__(self, error: Exception) -> None:
        self._error = error

    def __reduce__(self) -> tuple[Any, ...]:
        error = self._error
        arguments = [repr(value) if why_not_picklable(value) else value for value in error.args]
        state = {key: value for key, value in vars(error).items() if not why_not_picklable(value)}
        return _rebuild, (type(error), tuple(arguments), state)


def _rebuild(kind: type[Exception], arguments: tuple[Any, ...], state: dict[str, Any]) -> Exception:
    error = kind.__new__(kind, *arguments)
    error.args = arguments
    vars(error).update(state)
    return error

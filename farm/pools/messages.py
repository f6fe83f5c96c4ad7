"""What the master and a worker in another process say to each other."""

import pickle
import sys
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from farm.pools.pickling import Part

INLINE_BYTES = 6_000  # Parts up to this size travel inside a message's head.
ANNOUNCE_S = 0.2  # the least time between a chunk's STARTED messages


class Tag(IntEnum):
    # From the master.
    FUNCTION = 1
    CHUNK = 2
    FORGET = 3  # A run has ended: drop its function, and cancel its task if one is running.
    WELCOME = 4  # answered by HELLO, which times the round trip
    TOGETHER = 5  # a function for all ranks at once
    STOP = 6
    # From a worker.
    HELLO = 7
    ARRIVED = 8  # A large chunk has arrived, so the master may send another.
    HAS_FUNCTION = 9
    STARTED = 10  # A task with a timeout has begun. It is sent at most once per ANNOUNCE_S.
    ANSWER = 11
    LEAVING = 12  # The worker was told to terminate, and takes no more chunks.
    STOPPED = 13
    HANDED_BACK = 14  # The worker will not start the last few items of its current chunk.


class Message(NamedTuple):
    source: int
    tag: int
    content: Any
    parts: Sequence[Part] = ()


class TaskSettings(NamedTuple):
    """How a worker runs a function."""

    key: int
    round_trip: float
    hand_back_s: float
    timed: bool
    timeout: float | None
    pure: bool
    folder: str | None  # the master's, with its import path, for a user's function
    path: list[str]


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

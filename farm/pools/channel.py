"""Messages of any size between ranks. Nothing blocks inside MPI, whose waits spin a core."""

import os
import time
from collections import defaultdict
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from mpi4py import MPI

PART_BYTES = 1 << 30  # MPI counts are 32-bit, so longer messages travel in parts.
EAGER_S = 200e-6  # A reply this quick is worth polling for without a sleep.
LONGEST_NAP_S = 4e-3
NAP_SHARE = 1 / 32  # Of the time waited so far, which bounds what sleeping adds to any wait.
COPY_BYTES_PER_S = 500e6  # A long message moves only while both ends poll.


class Tag(IntEnum):
    PART = 0  # more of this message follows
    TASK = 1  # the function for the items that follow
    ITEM = 2
    TOGETHER = 3  # a function for all ranks at once
    STOP = 4
    RESULT = 5
    ERROR = 6
    LEAVING = 7  # the worker was told to terminate and takes no more items
    STOPPED = 8


class Message(NamedTuple):
    source: int
    tag: int
    content: bytes | bytearray


class Channel:
    """One rank's end. Under ULFM, ranks found dead are added to `failed`."""

    def __init__(self, comm: MPI.Intracomm) -> None:
        self.comm = comm
        self.failed: set[int] = set()
        self._status = MPI.Status()
        self._sending: list[MPI.Request] = []
        self._arriving: list[tuple[MPI.Request, Message]] = []
        self._parts: defaultdict[int, bytearray] = defaultdict(bytearray)
        self._copying_until = 0.0

    def send(self, rank: int, tag: Tag, content: bytes = b"") -> None:
        """Start sending. The message makes progress while this rank receives."""
        rest = memoryview(content)
        try:
            while len(rest) > PART_BYTES:
                self._sending.append(self.comm.Isend(rest[:PART_BYTES], rank, Tag.PART))
                rest = rest[PART_BYTES:]
            request = self.comm.Isend(rest, rank, tag)
            if not request.Test():
                self._sending.append(request)
                self._expect_copy(len(content))
        except MPI.Exception as error:
            self._note_failure(error)

    def receive(self, timeout: float) -> Message | None:
        """The next message, or None after `timeout` seconds."""
        if message := self._poll():
            return message
        for _ in self._naps(timeout):
            # The first probe may only drive the library's progress.
            if message := self._poll() or self._poll():
                return message
        return None

    def _naps(self, timeout: float) -> Iterator[None]:
        start = time.monotonic()
        while (waited := (now := time.monotonic()) - start) < timeout:
            copying = now < self._copying_until and (self._sending or self._arriving)
            if waited < EAGER_S or copying:
                os.sched_yield()
            else:
                time.sleep(min(waited * NAP_SHARE, LONGEST_NAP_S))
            yield

    def _expect_copy(self, size: int) -> None:
        self._copying_until = max(self._copying_until, time.monotonic()) + size / COPY_BYTES_PER_S

    def _poll(self) -> Message | None:
        try:
            if self._sending:
                self._sending = [request for request in self._sending if not request.Test()]
            if found := self.comm.Improbe(status=self._status):
                content = bytearray(self._status.Get_count())
                message = Message(self._status.source, self._status.tag, content)
                self._arriving.append((found.Irecv(content), message))
                self._expect_copy(len(content))
            return self._first_arrived() if self._arriving else None
        except MPI.Exception as error:
            self._note_failure(error)
            return None

    def _first_arrived(self) -> Message | None:
        behind = set()  # Each sender's messages keep their order.
        for position, (request, message) in enumerate(self._arriving):
            source = message.source
            if source in behind or not request.Test():
                behind.add(source)
                continue
            del self._arriving[position]
            if message.tag != Tag.PART and source not in self._parts:
                return message
            self._parts[source] += message.content
            if message.tag == Tag.PART:
                return None
            return message._replace(content=self._parts.pop(source))
        return None

    def _note_failure(self, error: MPI.Exception) -> None:
        if error.Get_error_class() not in (MPI.ERR_PROC_FAILED, MPI.ERR_PROC_FAILED_PENDING):
            raise error
        self.comm.Ack_failed()
        self.failed.update(self.comm.Get_failed().Translate_ranks(None, self.comm.Get_group()))
        self._arriving = [entry for entry in self._arriving if entry[1].source not in self.failed]

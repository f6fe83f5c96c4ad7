"""Messages of any size between ranks. Nothing waits inside MPI, whose waits spin a core."""

import os
import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from mpi4py import MPI

from farm.pools.messages import Message, expect_parts, join_message, split_message
from farm.pools.pickling import Part, size_of

PIECE_BYTES = 1 << 30  # MPI counts are 32-bit, so a longer part travels in pieces.
SPIN_S = 200e-6  # A reply this quick is worth polling for without a sleep.
SLEEP_SHARE = 1 / 32  # A sleep is this share of the wait so far, and so adds little to it.
OVERSUBSCRIBED_SHARE = 1 / 4
SHORT_SLEEP_S = 1e-3  # the longest sleep during the first second of a wait
LONGEST_SLEEP_S = 4e-3
COPY_BYTES_PER_S = 500e6  # A long message moves only while both ends poll.
HEAD, PIECE = 0, 1  # MPI's own tags
# A head ends in one byte that says whether its large parts wait for GO_AHEAD, an empty head.
SENT, HELD, GO_AHEAD = b"s", b"h", b""


@dataclass(eq=False)
class _Arrival:
    source: int
    parts: list[Part]
    empty: list[Part]
    held: bool
    requests: list[MPI.Request] | None = None  # once its parts have been asked for


class Channel:
    """One rank's end. Under ULFM, ranks that are found dead are added to `failed`."""

    def __init__(self, comm: MPI.Intracomm) -> None:
        self.comm = comm
        self.failed: set[int] = set()
        self.oversubscribed = False  # With more ranks than cores, each poll takes time from a task.
        self._status = MPI.Status()
        self._sending: list[MPI.Request] = []
        self._arriving: list[_Arrival] = []
        self._held: deque[list[Part]] = deque()
        self._copying_until = 0.0
        self._silent_since: float | None = None

    @property
    def is_moving(self) -> bool:
        """Whether a long message is under way, which needs both ends to poll."""
        return bool(self._sending or self._arriving or self._held)

    def send(
        self,
        rank: int,
        tag: int,
        content: Any = b"",
        parts: Sequence[Part] = (),
        paced: bool = False,
    ) -> None:
        """Start sending. The message makes progress while this rank receives or flushes.

        The large parts of a `paced` message to rank 0 leave only when that rank asks for them. Over
        TCP, MPI would send hundreds of kilobytes unasked, and many of those overflow a switch.
        """
        head, following = split_message(tag, content, parts)
        self._silent_since = None
        # Parts must keep their order, so none may overtake those that are held.
        if rank == 0 and following and (paced or self._held):
            self._held.append(following)
            self._start(rank, head + HELD, [])
        else:
            self._start(rank, head + SENT, following)

    def _start(self, rank: int, head: bytes | None, parts: list[Part]) -> None:
        try:
            requests = [] if head is None else [self.comm.Isend(head, rank, HEAD)]
            requests += [self.comm.Isend(piece, rank, PIECE) for piece in _pieces(parts)]
            self._sending += [request for request in requests if not request.Test()]
            self._expect_copy(parts)
        except MPI.Exception as error:
            self._note_failure(error)

    def receive(self, timeout: float) -> Message | None:
        """The next message, or None after `timeout` seconds. Each sender's keep their order."""
        # The first probe may only drive the library's progress.
        if message := self._poll() or self._poll():
            return message
        for _ in self.backoff(timeout):
            if message := self._poll() or self._poll():
                return message
        return None

    def flush(self, timeout: float = float("inf")) -> None:
        """Wait until all that was sent has left this rank."""
        for _ in self.backoff(timeout) if self._sending else ():
            try:
                self._sending = [request for request in self._sending if not request.Test()]
            except MPI.Exception as error:
                self._note_failure(error)
            if not self._sending:
                return

    def backoff(self, timeout: float) -> Iterator[None]:
        """Yield after each of a series of sleeps, which lengthen while nothing happens."""
        start = time.monotonic()
        while (now := time.monotonic()) - start < timeout:
            self._silent_since = self._silent_since or now
            waited = now - self._silent_since
            moving = self.is_moving
            copying = moving and now < self._copying_until
            if copying or (waited < SPIN_S and not self.oversubscribed):
                os.sched_yield()
            else:
                share = OVERSUBSCRIBED_SHARE if self.oversubscribed else SLEEP_SHARE
                longest = SHORT_SLEEP_S if moving or waited < 1 else LONGEST_SLEEP_S
                time.sleep(min(waited * share, longest))
            yield

    def may_fetch(self, source: int, size: int) -> bool:
        """Whether to start receiving a message's large parts now."""
        return True

    def fetched(self, source: int) -> None:
        """The large parts of a message have arrived."""

    def _expect_copy(self, parts: list[Part]) -> None:
        if parts:
            start = max(self._copying_until, time.monotonic())
            self._copying_until = start + size_of(parts) / COPY_BYTES_PER_S

    def _poll(self) -> Message | None:
        try:
            if self._sending:
                self._sending = [request for request in self._sending if not request.Test()]
            if found := self.comm.Improbe(tag=HEAD, status=self._status):
                head, source = bytearray(self._status.Get_count()), self._status.source
                found.Recv(head)
                if head == GO_AHEAD:
                    self._start(source, None, self._held.popleft())
                else:
                    self._arriving.append(_Arrival(source, *expect_parts(head), head[-1:] == HELD))
                self._silent_since = None
            return self._first_arrived() if self._arriving else None
        except MPI.Exception as error:
            self._note_failure(error)
            return None

    def _first_arrived(self) -> Message | None:
        behind = set()
        for arrival in self._arriving:
            source, empty = arrival.source, arrival.empty
            if source in behind:
                continue
            if empty and arrival.requests is None and self.may_fetch(source, size_of(empty)):
                arrival.requests = [self.comm.Irecv(into, source, PIECE) for into in _pieces(empty)]
                self._expect_copy(empty)
                if arrival.held:
                    self._start(source, GO_AHEAD, [])
            if empty and not (arrival.requests and MPI.Request.Testall(arrival.requests)):
                behind.add(source)
                continue
            if empty:
                self.fetched(source)
            self._arriving.remove(arrival)
            self._silent_since = None
            return join_message(source, arrival.parts)
        return None

    def _note_failure(self, error: MPI.Exception) -> None:
        lost = MPI.ERR_PROC_FAILED, MPI.ERR_PROC_FAILED_PENDING, MPI.ERR_IN_STATUS
        if error.Get_error_class() not in lost:
            raise error
        self.comm.Ack_failed()
        self.failed.update(self.comm.Get_failed().Translate_ranks(None, self.comm.Get_group()))
        self._arriving = [entry for entry in self._arriving if entry.source not in self.failed]


def duplicate(comm: MPI.Intracomm) -> MPI.Intracomm:
    """`comm.Dup()`, without spinning while the other ranks get there."""
    copy, request = comm.Idup()
    while not request.Test():
        time.sleep(SPIN_S)
    return copy


def _pieces(parts: list[Part]) -> Iterator[memoryview]:
    for part in parts:
        for start in range(0, len(part), PIECE_BYTES):
            yield memoryview(part)[start : start + PIECE_BYTES]

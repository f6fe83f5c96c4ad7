"""A processor on an MPI rank: its clock, its real messages, and a worker's side of a run."""

import math
import pickle
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any

from farm.errors import FarmError
from farm.pools.messages import INLINE_BYTES
from farm.studies.emulation.doorbell import TASK_DONE, Doorbell, new_doorbell
from farm.studies.emulation.messages import MASTER, Packet, Signal
from farm.studies.emulation.processor import Machine, Processor
from farm.studies.emulation.worker import Worker
lazy from farm.studies.emulation.wire import Wire

# How long a rank sleeps at most: if all its senders can wake it, and if it has to poll.
LONG_NAP_S, SHORT_NAP_S = 25e-3, 5e-4
STATE_INTERVAL_S = 0.1
STAMP_BYTES = 200  # about what a packet takes besides its data


class Tag(IntEnum):
    MODELLED = 10  # the modelled machine's own packets and signals
    READY = 11
    START = 12
    STATE = 13
    FAILED = 14
    LOG = 15  # asks for a rank's log, and holds it
    STOP = 16


@dataclass(frozen=True)
class Setup:
    machine: Machine
    scale: float
    real_tasks: bool
    watched: bool


class Endpoint:
    """A rank's messages, and its clock of the run.

    Each message carries its sender's clock, and a clock that is behind is set forward. So all
    follow the master's, and the hosts' own clocks need not agree.
    """

    def __init__(self, comm: Any, scale: float) -> None:
        self._wire, self._rank, self._scale = Wire(comm), comm.rank, scale
        self._origin = math.inf
        self._bells: list[Doorbell] = []
        self._nap = SHORT_NAP_S
        self._unread = 0  # messages that the bell has announced

    def connect(self, bells: list[Doorbell]) -> None:
        """From now on, wake each rank that is sent a message."""
        self._bells = bells
        if len({bell.host for bell in bells}) == 1:
            self._nap = LONG_NAP_S

    def start_clock(self) -> None:
        self._origin = time.monotonic()

    def wall(self) -> float:
        return time.monotonic() - self._origin

    def now(self) -> float:
        return self.wall() / self._scale

    def send(self, rank: int, tag: Tag, body: Any = None) -> None:
        self._wire.send(rank, tag, (self.wall(), body))
        if self._bells:
            self._bells[rank].ring()

    def messages(self) -> Iterator[tuple[int, int, Any]]:
        """The sender, tag and body of each message that has come."""
        for source, tag, (wall, body) in self._wire.messages():
            self._origin = min(self._origin, time.monotonic() - wall)
            if tag == Tag.FAILED:
                raise FarmError(f"rank {source} failed during the emulation: {body}")
            if tag == Tag.START:  # At once, since the next message may have to be passed on.
                self.connect(body)
            self._unread -= tag != Tag.READY  # That is sent before the bells are known.
            yield source, tag, body

    def step(self, processor: Processor) -> Iterator[tuple[int, int, Any]]:
        """Give the processor its messages, let it act, and send its own. Yield the others."""
        for source, tag, body in self.messages():
            if tag != Tag.MODELLED:
                yield source, tag, body
                continue
            for message in body:
                processor.receive(source, message)
        processor.advance(self.now())
        for rank, entries in groupby(processor.outbox, itemgetter(0)):
            for batch in _batches(message for _, message in entries):
                self.send(rank, Tag.MODELLED, batch)
        processor.outbox.clear()

    def nap(self, due: float = math.inf) -> None:
        """Sleep until a message comes, or until the modelled time `due`."""
        # A long message moves only while both of its ends poll, and any may take several polls.
        is_moving = self._unread > 0 or self._wire.leaving or self._wire.arriving
        nap = SHORT_NAP_S if is_moving else self._nap
        seconds = max(min(nap, due * self._scale - self.wall()), 0.0)
        if self._bells:
            self._unread += self._bells[self._rank].wait(seconds)
        else:
            time.sleep(seconds)


def _batches(messages: Iterable[Packet | Signal]) -> Iterator[list[Packet | Signal]]:
    """Short batches, since MPI moves a long message only after a handshake, which takes naps."""
    batch: list[Packet | Signal] = []
    room = INLINE_BYTES
    for message in messages:
        size = STAMP_BYTES + (len(message.data) if isinstance(message, Packet) else 0)
        if batch and size > room:
            yield batch
            batch, room = [], INLINE_BYTES
        batch.append(message)
        room -= size
    yield batch


def follow(setup: Setup, comm: Any) -> None:
    """Be a worker or a switch until the master says stop. Spare ranks return at once."""
    if comm.rank >= len(setup.machine.parents):
        return
    endpoint = Endpoint(comm, setup.scale)
    with ExitStack() as resources:
        try:
            bell = resources.enter_context(new_doorbell())
            # Tasks run on a thread of their own, so that the links go on working beside them.
            thread = ThreadPoolExecutor(1)
            resources.callback(thread.shutdown, cancel_futures=True)
            start = partial(_start_tasks, thread, bell) if setup.real_tasks else None
            worker = Worker(setup.machine, comm.rank, True, start)
            endpoint.send(MASTER, Tag.READY, bell)
            _serve(worker, endpoint, setup.watched)
        except Exception as error:
            endpoint.send(MASTER, Tag.FAILED, f"{type(error).__name__}: {error}")
            while all(tag != Tag.STOP for _, tag, _ in endpoint.messages()):
                endpoint.nap()


def _serve(worker: Worker, endpoint: Endpoint, watched: bool) -> None:
    shown, show_at = None, 0.0
    while Tag.STOP not in (news := {tag for _, tag, _ in endpoint.step(worker)}):
        if Tag.LOG in news:
            endpoint.send(MASTER, Tag.LOG, worker.log)
        if watched and endpoint.wall() >= show_at:
            show_at = endpoint.wall() + STATE_INTERVAL_S
            if (state := worker.state(endpoint.now())) != shown:
                endpoint.send(MASTER, Tag.STATE, shown := state)
        endpoint.nap(worker.due())


def _start_tasks(
    thread: ThreadPoolExecutor, bell: Doorbell, data: bytes, broadcast: bytes
) -> Future[bytes]:
    future = thread.submit(_run_tasks, data, broadcast)
    future.add_done_callback(lambda _: bell.ring(TASK_DONE))
    return future


def _run_tasks(data: bytes, broadcast: bytes) -> bytes:
    """The function comes with the items, unless it came with the broadcast before them."""
    packed_function, items = pickle.loads(data)
    function = pickle.loads(packed_function or broadcast)
    return pickle.dumps([*map(function, items)], protocol=5)

"""A processor on an MPI rank: its clock, its real messages, and a worker's side of a run."""

import math
import pickle
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from enum import IntEnum
from itertools import groupby
from operator import itemgetter
from typing import Any

from farm.errors import FarmError
from farm.studies.emulation.messages import MASTER
from farm.studies.emulation.processor import Machine, Processor
from farm.studies.emulation.worker import Worker

# A rank polls, because MPI's own waits spin a core. It sleeps for longer while nothing happens.
SHORTEST_NAP_S, LONGEST_NAP_S, NAP_SHARE = 3e-4, 2e-3, 1 / 50
STATE_INTERVAL_S = 0.1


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
        from farm.pools.channel import Channel  # It loads the MPI library.

        self._channel, self._scale = Channel(comm), scale
        self._origin = math.inf
        self._active_at = time.monotonic()

    def start_clock(self) -> None:
        self._origin = time.monotonic()

    def wall(self) -> float:
        return time.monotonic() - self._origin

    def now(self) -> float:
        return self.wall() / self._scale

    def send(self, rank: int, tag: Tag, body: Any = None) -> None:
        self._channel.send(rank, tag, pickle.dumps((self.wall(), body), protocol=5))

    def messages(self) -> Iterator[tuple[int, int, Any]]:
        """The sender, tag and body of each message that has come."""
        while message := self._channel.receive(0):
            self._active_at = time.monotonic()
            wall, body = pickle.loads(message.content)
            self._origin = min(self._origin, self._active_at - wall)
            yield message.source, message.tag, body
        if self._channel.failed:
            raise FarmError(f"rank {min(self._channel.failed)} was lost during the emulation")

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
            self.send(rank, Tag.MODELLED, [message for _, message in entries])
        processor.outbox.clear()

    def nap(self, due: float = math.inf) -> None:
        quiet = time.monotonic() - self._active_at
        nap = min(max(quiet * NAP_SHARE, SHORTEST_NAP_S), LONGEST_NAP_S)
        time.sleep(max(min(nap, due * self._scale - self.wall()), SHORTEST_NAP_S / 4))


def follow(setup: Setup, comm: Any) -> None:
    """Be a worker or a switch until the master says stop. Spare ranks return at once."""
    if comm.rank >= len(setup.machine.parents):
        return
    endpoint = Endpoint(comm, setup.scale)
    # Tasks run on a thread of their own, so that the links go on working beside them.
    with ThreadPoolExecutor(1) as thread:

        def start(data: bytes, broadcast: bytes) -> Future[bytes]:
            return thread.submit(_run_task, data, broadcast)

        worker = Worker(setup.machine, comm.rank, True, start if setup.real_tasks else None)
        endpoint.send(MASTER, Tag.READY)
        try:
            _serve(worker, endpoint, setup.watched)
        except Exception as error:
            endpoint.send(MASTER, Tag.FAILED, f"{type(error).__name__}: {error}")
            while all(tag != Tag.STOP for _, tag, _ in endpoint.messages()):
                endpoint.nap()
        thread.shutdown(cancel_futures=True)


def _serve(worker: Worker, endpoint: Endpoint, watched: bool) -> None:
    shown, show_at = None, 0.0
    while Tag.STOP not in (tags := [tag for _, tag, _ in endpoint.step(worker)]):
        if Tag.LOG in tags:
            endpoint.send(MASTER, Tag.LOG, worker.log)
        if watched and endpoint.wall() >= show_at:
            show_at = endpoint.wall() + STATE_INTERVAL_S
            if (state := worker.state(endpoint.now())) != shown:
                endpoint.send(MASTER, Tag.STATE, shown := state)
        endpoint.nap(worker.due())


def _run_task(data: bytes, broadcast: bytes) -> bytes:
    """The function comes with the items, unless it came with the broadcast before them."""
    packed_function, items = pickle.loads(data)
    function = pickle.loads(packed_function or broadcast)
    return pickle.dumps([*map(function, items)], protocol=5)

"""A rank that serves the master."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from mpi4py import MPI

from farm.cluster.rank import allowed_cores
from farm.pools.channel import Channel, duplicate
from farm.pools.messages import Message, Tag
from farm.pools.network import delivery_timeout, next_in_tree
from farm.pools.pickling import Part, size_of, unpack
from farm.pools.schedule import LONG_ROUND_TRIP_S
from farm.pools.signals import told_to_stop
from farm.pools.worker import CANCEL_SIGNAL, Worker, limit_threads

MASTER = 0
LISTEN_INTERVAL_S = 0.1  # during a long task
CLEAN_UP_S = 0.5  # for a cancelled task, before the rank ends without it


class RankWorker:
    """The main thread runs the tasks. During a long one, a second thread listens to the master."""

    def __init__(self, channel: Channel, abandon: Callable[[], None] | None = None) -> None:
        """`abandon` ends the process, when the job is over and a task will not stop."""
        self._channel, self._abandon = channel, abandon
        self._threaded = MPI.Query_thread() == MPI.THREAD_MULTIPLE
        self._worker = Worker(f"on rank {channel.comm.rank}", self._reply, self._threaded)
        self._inbox: deque[Message] = deque()  # messages that were received before their turn
        self._listening = threading.Lock()  # held by the thread that may use the channel
        self._chunks = 0
        self._threads = 0  # for numerical libraries, until that limit has been set
        self._distant = self._prefetching = self._served = False

    def serve(self) -> None:
        """Work until the master says stop."""
        self._listening.acquire()
        if self._threaded:
            threading.Thread(target=self._listen_during_tasks, daemon=True).start()
        self._introduce()
        while True:
            message = self._inbox.popleft() if self._inbox else self._receive(0.5)
            if message and message.tag == Tag.STOP:
                self._served = True
                return
            if message:
                self._handle(message)
            del message  # Its parts may be large.

    def sign_off(self) -> None:
        """Sleep until all ranks have stopped, since MPI_Finalize would spin while it waits."""
        self._channel.send(MASTER, Tag.STOPPED)
        while not ((message := self._receive(0.5)) and message.tag == Tag.STOP):
            pass

    def _receive(self, timeout: float) -> Message | None:
        message = self._channel.receive(timeout)
        if MASTER in self._channel.failed:
            os._exit(1)
        if message and message.tag == Tag.CHUNK and message.content[1]:
            self._channel.send(MASTER, Tag.ARRIVED)
        return message

    def _introduce(self) -> None:
        self._channel.send(MASTER, Tag.HELLO, (os.uname().nodename, allowed_cores()))

    def _handle(self, message: Message) -> None:
        if message.tag == Tag.CHUNK:
            self._run(message.content[0], message.parts)
        elif message.tag == Tag.FUNCTION:
            self._worker.keep(message.content[0], message.parts)
            if message.content[1]:
                self._pass_on(message)
        elif message.tag == Tag.FORGET:
            self._worker.forget(message.content)
        elif message.tag == Tag.WELCOME:
            self._threads, self._channel.oversubscribed, self._distant = message.content
            self._channel.send(MASTER, Tag.HELLO)
        elif message.tag == Tag.TOGETHER:
            unpack(message.parts)(duplicate(self._channel.comm))
            self._channel.send(MASTER, Tag.HELLO)

    def _run(self, key: int, parts: Sequence[Part]) -> None:
        if told_to_stop():
            return self._channel.send(MASTER, Tag.LEAVING)
        if self._threads and not self._worker.settings(key).pure:
            limit_threads(self._threads)
            self._threads = 0
        self._chunks += 1
        self._prefetching = self._worker.settings(key).round_trip >= LONG_ROUND_TRIP_S
        self._listening.release()
        try:
            self._worker.answer(key, parts)
        finally:
            self._listening.acquire()

    def _reply(self, tag: Tag, content: Any, parts: Sequence[Part]) -> None:
        if self._prefetching:  # The next task may change a result before it has left.
            parts = [bytes(part) for part in parts]
        # A prefetching rank goes on to its next task, and would not hear that its turn has come.
        paced = self._distant and not self._prefetching
        with self._listening:
            self._channel.send(MASTER, tag, content, parts, paced)

    def _pass_on(self, message: Message) -> None:
        """Forward shared data to this rank's children in the broadcast tree."""
        settings, nodes = message.content
        for rank in {message.source, MASTER}:
            self._channel.send(rank, Tag.HAS_FUNCTION, settings.key)
        for child, awaited in next_in_tree(self._channel.comm.rank, nodes):
            # Only a node's first rank needs the tree, and the others get just enough to reply.
            tree = nodes if awaited else [[MASTER]]
            self._channel.send(child, Tag.FUNCTION, (settings, tree), message.parts)
            deadline = time.monotonic() + delivery_timeout(size_of(message.parts))
            while awaited and time.monotonic() < deadline and child not in self._channel.failed:
                if (news := self._receive(LISTEN_INTERVAL_S)) and news.source == child:
                    break
                if news:
                    self._inbox.append(news)

    def _listen_during_tasks(self) -> None:
        """Cancel a user's task when its run has ended, and any task when the job has."""
        seen, cancel_at, ending = -1, float("inf"), False
        while not self._served:
            time.sleep(LISTEN_INTERVAL_S)
            lasting, seen = seen == self._chunks, self._chunks
            if not (lasting and self._listening.acquire(blocking=False)):
                continue
            try:
                running = self._worker.running
                while message := self._receive(0):
                    self._inbox.append(message)
                for message in self._inbox:
                    if message.tag == Tag.STOP and not ending:
                        ending, cancel_at = True, time.monotonic() + message.content
                    forgotten = running and message.tag == Tag.FORGET and not running.pure
                    if forgotten and running and message.content == running.key:
                        _cancel_task()
                if time.monotonic() > cancel_at + CLEAN_UP_S and self._abandon:
                    self.sign_off()
                    self._abandon()
                if time.monotonic() >= cancel_at:
                    _cancel_task()
            finally:
                self._listening.release()


def _cancel_task() -> None:
    signal.pthread_kill(threading.main_thread().ident or 0, CANCEL_SIGNAL)

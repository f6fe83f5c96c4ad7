"""The worker's end of the MPI pool: run items in the order they come, and answer each."""

import os
import pickle
import time
import traceback
from collections.abc import Callable
from typing import Any

from farm.errors import FarmError
from farm.pools.channel import Channel, Message, Tag

MASTER = 0


class Worker:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._packed_task: bytes | bytearray = b""
        self._task: Callable[[Any], Any] | None = None
        self._leaving = False

    def serve(self) -> None:
        """Work until the master says stop."""
        while True:
            message = self._channel.receive(timeout=0.5)
            if MASTER in self._channel.failed:
                os._exit(1)
            if message is None:
                continue
            if message.tag == Tag.STOP:
                return
            if message.tag == Tag.TASK:
                self._packed_task, self._task = message.content, None
            else:
                self._channel.send(MASTER, *self._answer(message))

    def _answer(self, message: Message) -> tuple[Tag, bytes]:
        if self._leaving:
            return Tag.LEAVING, b""
        try:
            return Tag.RESULT, self._run(message)
        except (Exception, SystemExit) as error:
            return Tag.ERROR, _pack_error(error, self._channel.comm.rank)

    def _run(self, message: Message) -> bytes:
        item = pickle.loads(message.content)
        if message.tag == Tag.TOGETHER:
            item(self._channel.comm.Dup())
            return pickle.dumps((None, 0.0))
        self._task = self._task or pickle.loads(self._packed_task)
        start = time.perf_counter()
        result = self._task(item)
        return pickle.dumps((result, time.perf_counter() - start), protocol=5)

    def leave(self, number: int, frame: object) -> None:
        """Finish the task in hand and take no other. The master ends the job.

        Raising here could cut an import of compiled code in half, which crashes the rank later.
        """
        self._leaving = True


def _pack_error(error: BaseException, rank: int) -> bytes:
    """The error itself if it survives pickling, so that callers catch the same on any pool."""
    where = f"On rank {rank}:\n{''.join(traceback.format_tb(error.__traceback__))}"
    try:
        copy = pickle.loads(pickle.dumps(error))
    except Exception:
        copy = None
    if not isinstance(copy, Exception):
        copy = FarmError(f"{type(error).__name__}: {error}")
    copy.add_note(where)
    return pickle.dumps(copy)

"""Messages between the master and a local process, and that process's main loop."""

import fcntl
import mmap
import os
import signal
import socket
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle
from typing import IO, Any

from farm.pools.messages import Message, Tag, expect_parts, join_message, split_message
from farm.pools.pickling import Part
from farm.pools.schedule import CHUNK_BYTES
from farm.pools.worker import Worker, limit_threads

ALIGNMENT = 64


def new_pipe() -> tuple[Connection, Connection]:
    """Both ends of a pipe that holds a whole chunk, so that its writer need not wait."""
    ends = socket.socketpair()
    for end in ends:
        end.setblocking(True)  # whatever default timeout the program has set
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, CHUNK_BYTES)
    return Connection(ends[0].detach()), Connection(ends[1].detach())


def write_message(pipe: Connection, tag: Tag, content: Any, parts: Sequence[Part] = ()) -> None:
    head, following = split_message(tag, content, parts)
    pipe.send_bytes(head)
    for part in following:
        rest = memoryview(part)
        while rest:
            rest = rest[os.write(pipe.fileno(), rest) :]


def read_message(pipe: Connection, source: int) -> Message:
    parts, empty = expect_parts(pipe.recv_bytes())
    for part in empty:
        rest = memoryview(part)
        while rest:
            if not (count := os.readv(pipe.fileno(), [rest])):
                raise EOFError
            rest = rest[count:]
    return join_message(source, parts)


def write_shared(parts: Sequence[Part]) -> tuple[IO[bytes], list[slice]]:
    """A file without a name that holds `parts`, and where each lies. It cannot be left behind."""
    if hasattr(os, "memfd_create"):
        file: IO[bytes] = os.fdopen(os.memfd_create("farm"), "wb")
    else:
        file = tempfile.TemporaryFile()  # noqa: SIM115
    places = []
    for part in parts:
        file.write(bytes(-file.tell() % ALIGNMENT))
        places.append(slice(file.tell(), file.tell() + len(part)))
        file.write(part)
    file.flush()
    return file, places


def _read_shared(pipe: Connection, places: list[slice]) -> list[Part]:
    """All workers read the same memory. One that writes to a page gets its own copy of it."""
    with os.fdopen(recv_handle(pipe), "rb") as file:
        memory = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    return [memory[place] for place in places]


def serve(pipe: Connection, lifeline: Connection) -> None:
    """Run chunks until the master closes the pipe."""
    _end_with_master(lifeline)
    os.set_inheritable(pipe.fileno(), False)
    worker = Worker(f"in worker process {os.getpid()}", partial(write_message, pipe))
    with suppress(EOFError, ConnectionError):
        write_message(pipe, Tag.HELLO, None)
        while True:
            _handle(worker, pipe, read_message(pipe, 0))


def _handle(worker: Worker, pipe: Connection, message: Message) -> None:
    if message.tag == Tag.CHUNK:
        worker.answer(message.content[0], message.parts)
    elif message.tag == Tag.FUNCTION:
        settings, places = message.content
        worker.keep(settings, _read_shared(pipe, places) if places else message.parts)
    elif message.tag == Tag.FORGET:
        worker.forget(message.content)
    elif message.tag == Tag.WELCOME:
        environment, threads = message.content
        os.environ.clear()
        os.environ.update(environment)
        limit_threads(threads)


def _end_with_master(lifeline: Connection) -> None:
    """Have the system kill this process and its children when the master ends, however it does.

    Nothing is ever written to the lifeline, so its only event is that the master's end closes.
    A group of its own also keeps the terminal's Ctrl-C for the master to handle.
    """
    os.setpgid(0, 0)
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # Tasks may still print to that terminal.
    number = lifeline.fileno()
    os.set_inheritable(number, False)
    fcntl.fcntl(number, fcntl.F_SETOWN, -os.getpid())
    if hasattr(fcntl, "F_SETSIG"):
        fcntl.fcntl(number, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(number, fcntl.F_SETFL, os.O_ASYNC)

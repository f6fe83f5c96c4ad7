"""A pool of local processes, which loky starts and which are kept between runs.

Loky's own executor ends all workers when one dies, and cannot say which task that one held. Tasks
that run at most once need both, so each process here has a pipe of its own.
"""

import os
import select
import signal
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from multiprocessing import Pipe, util
from multiprocessing.reduction import send_handle
from typing import IO, Any

from loky.backend.process import LokyProcess

from farm.cluster.rank import granted_cores
from farm.errors import FarmError
from farm.pools.base import Rules
from farm.pools.messages import Message, Tag
from farm.pools.pickling import Part
from farm.pools.pipes import new_pipe, read_message, serve, write_message, write_shared
from farm.pools.reloads import ReloadWatcher
from farm.pools.remote import RemoteGroup, RemotePool, Slot
from farm.pools.run import WATCH_INTERVAL_S
from farm.pools.worker import CANCEL_SIGNAL, thread_limits

MAX_PROCESSES = 1024
SHARED_BYTES = 100_000  # A function of this size goes into memory that all workers map.
CLEAN_UP_S = 0.5  # for a cancelled task or an idle worker to end, before it is killed


def process_pool() -> ProcessPool:
    """This process's own pool. A forked child must not talk to its parent's workers."""
    return _pool_of(os.getpid())


@cache
def _pool_of(process: int) -> ProcessPool:
    return ProcessPool()


class _Child:
    def __init__(self, variables: dict[str, str], threads: int) -> None:
        self.environment, self.ready = (variables, threads), False
        self.pipe, far_end = new_pipe()
        watched, self.lifeline = Pipe(duplex=False)
        with far_end, watched:
            limits = thread_limits(threads)
            self.process = LokyProcess(target=serve, args=(far_end, watched), env=limits)
            self.process.start()

    def end(self, grace_s: float) -> str:
        """End the process and all that it started, and say how it ended."""
        self.pipe.close()
        self.process.join(grace_s)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        if self.process.is_alive():  # It may not have made its group yet.
            os.kill(self.process.pid, signal.SIGKILL)
        self.process.join()
        self.lifeline.close()
        if (status := self.process.exitcode or 0) >= 0:
            return f"exited with status {status}"
        cause = ", perhaps for lack of memory" if -status == signal.SIGKILL else ""
        return f"was killed by {_signal_name(-status)}{cause}"


class ProcessPool(RemotePool):
    """Has one process per core, or as many as a run's rules ask for."""

    def __init__(self) -> None:
        super().__init__()
        self.workers = granted_cores()
        self._children: dict[Slot, _Child] = {}
        self._by_pipe: dict[int, Slot] = {}
        self._pipes = select.poll()
        self._readable: deque[int] = deque()
        self._shared: dict[int, tuple[IO[bytes], list[slice]]] = {}
        self._environment: tuple[dict[str, str], int] = {}, 1
        self._reloads = ReloadWatcher()
        # Unlike atexit, this runs before multiprocessing waits for its children.
        util.Finalize(None, self.shut_down, exitpriority=10)

    def group(self, task: Callable[[Any], Any], rules: Rules, tasks: int) -> RemoteGroup:
        group = RemoteGroup(self, task, rules)
        wanted = rules.workers or self.workers
        group.workers = min(wanted, tasks)
        with self.lock:
            self._environment = dict(os.environ), max(1, self.workers // wanted)
            while len(self.slots) < group.workers:
                self.add_slot()
            self.watch(time.monotonic())
            if self._reloads.saw_a_reload():  # The workers would go on running the old code.
                for slot in [slot for slot in self._children if not slot.assigned]:
                    self._end(slot, CLEAN_UP_S)
            start = time.perf_counter()
            children = [self._child(slot) for slot in self.slots[: group.workers]]
            while not all(child.ready for child in children):
                self.listen(WATCH_INTERVAL_S)
                if any(child.pipe.closed for child in children):
                    raise FarmError("a worker process ended while it was starting")
            self.starting_s += time.perf_counter() - start
        return group

    def _child(self, slot: Slot) -> _Child:
        if slot not in self._children:
            self._children[slot] = child = _Child(*self._environment)
            self._by_pipe[child.pipe.fileno()] = slot
            self._pipes.register(child.pipe, select.POLLIN)
        return self._children[slot]

    def _end(self, slot: Slot, grace_s: float = 0.0) -> None:
        """End a slot's process. The next chunk for that slot starts another."""
        child = self._children.pop(slot)
        self._pipes.unregister(child.pipe)
        del self._by_pipe[child.pipe.fileno()]
        self._readable.clear()
        self.take_back(slot, f"the worker process {child.end(grace_s)}", gone=False)

    give_up_on = _end

    def post(self, slot: Slot, tag: Tag, content: Any, parts: Sequence[Part] = ()) -> None:
        if child := self._children.get(slot):
            try:
                write_message(child.pipe, tag, content, parts)
            except ConnectionError:
                pass  # The next read reports the worker's death.
            except BaseException:  # Ctrl-C has left half a message in the pipe.
                self._end(slot)
                raise

    def post_function(self, slot: Slot, group: RemoteGroup) -> None:
        child, key = self._child(slot), group.settings.key
        if child.environment != self._environment:
            child.environment = self._environment
            self.post(slot, Tag.WELCOME, self._environment)
        if group.shared_bytes < SHARED_BYTES:
            return super().post_function(slot, group)
        if key not in self._shared:
            self._shared[key] = write_shared(group.function)
        file, places = self._shared[key]
        self.post(slot, Tag.FUNCTION, (group.settings, places))
        with suppress(ConnectionError):
            send_handle(child.pipe, file.fileno(), child.process.pid)

    def next_message(self, timeout: float) -> Message | None:
        if not self._readable:
            self._readable.extend(pipe for pipe, _ in self._pipes.poll(1000 * timeout))
        if not self._readable:
            return None
        slot, start = self._by_pipe[self._readable.popleft()], time.perf_counter()
        try:
            message = read_message(self._children[slot].pipe, slot.number)
        except EOFError, ConnectionError:
            self._end(slot, CLEAN_UP_S)
            return None
        except BaseException:
            self._end(slot)
            raise
        self._children[slot].ready = True
        self.reading_s += time.perf_counter() - start
        return message

    def watch(self, now: float) -> None:
        super().watch(now)
        # A task's own child may hold the pipe open after the worker has died.
        for slot, child in list(self._children.items()):
            if not child.process.is_alive() and not (slot.assigned and child.pipe.poll()):
                self._end(slot)

    def release(self, group: RemoteGroup) -> None:
        def busy() -> list[Slot]:
            return [
                slot
                for slot in self._children
                if any(each.group is group for each in slot.assigned)
            ]

        deadline = time.monotonic() + CLEAN_UP_S
        while (slots := busy()) and time.monotonic() < deadline:
            for slot in slots:
                if self._children[slot].ready:
                    os.kill(self._children[slot].process.pid, CANCEL_SIGNAL)
            self.listen(WATCH_INTERVAL_S)
        for slot in busy():
            self._end(slot)
        super().release(group)
        if shared := self._shared.pop(group.settings.key, None):
            shared[0].close()

    def shut_down(self) -> None:
        children, self._children = self._children, {}
        for child in children.values():
            child.pipe.close()
        deadline = time.monotonic() + CLEAN_UP_S
        for slot, child in children.items():
            child.end(0.0 if slot.assigned else max(0.0, deadline - time.monotonic()))


def _signal_name(number: int) -> str:
    with suppress(ValueError):
        return signal.Signals(number).name
    return f"signal {number}"

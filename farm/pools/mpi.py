"""The pool of MPI ranks, as the master sees it."""

import os
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from mpi4py import MPI

from farm.cluster.rank import allowed_cores
from farm.errors import FarmError
from farm.pools.base import Chunk, Rules
from farm.pools.channel import duplicate
from farm.pools.messages import Message, Tag
from farm.pools.network import Nodes, PacedChannel, Window, delivery_timeout, next_in_tree
from farm.pools.pickling import Part, pack, size_of
from farm.pools.remote import Assignment, RemoteGroup, RemotePool, Slot
from farm.pools.run import WATCH_INTERVAL_S
from farm.pools.schedule import LARGE_BYTES
from farm.pools.tasks import run_chunk

# A pure task is copied to an idle worker after this long, or after a multiple of the slowest chunk
# so far if that is longer. The first answer wins, so a slow healthy task costs only the copy.
DEADLINE_S = 5.0
DEADLINE_FACTOR = 4
PINGS = 8


class MpiPool(RemotePool):
    """Ranks 1 and up of a communicator. Lower `workers` to use only the first few of them."""

    def __init__(self, comm: MPI.Intracomm) -> None:
        super().__init__()
        self.channel = PacedChannel(comm)
        self.ranks = comm.size
        self.workers = self.ranks - 1
        self.dismissed = False
        self.cores: dict[int, set[tuple[str, int]]] = {}  # by rank: where it may run
        for _ in range(self.workers):
            self.add_slot()
        self._outgoing = Window(0.0)
        self._awaited: set[int] = set()  # ranks whose HELLO or HAS_FUNCTION is due
        self._stand_in: threading.Thread | None = None
        self._by_hand: RemoteGroup | None = None

    @cached_property
    def nodes(self) -> Nodes:
        """The ranks of each node, the master's first. This also times the round trip."""
        while any(slot.number + 1 not in self.cores for slot in self.slots if not slot.gone):
            self.listen(WATCH_INTERVAL_S)
        hosts: dict[str, list[int]] = defaultdict(list, {os.uname().nodename: [0]})
        for rank, cores in sorted(self.cores.items()):
            hosts[min(cores)[0]].append(rank)
        nodes = list(hosts.values())
        own_cores = {(os.uname().nodename, core) for core in allowed_cores()}
        for node in nodes:
            workers = [rank for rank in node if rank]
            cores = set().union(*(self.cores[rank] for rank in workers))
            self.channel.oversubscribed = len(nodes) == 1 and len(node) > len(cores | own_cores)
            for rank in workers:
                threads = max(1, min(len(self.cores[rank]), len(cores) // len(workers)))
                self.channel.send(
                    rank, Tag.WELCOME, (threads, self.channel.oversubscribed, 0 not in node)
                )
        self._await(set(self.cores), delivery_timeout(0))
        if distant := {rank for node in nodes[1:] for rank in node}:
            self.round_trip = self._ping(max(distant), threads)
            self.channel.distant = distant
            self.channel.incoming, self._outgoing = Window(self.round_trip), Window(self.round_trip)
        return nodes

    def _ping(self, rank: int, threads: int) -> float:
        times: list[float] = []
        while len(times) < PINGS and (not times or sum(times) < 0.05):
            start = time.perf_counter()
            self.channel.send(rank, Tag.WELCOME, (threads, self.channel.oversubscribed, True))
            self._await({rank}, delivery_timeout(0))
            times.append(time.perf_counter() - start)
        return min(times)

    def _await(self, ranks: set[int], seconds: float, among: set[int] | None = None) -> None:
        """Listen until `ranks` have reported, or until none has for `seconds`."""
        self._awaited = ranks if among is None else among
        left, deadline = len(self._awaited), time.monotonic() + seconds
        while ranks & self._awaited - self.channel.failed and time.monotonic() < deadline:
            self.listen(WATCH_INTERVAL_S)
            if len(self._awaited) < left:
                left, deadline = len(self._awaited), time.monotonic() + seconds

    def group(self, task: Callable[[Any], Any], rules: Rules, tasks: int) -> _Ranks:
        with self.lock:
            start, nodes = time.perf_counter(), self.nodes
            self.starting_s += time.perf_counter() - start
            return _Ranks(self, task, rules, nodes, tasks)

    def broadcast(self, group: RemoteGroup, nodes: Nodes, tasks: int) -> None:
        """Send a large function along the tree. A busy worker gets it with its first chunk."""
        free = [slot for slot in self.slots[: group.workers] if not slot.assigned and not slot.gone]
        awaited = {slot.number + 1 for slot in free[:tasks]}
        members = ([rank for rank in node if rank in awaited or not rank] for node in nodes)
        tree, seconds = [node for node in members if node], delivery_timeout(group.shared_bytes)
        reached = set(awaited)
        for child, is_distant in next_in_tree(0, tree):
            content = group.settings, tree if is_distant else [[0]]
            self.channel.send(child, Tag.FUNCTION, content, group.function)
            if is_distant:
                self._await({child}, seconds, awaited)
        self._await(awaited, seconds)
        for rank in reached - awaited:
            self.slots[rank - 1].functions.add(group.settings.key)

    def post(self, slot: Slot, tag: Tag, content: Any, parts: Sequence[Part] = ()) -> None:
        if not self.dismissed:
            self.channel.send(slot.number + 1, tag, content, parts)

    def post_chunk(self, slot: Slot, key: int, parts: Sequence[Part]) -> None:
        is_large = slot.number + 1 in self.channel.distant and size_of(parts) >= LARGE_BYTES
        paced = is_large and len(slot.assigned) == 1  # A busy worker could not acknowledge it.
        if paced:
            self._outgoing.begin(slot.number + 1, size_of(parts))
        self.post(slot, Tag.CHUNK, (key, paced), parts)

    def may_send(self, slot: Slot, group: RemoteGroup) -> bool:
        paced = group.last_size >= LARGE_BYTES and slot.number + 1 in self.channel.distant
        return not paced or self._outgoing.is_open()

    def next_message(self, timeout: float) -> Message | None:
        message = self.channel.receive(timeout)
        for rank in self.channel.failed:
            self._lose(self.slots[rank - 1], f"rank {rank} was killed")
        return message and message._replace(source=message.source - 1)

    def handle(self, slot: Slot, message: Message) -> None:
        rank = slot.number + 1
        if message.tag == Tag.ARRIVED:
            self._outgoing.end(rank)
        elif message.tag == Tag.HELLO and message.content:
            host, cores = message.content
            self.cores[rank] = {(host, core) for core in cores}
        elif message.tag in (Tag.HELLO, Tag.HAS_FUNCTION):
            self._awaited.discard(rank)
        elif message.tag == Tag.LEAVING:
            self._lose(slot, None)
        else:
            super().handle(slot, message)

    def _lose(self, slot: Slot, reason: str | None) -> None:
        if not slot.gone:
            print(f"farm: rank {slot.number + 1} was lost; the others go on", file=sys.stderr)
            self.take_back(slot, reason, gone=True)
            self._outgoing.end(slot.number + 1)
            self.channel.incoming.end(slot.number + 1)

    def give_up_on(self, slot: Slot) -> None:
        """MPI cannot end one rank, so this one gets no work until its task returns."""

    def watch(self, now: float) -> None:
        """Copy the pure chunks that are overdue."""
        super().watch(now)
        for assignment in [assignment for slot in self.slots for assignment in slot.assigned]:
            group = assignment.group
            if (
                not isinstance(group, _Ranks)
                or not group.settings.pure
                or assignment.closed
                or group.closed
            ):
                continue
            # Doubling keeps one long task from spreading over every idle worker.
            if now - assignment.issued_at < _deadline(group) * 2 ** (assignment.copies - 1):
                continue
            if slot := self.free_slot(group, 1):
                self.issue(slot, assignment, pack(assignment.chunk.items))
            elif self.needs_stand_in(group):
                self._stand_in_for(assignment)

    def needs_stand_in(self, group: RemoteGroup) -> bool:
        """Whether every worker is lost or long overdue, so that the master must run the tasks."""
        overdue = time.monotonic() - 2 * _deadline(group) if group.settings.pure else 0.0
        for slot in self.slots[: group.workers]:
            held = slot.assigned[0] if slot.assigned else None
            if not (slot.gone or (held and (held.closed or held.issued_at < overdue))):
                return False
        return not (self._stand_in and self._stand_in.is_alive())

    def place(self, assignment: Assignment, parts: Sequence[Part], depth: int) -> None:
        if not self.needs_stand_in(assignment.group):
            return super().place(assignment, parts, depth)
        if not assignment.group.settings.pure:
            raise FarmError("no rank is left to work: each was lost, or is stuck past a timeout")
        self._stand_in_for(assignment)

    def _stand_in_for(self, assignment: Assignment) -> None:
        """Run a chunk on a thread of the master."""

        def work(task: Callable[[Any], Any], items: list[Any]) -> None:
            answer = run_chunk(task, items, float("inf"), timed=True)
            with self.lock:
                assignment.close(0, answer)

        arguments = assignment.group.task, assignment.chunk.items
        self._stand_in = threading.Thread(target=work, args=arguments, daemon=True)
        self._stand_in.start()

    def submit[Item, Result](self, worker: int, task: Callable[[Item], Result], item: Item) -> None:
        """Send one item to worker 0, 1, ..., for a measurement. `collect` returns the answers."""
        group = self._by_hand
        if group is None or group.task is not task:
            _ = self.nodes
            self._by_hand = RemoteGroup(self, task, Rules(pure=True, timed=False))
            if group:  # Answers to the earlier task may still be due.
                self._by_hand.inbox = group.inbox
                self.release(group)
            group = self._by_hand
        self.issue(self.slots[worker], Assignment(group, Chunk(0, [item])), pack([item]))

    def collect(self) -> tuple[int, Any]:
        """The next answer to `submit`, as (worker, result)."""
        assert self._by_hand
        while not (arrived := self._by_hand.receive(WATCH_INTERVAL_S)):
            pass
        if (answer := arrived[1]).unpickle:
            answer.unpickle(answer)
        if answer.errors:
            raise answer.errors[0]
        if not answer.results:
            raise FarmError(f"rank {answer.worker + 1} was lost during a measurement")
        return answer.worker, answer.results[0]

    def on_every_rank[Result](self, function: Callable[[MPI.Intracomm], Result]) -> Result:
        """Call `function(comm)` on all ranks together, and return the master's value."""
        self.drain()
        if lost := [slot.number + 1 for slot in self.slots if slot.gone]:
            raise FarmError(f"this needs every rank, but rank {lost[0]} was lost")
        parts = pack(function)
        for slot in self.slots:
            self.post(slot, Tag.TOGETHER, None, parts)
        self.channel.flush()
        result = function(duplicate(self.channel.comm))
        self._await(set(range(1, self.ranks)), float("inf"))
        return result

    def drain(self) -> None:
        """Wait for copies of finished tasks that are still running, before a measurement."""
        _ = self.nodes
        while any(slot.assigned for slot in self.slots):
            self.listen(WATCH_INTERVAL_S)

    def dismiss(self, grace_s: float, timeout: float) -> set[int]:
        """Stop the workers, whose tasks get `grace_s`. Return the ranks that do not answer."""
        self.dismissed, channel = True, self.channel
        channel.distant = set()
        workers = set(range(1, self.ranks))
        for rank in workers - channel.failed:
            channel.send(rank, Tag.STOP, grace_s)
        awaited, deadline = set(workers), time.monotonic() + timeout
        while awaited - channel.failed:
            if (message := channel.receive(WATCH_INTERVAL_S)) and message.tag == Tag.STOPPED:
                awaited.discard(message.source)
            elif time.monotonic() > deadline:
                return awaited - channel.failed
        for rank in workers - channel.failed:
            channel.send(rank, Tag.STOP, 0.0)
        return set()


class _Ranks(RemoteGroup):
    pool: MpiPool

    def __init__(
        self, pool: MpiPool, task: Callable[[Any], Any], rules: Rules, nodes: Nodes, tasks: int
    ) -> None:
        super().__init__(pool, task, rules)
        self._unshared = (nodes, tasks) if self.shared_bytes >= LARGE_BYTES else None

    def has_room(self, depth: int) -> bool:
        with self.pool.lock:
            if self._unshared:
                start = time.perf_counter()
                self.pool.broadcast(self, *self._unshared)
                self._unshared, self.waited_s = None, time.perf_counter() - start
            return super().has_room(depth) or self.pool.needs_stand_in(self)


def _deadline(group: RemoteGroup) -> float:
    return max(DEADLINE_S, DEADLINE_FACTOR * group.slowest_s)

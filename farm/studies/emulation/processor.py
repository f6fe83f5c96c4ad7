"""One processor of the emulated machine. It knows its neighbours, and nothing of MPI or clocks."""

import heapq
import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count, pairwise
from typing import NamedTuple

from farm.studies.emulation.bookings import Bookings
from farm.studies.emulation.links import LinkEnd, LinkRules, Traffic
from farm.studies.emulation.messages import MASTER, Order, Packet, Run, Signal

COMPUTE, SEND, RECEIVE = range(3)
MOST_PACKETS = 32  # for one order or result


@dataclass(frozen=True)
class Machine:
    """Node n is joined to `parents[n]` by a link with the rules `links[n]`."""

    parents: tuple[int, ...]
    links: tuple[LinkRules, ...]
    speeds: tuple[float, ...]
    overhead: float
    packet_seconds: float  # Records that follow each other this closely share a packet.

    def route(self, node: int) -> list[int]:
        """The nodes from `node` up to the master, without the master."""
        nodes = []
        while node != MASTER:
            nodes.append(node)
            node = self.parents[node]
        return nodes

    @cached_property
    def next_hops(self) -> dict[int, dict[int, int]]:
        """For each node, the child that leads to each of the nodes below it."""
        hops: dict[int, dict[int, int]] = {}
        for target in range(len(self.parents)):
            for child in self.route(target):
                hops.setdefault(self.parents[child], {})[target] = child
        return hops

    def latency(self, first: int, second: int) -> float:
        crossed = set(self.route(first)) ^ set(self.route(second))
        return sum(self.links[node].latency for node in crossed)


class Span(NamedTuple):
    start: float
    end: float
    node: int
    kind: int
    task: int


@dataclass
class Log:
    """What a processor did. `traffic` is what it sent to each neighbour."""

    spans: list[Span] = field(default_factory=list)
    traffic: dict[int, Traffic] = field(default_factory=dict)


class State(NamedTuple):
    activity: str
    tasks_done: int
    forwarded: int  # records of other processors
    queued: int  # records that wait for a link


class Processor:
    """Queues packets for its links, and passes on those that are for other nodes.

    The caller gives it messages with `receive`, calls `advance` when `due` has come, and delivers
    what `outbox` then holds. With `real_bytes` unset, packets carry only their time stamps.
    """

    def __init__(self, machine: Machine, node: int, real_bytes: bool) -> None:
        self.machine, self.node, self.real_bytes = machine, node, real_bytes
        self.outbox: list[tuple[int, Packet | Signal]] = []
        self.tasks_done = self._forwarded = 0
        self._child_towards = machine.next_hops.get(node, {})
        rules = {child: machine.links[child] for child in self._child_towards.values()}
        if node != MASTER:
            rules[machine.parents[node]] = machine.links[node]
        self._links = {other: LinkEnd(other, rules[other]) for other in rules}
        self._slowest = max(machine.links, key=lambda link: link.byte_time)
        self.log = Log(traffic={other: link.sent for other, link in self._links.items()})
        self._waiting: dict[int, LinkEnd] = {}  # the links that have a queue
        self._arrivals: list[tuple[float, float, int, Packet | Signal]] = []
        self._sequence = count()
        self._parts: dict[int, dict[int, bytes]] = {}
        self._busy = Bookings()  # with messages
        self._relays: deque[tuple[Order, bytes]] = deque()

    def receive(self, source: int, message: Packet | Signal) -> None:
        if isinstance(message, Signal):
            self._await(message, message.arrival, message.arrival)
            return
        self._links[source].note_incoming(message)
        if message.destination == self.node:
            self._await(message, message.runs[-1].whole, message.set_off)
        else:
            self._forwarded += sum(run.records for run in message.runs)
            self._enqueue(message)

    def due(self) -> float:
        """When there is next something to do."""
        return min([self._own_due(), *(link.due() for link in self._waiting.values())])

    def advance(self, now: float) -> None:
        """Do all that is due by `now`."""
        self._do_own(now)
        for neighbour, link in [*self._waiting.items()]:
            while link.due() <= now:
                self.outbox.append((neighbour, link.transmit()))
            if not link.queue:
                del self._waiting[neighbour]

    def state(self, now: float) -> State:
        packets = (entry[-1] for link in self._waiting.values() for entry in link.queue)
        queued = sum(run.records for packet in packets for run in packet.runs if run.ready <= now)
        if self._is_computing(now):
            activity = "computing"
        elif self._busy.free_at(now) > now:
            activity = "messages"
        else:
            activity = (
                "sending" if any(end.busy_at(now) for end in self._links.values()) else "idle"
            )
        return State(activity, self.tasks_done, self._forwarded, queued)

    def _own_due(self) -> float:
        raise NotImplementedError

    def _do_own(self, now: float) -> None:
        raise NotImplementedError

    def _is_computing(self, now: float) -> bool:
        raise NotImplementedError

    def _await(self, message: Packet | Signal, arrival: float, set_off: float) -> None:
        heapq.heappush(self._arrivals, (arrival, set_off, next(self._sequence), message))

    def _pay(self, ready: float, seconds: float, kind: int, task: int) -> float:
        """Spend time on messages as soon as this processor is free, and say when that is done."""
        return self._busy.book(ready, seconds)[-1][1]

    def _send_order(self, order: Order, data: bytes, at: float) -> None:
        def ready(records: int) -> float:
            nonlocal at
            at = self._pay(at, records * self.machine.overhead, SEND, order.task)
            return at

        self._send(order, False, data, ready, at)

    def _start_relaying(self, order: Order, data: bytes, at: float) -> None:
        """Pass a broadcast on to each of this node's receivers, when the one before has it."""
        receivers = (order.relays or {}).get(self.node, [])
        for worker in receivers:
            more = worker != receivers[-1]
            self._relays.append(
                (order._replace(worker=worker, sender=self.node, acknowledge=more), data)
            )
        self._relay_next(at)

    def _relay_next(self, at: float) -> None:
        if self._relays:
            self._send_order(*self._relays.popleft(), at)

    def _enqueue(self, packet: Packet) -> None:
        neighbour = self._child_towards.get(packet.destination, self.machine.parents[self.node])
        self._waiting.setdefault(neighbour, self._links[neighbour]).put(packet)

    def _send(
        self,
        order: Order,
        is_result: bool,
        data: bytes,
        ready: Callable[[int], float],
        set_off: float,
    ) -> None:
        """Cut an order or a result into packets. `ready(n)` says when its next n records can go."""
        number, size = order.replies if is_result else order.sends
        if self.real_bytes:
            data = data.ljust(round(number * size), b"\0")
        cuts = [*range(0, number, self._records_per_packet(order)), number]
        for part, (first, last) in enumerate(pairwise(cuts)):
            runs = []
            if last - first > 1:
                runs.append(Run(last - first - 1, at := ready(1), at))
                ready(last - first - 2)
            runs.append(Run(1, at := ready(1), at))
            piece = data[len(data) * first // number : len(data) * last // number]
            self._enqueue(Packet(order, is_result, part, len(cuts) - 1, piece, runs, [], set_off))

    def _records_per_packet(self, order: Order) -> int:
        """The same for both directions, which take turns on a link record by record."""
        size = max(order.sends.size, order.replies.size) + self._slowest.header
        each = max(self.machine.overhead, size * self._slowest.byte_time)
        most = max(order.sends.number, order.replies.number)
        fitting = int(self.machine.packet_seconds / each) if each else most
        return max(fitting, math.ceil(most / MOST_PACKETS))

    def _assemble(self, packet: Packet) -> bytes | None:
        """The whole order or result, once this packet completes it."""
        pieces = self._parts.setdefault(packet.order.task, {})
        pieces[packet.part] = packet.data
        if len(pieces) < packet.parts:
            return None
        del self._parts[packet.order.task]
        return b"".join(pieces[part] for part in range(packet.parts))

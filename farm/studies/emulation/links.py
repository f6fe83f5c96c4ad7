"""One processor's end of a link."""

import heapq
import math
from dataclasses import dataclass
from itertools import count

from farm.studies.emulation.bookings import Bookings
from farm.studies.emulation.messages import Packet, Run


@dataclass(frozen=True)
class LinkRules:
    byte_time: float
    duplex_byte_time: float  # 0 if both directions can run at full speed
    latency: float
    header: float
    cut_through: bool


@dataclass
class Traffic:
    """What one direction of a link has carried."""

    bytes: float = 0.0  # in the modelled machine's formats, with headers
    real_bytes: int = 0  # of data, in this host's formats
    busy: float = 0.0
    duplex_busy: float = 0.0


class LinkEnd:
    """Queues a processor's outgoing packets, and holds them to the link's limits."""

    def __init__(self, neighbour: int, rules: LinkRules) -> None:
        self.neighbour, self.rules = neighbour, rules
        self.sent = Traffic()
        self.queue: list[tuple[float, float, int, Packet]] = []
        self._order = count()
        self._wire = Bookings()
        self._duplex = Bookings()  # Each end books the turns of both directions.

    def put(self, packet: Packet) -> None:
        heapq.heappush(
            self.queue, (packet.runs[0].ready, packet.set_off, next(self._order), packet)
        )

    def due(self) -> float:
        """When the first packet of the queue can go."""
        return self._wire.free_at(self.queue[0][0]) if self.queue else math.inf

    def busy_at(self, time: float) -> bool:
        return self._wire.free_at(time) > time

    def transmit(self) -> Packet:
        """Put the first packet on the wire, and stamp it with the times at which it arrives."""
        set_off, packet = self.due(), heapq.heappop(self.queue)[-1]
        rules, size = self.rules, packet.record_size + self.rules.header
        runs, starts, end = [], [], 0.0
        for records, ready, whole in packet.runs:
            wire, turn = records * size * rules.byte_time, records * size * rules.duplex_byte_time
            free = start = turn_end = self._wire.free_at(max(ready, end))
            if rules.duplex_byte_time:
                taken = self._duplex.book(free, turn)
                start, turn_end = taken[0][0], taken[-1][1]
            starts.append(start)
            if records > 1:  # Its first record would wait for one of the other direction's.
                start = min(start, free + turn / records)
            # A message that cuts through cannot leave faster than it comes in.
            until = max(start + wire, turn_end, whole if rules.cut_through else 0.0)
            end = self._wire.book(free, until - free)[-1][1]
            if rules.cut_through and packet.destination != self.neighbour:
                ready = start + rules.header * rules.byte_time
            else:
                ready = end if records == 1 else start + size * rules.byte_time
            runs.append(Run(records, ready + rules.latency, end + rules.latency))
            self.sent.bytes += records * size
            self.sent.busy += wire
            self.sent.duplex_busy += turn
        self.sent.real_bytes += len(packet.data)
        packet.runs, packet.starts, packet.set_off = runs, starts, set_off
        return packet

    def note_incoming(self, packet: Packet) -> None:
        """Count the other direction's packet against the duplex limit."""
        if self.rules.duplex_byte_time:
            turn = (packet.record_size + self.rules.header) * self.rules.duplex_byte_time
            for run, start in zip(packet.runs, packet.starts, strict=True):
                self._duplex.book(start, run.records * turn)

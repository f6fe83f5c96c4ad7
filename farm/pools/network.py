"""Large messages between nodes: pacing them, and passing shared data along a tree."""

import time
from collections.abc import Iterator
from itertools import count
from typing import Any

from farm.pools import schedule
from farm.pools.channel import Channel

SLOWEST_BYTES_PER_S = 100e3

# Ranks by node. The first rank of each node holds the data for it, and the master comes first.
Nodes = list[list[int]]


def delivery_timeout(size: int) -> float:
    """How long a message may take before its other end is taken to have hung."""
    return 3.0 + size / SLOWEST_BYTES_PER_S


class Window:
    """The large messages that are under way in one direction of the master's link."""

    def __init__(self, round_trip: float) -> None:
        self._round_trip = round_trip
        self._width = schedule.pacing_window(0, 0.0, round_trip)
        self._under_way: dict[int, tuple[float, int]] = {}  # by rank: its start and size

    def is_open(self) -> bool:
        if len(self._under_way) < self._width:
            return True
        now = time.monotonic()
        alive = sum(
            now - start < delivery_timeout(size) for start, size in self._under_way.values()
        )
        return alive < self._width

    def begin(self, rank: int, size: int) -> None:
        self._under_way[rank] = time.monotonic(), size

    def end(self, rank: int) -> None:
        if begun := self._under_way.pop(rank, None):
            delivery_s = time.monotonic() - begun[0]
            self._width = schedule.pacing_window(self._width, delivery_s, self._round_trip)


class PacedChannel(Channel):
    """The master's end, which fetches only a few large messages at once from `distant` ranks."""

    def __init__(self, comm: Any) -> None:
        super().__init__(comm)
        self.distant: set[int] = set()
        self.incoming = Window(0.0)

    def may_fetch(self, source: int, size: int) -> bool:
        if source in self.distant and size >= schedule.LARGE_BYTES:
            if not self.incoming.is_open():
                return False
            self.incoming.begin(source, size)
        return True

    def fetched(self, source: int) -> None:
        self.incoming.end(source)


def next_in_tree(rank: int, nodes: Nodes) -> Iterator[tuple[int, bool]]:
    """The ranks to which `rank` passes shared data, and whether to await each one's arrival."""
    for node, (holder, *neighbours) in enumerate(nodes):
        if holder == rank:
            for turn in count():
                if (child := schedule.tree_child(node, turn, len(nodes))) < 0:
                    break
                yield nodes[child][0], True
            yield from ((neighbour, False) for neighbour in neighbours)

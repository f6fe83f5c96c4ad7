"""The items that wait at the master: those not yet read, and those that came back."""

import heapq
import time
from collections.abc import Iterable, Sized
from itertools import islice
from typing import Any

from farm.pools.base import Chunk

UNKNOWN = 1 << 60  # how many items remain in an iterator that has not ended


class ItemQueue:
    def __init__(self, items: Iterable[Any]) -> None:
        self.total = len(items) if isinstance(items, Sized) else None
        self.read = 0
        self.error: Exception | None = None  # raised by the items' iterator
        self.reading_s = 0.0  # the time per item of the latest read
        self._source = iter(items)
        self._in_memory = isinstance(items, list | tuple | range)
        self._ended = False
        self._fresh: list[Any] = []  # read, and never handed out
        self._returned: list[tuple[int, int, list[Any]]] = []  # a heap of (first, tries, items)
        self._returned_count = 0
        self._cut_at = UNKNOWN

    @property
    def at_hand(self) -> int:
        """How many items can be taken without reading."""
        return self._returned_count + len(self._fresh)

    @property
    def remaining(self) -> int:
        if self._ended:
            return self.at_hand
        return UNKNOWN if self.total is None else self.at_hand + max(1, self.total - self.read)

    def read_more(self, count: int, seconds: float) -> bool:
        """Read up to `count` items, but fewer from a source that needs more than `seconds`."""
        if self._ended or count <= 0:
            return False
        fresh, before = self._fresh, len(self._fresh)
        clock, start = time.perf_counter, time.perf_counter()
        try:
            if self._in_memory:
                fresh += islice(self._source, count)
                self._ended = len(fresh) - before < count or self.read + count == self.total
            else:
                for item in islice(self._source, count):
                    fresh.append(item)
                    if clock() - start > seconds:
                        break
                else:
                    self._ended = len(fresh) - before < count
        except Exception as error:  # The items before it are still worth their results.
            self._ended, self.error = True, error
        self.reading_s = (clock() - start) / max(1, len(fresh) - before)
        self.read += len(fresh) - before
        return True

    def take(self, count: int) -> Chunk:
        """Up to `count` of the items at hand, the lowest positions first."""
        if not self._returned:
            chunk = Chunk(self.read - len(self._fresh), self._fresh[:count])
            del self._fresh[:count]
            return chunk
        first, tries, items = heapq.heappop(self._returned)
        self._returned_count -= len(items)
        count = 1 if tries else count  # Retry singly, in case the item kills its worker.
        self.put_back(first + count, items[count:], tries)
        return Chunk(first, items[:count], tries)

    def put_back(self, first: int, items: list[Any], tries: int) -> None:
        if items := items[: max(0, self._cut_at - first)]:
            heapq.heappush(self._returned, (first, tries, items))
            self._returned_count += len(items)

    def cut(self, position: int) -> None:
        """Drop the items from `position` on, which must have been handed out before."""
        self._cut_at, self._ended, self._fresh = min(position, self._cut_at), True, []
        returned, self._returned, self._returned_count = self._returned, [], 0
        for first, tries, items in returned:
            self.put_back(first, items, tries)

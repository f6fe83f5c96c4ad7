"""When a link or the master is busy."""

from bisect import bisect_right

Interval = tuple[float, float]

_ROUNDING = 1e-9


class Bookings:
    """The busy intervals of something that does one thing at a time.

    The host may deliver a message after one with a later time stamp. It then fills the gaps that
    the later one left, so the busy intervals are the same in whatever order messages come.
    """

    def __init__(self) -> None:
        self._starts: list[float] = []
        self._ends: list[float] = []

    def free_at(self, time: float) -> float:
        """The first free moment from `time` on."""
        before = bisect_right(self._starts, time)
        return max(time, self._ends[before - 1]) if before else time

    def book(self, ready: float, seconds: float) -> list[Interval]:
        """Take the first `seconds` of free time from `ready` on, and return the intervals taken."""
        starts, ends = self._starts, self._ends
        start = at = self.free_at(ready)
        if not seconds:
            return [(start, start)]
        first = last = bisect_right(starts, start)
        taken = []
        while last < len(starts) and starts[last] < at + seconds * (1 - _ROUNDING):
            taken.append((at, starts[last]))
            seconds -= starts[last] - at
            at = ends[last]
            last += 1
        end = at + seconds
        taken.append((at, end))
        if last < len(starts) and starts[last] <= end:
            end = max(end, ends[last])
            last += 1
        if first and ends[first - 1] == start:
            first -= 1
            start = starts[first]
        starts[first:last], ends[first:last] = [start], [end]
        return taken

"""What the ways of coding a clip share: streams of frames, cut into segments for a pool."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from farm.media.clip import Frame
from farm.pools import LocalPool, Pool

_SEGMENT_PIXELS = 12_000_000
_FEWEST_FRAMES, _MOST_FRAMES = 4, 24
_BYTES_IN_FLIGHT = 1_500_000_000  # With the reader and the master's screen, this is under 3 GB.


class Coded(NamedTuple):
    """A frame, its picture in the output's format, and the error of what is then on screen."""

    frame: Frame
    picture: Any
    mse: float


def segment_length(pixels: int) -> int:
    """The frames in a segment. It depends on their size alone, never on the pool."""
    fitting = _SEGMENT_PIXELS // pixels
    return min(max(fitting, _FEWEST_FRAMES), _MOST_FRAMES) if fitting else 1


def items_ahead(pool: Pool, held_bytes: int, working_bytes: int) -> int:
    """How many items may be in flight, if each holds some bytes and needs more while it runs."""
    if not isinstance(pool, LocalPool):  # Its workers have memory of their own.
        working_bytes = 0
    running = _BYTES_IN_FLIGHT // (held_bytes + working_bytes)
    if running < pool.workers:
        return max(running, 1)
    return (_BYTES_IN_FLIGHT - pool.workers * working_bytes) // held_bytes


class InFlight[Item]:
    """Keeps the items that go to a pool until their results come back.

    `itertools.tee` would keep them in blocks of 57.
    """

    def __init__(self, items: Iterable[Item]) -> None:
        self._items = items
        self._waiting: deque[Item] = deque()

    def __iter__(self) -> Iterator[Item]:
        for item in self._items:
            self._waiting.append(item)
            yield item

    def take(self) -> Item:
        """The oldest item, which is then let go."""
        return self._waiting.popleft()

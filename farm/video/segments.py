"""What the ways of coding a clip share: streams of frames, cut into segments for a pool."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from farm.media.clip import Frame

Item = TypeVar("Item")

_SEGMENT_PIXELS = 12_000_000
_FEWEST_FRAMES, _MOST_FRAMES = 4, 24


class Coded(NamedTuple):
    """A frame, its picture in the output's format, and the error of what is then on screen."""

    frame: Frame
    picture: Any
    mse: float


def segment_length(pixels: np.ndarray) -> int:
    """The frames in a segment. It depends on their size alone, never on the pool."""
    fitting = _SEGMENT_PIXELS // (pixels.shape[0] * pixels.shape[1])
    return min(max(fitting, _FEWEST_FRAMES), _MOST_FRAMES)


def with_next(items: Iterable[Item]) -> Iterator[tuple[Item, Item | None]]:
    """Each item with the one after it, and the last with None."""
    return pairwise(chain(items, [None]))  # type: ignore[list-item]


class Relay(Generic[Item]):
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

    @property
    def newest(self) -> Item:
        return self._waiting[-1]

    def take(self) -> Item:
        """The oldest item, which is then let go."""
        return self._waiting.popleft()

"""What a method may ask of a pool."""

from collections.abc import Callable, Iterable, Iterator
from typing import Protocol, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Pool(Protocol):
    """Runs tasks somewhere. A task is a pure function of its item, so it may be run twice."""

    @property
    def workers(self) -> int:
        """How many tasks can run at once."""

    def map(self, task: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Yield `task(item)` for each item, in order, reading only a few items ahead.

        `task` is a module-level function or a `functools.partial` of one. It reaches each worker
        once, so the partial is the place for what all items share. A task's error is raised here.
        """

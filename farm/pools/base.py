"""What all pools share: rules for a run, chunks of items, and what comes back."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol


class Pool(Protocol):
    """Runs our own tasks somewhere. They are pure functions, so they may be run twice."""

    @property
    def workers(self) -> int:
        """How many tasks can run at once."""

    def map[Item, Result](
        self, task: Callable[[Item], Result], items: Iterable[Item], ahead: int | None = None
    ) -> Iterator[Result]:
        """Yield `task(item)` for each item, in order, reading the items as they are needed.

        `task` reaches each worker once, so a `functools.partial` is the place for what all items
        share. A task's error is raised here. At most `ahead` items are read and not yet yielded.
        """


@dataclass(frozen=True)
class Rules:
    """How one set of tasks is run."""

    schedule: str = "auto"
    chunk: int | None = None
    workers: int | None = None  # to use only the first few of the pool's
    retries: int = 0  # further tries after an error, a timeout or a lost worker
    timeout: float | None = None  # seconds per task; threads cannot keep it
    initializer: Callable[[], object] | None = None
    pure: bool = False  # A pure task may be copied to a second worker. Others run at most once.
    ordered: bool = False
    keep_going: bool = True  # whether to start more tasks after one has failed
    ahead: int | None = None  # the most items that may have been read and not yet yielded
    expect_quick: bool = False  # `auto` then begins with one equal chunk for each worker.
    timed: bool = True  # whether each task's time comes back


class Outcome(NamedTuple):
    """How one task ended."""

    position: int
    result: Any
    error: BaseException | None
    worker: int
    start: float  # as `time.time()` gives it
    seconds: float


@dataclass(eq=False, slots=True)
class Chunk:
    """Consecutive items that go to a worker together."""

    first: int  # the position of its first item
    items: list[Any]
    tries: int = 0  # failed tries so far
    size: int = 0  # in bytes
    sent_at: float = 0.0

    def split_off(self, count: int) -> Chunk:
        """Remove the last `count` items, and return them as a chunk of their own."""
        kept = len(self.items) - count
        rest = Chunk(self.first + kept, self.items[kept:], self.tries)
        self.items, self.size = self.items[:kept], self.size * kept // len(self.items)
        return rest


@dataclass(eq=False, slots=True)
class Answer:
    """The results of a chunk's first few items. The worker did not start the rest."""

    results: list[Any]  # None where the task failed
    errors: dict[int, BaseException] = field(default_factory=dict)  # by index in `results`
    start: float = 0.0
    seconds: float = 0.0  # the time of all the tasks together
    times: Sequence[float] = ()  # each task's time, if the rules ask for it
    loading_s: float = 0.0  # The worker's time to load the function, with its first chunk.
    worker: int = 0
    size: int = 0
    first: int = 0
    split: bool = False  # The chunk was split off one that is still running, and none of it ran.
    unpickle: Callable[[Answer], None] | None = None  # fills in `results`, if they are still bytes


class WorkerGroup(Protocol):
    """A pool's workers as one run sees them."""

    workers: int
    round_trip: float
    shared_bytes: int
    queues_chunks: bool  # whether chunks can wait near the workers without belonging to one
    waited_s: float  # the time for which `receive` had nothing to do

    def has_room(self, depth: int) -> bool:
        """Whether a chunk can leave now, if a worker may hold `depth` of them."""

    def send(self, chunk: Chunk, depth: int, divisible: bool) -> None:
        """Hand out a chunk. A `divisible` one loses its last items if it proves too large."""

    def receive(self, timeout: float) -> tuple[Chunk, Answer] | None:
        """The next answer. None means that there was other news, or none in `timeout` seconds."""

    def stop(self) -> None:
        """Start no chunk that has not started."""

    def close(self) -> None:
        """Give up the chunks that are still out."""

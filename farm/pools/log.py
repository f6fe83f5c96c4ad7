"""What a pool measures while it is being recorded. Times of day are those of `time.time()`."""

from array import array
from dataclasses import dataclass, field
from typing import NamedTuple

from farm.pools.base import Answer, Chunk


class ChunkLog(NamedTuple):
    first: int
    worker: int
    start: float
    times: array  # the seconds of each task that was run
    sent: float  # bytes per task
    received: float


@dataclass
class RunLog:
    schedule: str
    chunk: int | None
    workers: int
    start: float
    starting_s: float  # spent before `start`, on waiting for the workers to come up
    end: float = 0.0
    shared_bytes: int = 0
    waited_s: float = 0.0  # the time for which the master had nothing to do
    chunks: list[ChunkLog] = field(default_factory=list)
    sending_s: list[float] = field(default_factory=list)  # the master's time for each chunk
    loading_s: list[float] = field(default_factory=list)  # each worker's time to load the function

    def add(self, chunk: Chunk, answer: Answer) -> None:
        if answer.loading_s:
            self.loading_s.append(answer.loading_s)
        if answer.times:
            sizes = chunk.size / len(chunk.items), answer.size / len(answer.times)
            times = array("d", answer.times)
            self.chunks.append(ChunkLog(chunk.first, answer.worker, answer.start, times, *sizes))

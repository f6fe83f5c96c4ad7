"""A pool of threads in this process. Kernels and codecs release the GIL."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from farm.errors import check_whole
from farm.pools.base import Item, Result

MAX_THREADS = 1024


def allowed_cores() -> set[int]:
    """The cores that this process may run on, which a scheduler may have narrowed."""
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def usable_cores() -> int:
    return len(allowed_cores())


class LocalPool:
    """Runs tasks on `workers` threads, one a core by default. One worker means the caller's."""

    def __init__(self, workers: int | None = None) -> None:
        self.workers = (
            usable_cores() if workers is None else check_whole("threads", workers, 1, MAX_THREADS)
        )

    def map(self, task: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        if self.workers == 1:
            yield from map(task, items)
            return
        executor = ThreadPoolExecutor(self.workers)
        pending: deque[Future[Result]] = deque()
        try:
            for item in items:
                pending.append(executor.submit(task, item))
                if len(pending) >= 2 * self.workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            executor.shutdown(cancel_futures=True)

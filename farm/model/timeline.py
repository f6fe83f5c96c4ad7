"""What each processor did and when, modelled or measured. Plots and traces are made from it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

# A time in which one processor was busy. Node 0 is the master. Times count from the job's start.
SPAN = np.dtype([("start", "f8"), ("end", "f8"), ("node", "i4"), ("kind", "i4"), ("task", "i8")])
COMPUTE, SEND, RECEIVE, LOST = range(4)
BATCH = 100_000

Spans = np.ndarray | Callable[[], Iterable[np.ndarray]]


@dataclass(frozen=True)
class Timeline:
    title: str
    processors: Sequence[str]
    """Their names, with the master first."""
    seconds: float
    phases: Sequence[tuple[str, float, float, Spans]]
    """Each phase's name, start, length and spans. A function that yields spans saves memory."""

    def batches(self) -> Iterator[tuple[str, np.ndarray]]:
        """The spans in arrays of a bounded size, each with the name of its phase."""
        for name, _, _, spans in self.phases:
            for part in spans() if callable(spans) else [spans]:
                yield from ((name, part[at : at + BATCH]) for at in range(0, len(part), BATCH))


def make_spans(
    start: ArrayLike,
    end: ArrayLike,
    node: ArrayLike,
    kind: ArrayLike = COMPUTE,
    task: ArrayLike = -1,
) -> np.ndarray:
    """Spans from columns, of which any may be a single value."""
    columns = np.broadcast_arrays(np.atleast_1d(start), end, node, kind, task)
    return np.rec.fromarrays(columns, dtype=SPAN).view(SPAN, np.ndarray)

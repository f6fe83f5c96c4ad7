"""Real messages between ranks, as single MPI messages that never block.

The pools' channel does more, such as pacing, and doubles the cost of a hop. On a chain the ranks
must make over ten thousand hops per second.
"""

import pickle
from collections import deque
from collections.abc import Iterator
from typing import Any

from mpi4py import MPI

from farm.errors import FarmError


class Wire:
    """One rank's end. Messages are read in the order in which they began to arrive."""

    def __init__(self, comm: MPI.Intracomm) -> None:
        self._comm, self._status = comm, MPI.Status()
        self.leaving: list[MPI.Request] = []
        self.arriving: deque[tuple[MPI.Request, int, int, bytearray]] = deque()

    def send(self, rank: int, tag: int, content: Any) -> None:
        try:
            request = self._comm.Isend(pickle.dumps(content, 5), rank, tag)
            if not request.Test():
                self.leaving.append(request)
        except MPI.Exception as error:
            raise _lost(error) from error

    def messages(self) -> Iterator[tuple[int, int, Any]]:
        """The sender, tag and content of each message that has come whole."""
        probe, status, arriving = self._comm.Improbe, self._status, self.arriving
        try:
            # The first probe may only drive the library's progress.
            while found := probe(status=status) or probe(status=status):
                data = bytearray(status.Get_count())
                arriving.append((found.Irecv(data), status.source, status.tag, data))
            while arriving and arriving[0][0].Test():
                _, source, tag, data = arriving.popleft()
                yield source, tag, pickle.loads(data)
            if self.leaving:
                self.leaving = [request for request in self.leaving if not request.Test()]
        except MPI.Exception as error:
            raise _lost(error) from error


def _lost(error: MPI.Exception) -> FarmError:
    return FarmError(f"a rank was lost during the emulation: {error}".splitlines()[0])

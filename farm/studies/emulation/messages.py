"""What the emulated processors send to each other."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

MASTER = 0


class Records(NamedTuple):
    """The modelled messages that carry an order or its result."""

    number: int
    size: float  # bytes in each, without the header

    @property
    def total(self) -> float:
        return self.number * self.size


class Order(NamedTuple):
    """A chunk of tasks for a worker or, with no replies, its copy of a broadcast."""

    worker: int
    task: int  # the number of the first
    tasks: int
    work: float  # seconds at speed 1
    sends: Records
    replies: Records = Records(0, 0.0)
    handed_back: int = 0  # further tasks, which the worker returns unstarted
    patience: float = math.inf  # If its work takes longer, they go back then, ahead of the result.
    sender: int = MASTER
    acknowledge: bool = False  # The sender waits to hear of its arrival.
    announce: bool = False  # The result waits until the master admits it.
    relays: Mapping[int, list[int]] | None = None  # to whom each node passes a broadcast on


class Run(NamedTuple):
    """Records in a row. The first may go on at `ready`, and the last is here at `whole`."""

    records: int
    ready: float
    whole: float


@dataclass(slots=True)
class Packet:
    """Records of an order or a result that share a real message, with their part of the real data.

    The last record is a run of its own, so that the time at which the packet ends stays exact.
    """

    order: Order
    is_result: bool
    part: int
    parts: int
    data: bytes
    runs: list[Run]
    starts: list[float]  # when each run took its turn on the last link that it crossed
    set_off: float  # when its last hop, or its task, began; the earlier wins a tie

    @property
    def destination(self) -> int:
        return MASTER if self.is_result else self.order.worker

    @property
    def record_size(self) -> float:
        return (self.order.replies if self.is_result else self.order.sends).size

    def __reduce__(self) -> tuple[Any, ...]:
        # Named tuples pickle so slowly that they would double the cost of a hop.
        order = (*self.order[:4], *self.order.sends, *self.order.replies, *self.order[6:])
        runs = [*map(tuple, self.runs)]
        fields = self.is_result, self.part, self.parts, self.data, runs, self.starts, self.set_off
        return _unpickle, (order, *fields)


def _unpickle(order: Any, *fields: Any) -> Packet:
    whole = Order._make(
        (*order[:4], Records._make(order[4:6]), Records._make(order[6:8]), *order[8:])
    )
    packet = Packet(whole, *fields)
    packet.runs = [*map(Run._make, packet.runs)]
    return packet


class News(Enum):
    ACKNOWLEDGED = auto()
    ANNOUNCED = auto()
    ADMITTED = auto()
    BROADCAST_ARRIVED = auto()  # lets the master start the next phase


class Signal(NamedTuple):
    """News of an order. It holds no data and takes no link's time, so it is delivered directly."""

    arrival: float
    news: News
    order: Order

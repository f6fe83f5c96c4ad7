"""The same processors in one process, on a clock that jumps: a host with no delays of its own.

It gives the real run the order in which results reach the master, and a time to be compared with,
which tells whether the host's speed has changed the result.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

from farm.studies.emulation.dispatch import Stage
from farm.studies.emulation.master import Master
from farm.studies.emulation.messages import Packet, Signal
from farm.studies.emulation.processor import Log, Machine, Processor
from farm.studies.emulation.worker import Worker


class Rehearsal(NamedTuple):
    stage: Stage  # with its turns
    seconds: float
    logs: list[Log]


def rehearse(machine: Machine, stage: Stage, delay: Callable[[], float] = float) -> Rehearsal:
    """Run one stage from time 0. `delay()` is how long the host holds up a real message."""
    master = Master(machine, False)
    workers = [Worker(machine, node, False) for node in range(1, len(machine.parents))]
    nodes: list[Processor] = [master, *workers]
    events: list[tuple[float, int, int, tuple[int, Packet | Signal] | None]] = []
    order, alarms = count(), [math.inf] * len(nodes)
    last_delivery: defaultdict[tuple[int, int], float] = defaultdict(float)

    def wake(node: Processor, now: float) -> None:
        node.advance(now)
        for receiver, message in node.outbox:
            pair = node.node, receiver
            last_delivery[pair] = max(last_delivery[pair], now + delay())  # MPI keeps their order.
            delivery = node.node, message
            heapq.heappush(events, (last_delivery[pair], next(order), receiver, delivery))
        node.outbox.clear()
        if now < (due := node.due()) < alarms[node.node]:
            alarms[node.node] = due
            heapq.heappush(events, (due, next(order), node.node, None))

    master.begin(stage)
    wake(master, now := 0.0)
    while not master.finished(now):
        now, _, number, delivery = heapq.heappop(events)
        if delivery:
            nodes[number].receive(*delivery)
        elif alarms[number] == now:
            alarms[number] = math.inf
        wake(nodes[number], now)
    logs = [node.log for node in nodes]
    return Rehearsal(stage._replace(turns=master.turns_taken), master.clock, logs)

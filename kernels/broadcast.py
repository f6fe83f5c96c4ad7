"""The pool's broadcast: along a binomial tree of computers, and then within each of them."""

import numpy as np

from farm.kernels.events import Queue, schedule
from farm.kernels.jit import helper
from farm.kernels.transport import (
    DELIVERED,
    FINISHED,
    FIRST_OWN_KIND,
    SPACED,
    Network,
    advance,
    post,
    resumable_kernel,
)
from farm.pools.schedule import tree_child

# One for the master and for each worker. A computer's first processor passes the data on.
RELAY = np.dtype([("turn", "i4"), ("neighbours_served", "i4")])
BROADCAST = np.dtype(
    [(name, "i8") for name in ("workers_per_node", "workers_with_master", "records", "begun")]
    + [(name, "f8") for name in ("size", "master_busy", "end")]
)
_MAY_SEND = FIRST_OWN_KIND
_tree_child = helper(tree_child)


@resumable_kernel
def run_broadcast(
    settings: np.ndarray,
    relays: np.ndarray,
    one_way: np.ndarray,
    nodes: np.ndarray,
    children: np.ndarray,
    channels: np.ndarray,
    messages: np.ndarray,
    traffic: np.ndarray,
    heap: np.ndarray,
    rings: np.ndarray,
    lanes: np.ndarray,
    counts: np.ndarray,
) -> bool:
    """Go on until all workers in `relays` have the data, or the steps run out. Say if they have.

    `one_way` is the latency between the master and each node.
    """
    queue = Queue(heap, rings, lanes, counts[0])
    network = Network(nodes, children, channels, messages, traffic[0], queue)
    job, overhead = settings[0], network.traffic.overhead
    if not job.begun:
        job.begun = 1
        schedule(queue, 0.0, _MAY_SEND, 0)
    while True:
        kind, subject = advance(network)
        now = network.traffic.now
        if kind < DELIVERED:
            return kind == FINISHED
        if kind == DELIVERED:
            message = messages[subject]
            if not message.following:
                job.end = now
                # The sender goes on when it hears of the arrival.
                way_back = one_way[message.goal] + one_way[message.content]
                way_back -= 2 * one_way[message.turn]
                schedule(queue, now + max(way_back, 0.0), _MAY_SEND, message.content)
                schedule(queue, now, _MAY_SEND, message.goal)
            continue
        goal = _next_receiver(job, relays, subject)
        if goal:
            post(network, now + overhead, SPACED, subject, goal, job.records, job.size, subject)
            job.master_busy += overhead * job.records * (subject == 0)


@helper
def _next_receiver(job: np.record, relays: np.ndarray, sender: int) -> int:
    """The worker that `sender` serves next, or 0 if it has no more to do."""
    workers, relay = len(relays) - 1, relays[sender]
    first_remote, per_node = job.workers_with_master + 1, job.workers_per_node
    computer, neighbours = 0, job.workers_with_master
    if sender:
        if sender < first_remote or (sender - first_remote) % per_node:
            return 0
        computer, neighbours = 1 + (sender - first_remote) // per_node, per_node - 1
    computers = 2 + max(workers - first_remote, -1) // per_node
    child = _tree_child(computer, relay.turn, computers)
    if child >= 0:
        relay.turn += 1
        return first_remote + (child - 1) * per_node
    if relay.neighbours_served < min(neighbours, workers - sender):
        relay.neighbours_served += 1
        return sender + relay.neighbours_served
    return 0

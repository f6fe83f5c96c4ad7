"""A topology and a phase as the arrays that the event loop reads."""

import math
from functools import lru_cache

import numpy as np

from farm.kernels.events import GROUP, NODE
from farm.model.network import Network
from farm.model.topology import Topology
from farm.model.workload import Broadcast, Farm


def phase_groups(phase: Farm | Broadcast, topology: Topology) -> np.ndarray:
    """The phase's runs of equal tasks, in seconds and in messages with their headers."""
    if isinstance(phase, Farm):
        columns = phase.tasks.columns.values()
        rows = np.column_stack([np.broadcast_to(column, len(phase.tasks)) for column in columns])
    else:
        rows = np.array([[topology.workers, 0, 0, phase.size, 0, phase.records, 0]], float)
    count, operations, seconds, send, receive, sends, replies = rows.T
    if topology.messages == "batch":
        sends, replies = np.minimum(sends, 1), np.minimum(replies, 1)
    groups = np.empty(len(rows), GROUP)
    groups["count"], groups["sends"], groups["replies"] = count, sends, replies
    groups["work"] = topology.work_seconds(operations, seconds)
    groups["send_size"] = send / sends + topology.header
    groups["reply_size"] = receive / np.maximum(replies, 1) + topology.header
    return groups


def wire(topology: Topology) -> tuple[np.ndarray, np.ndarray]:
    """The nodes with their speeds and links, and their children in depth-first order."""
    network = topology.network
    routes, children = _routes(network)
    nodes = routes.copy()
    speeds = np.array(topology.speeds)
    nodes["speed"][1:] = speeds[np.arange(len(nodes) - 1) % len(speeds)]
    bandwidth, nodes["latency"], duplex = link_figures(topology)
    nodes["byte_time"] = 1 / bandwidth
    nodes["duplex_byte_time"] = 1 / duplex
    return nodes, children


def link_figures(topology: Topology) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each node: the bandwidth, latency and duplex limit of the link to its parent."""
    network = topology.network
    bandwidth = np.where(network.local, topology.local_bandwidth, topology.bandwidth).astype(float)
    latency = np.where(network.local, topology.local_latency, topology.latency).astype(float)
    for node in range(1, len(latency)) if network.listed else ():
        link = network.listed_link(node)
        if link and link.bandwidth is not None:
            bandwidth[node] = link.bandwidth
        if link and link.latency is not None:
            latency[node] = link.latency
    duplex = np.full(len(latency), math.inf)
    # Twice the bandwidth is all that two directions could carry anyway.
    if topology.duplex < min(2 * topology.bandwidth, math.inf):
        duplex[~network.local] = bandwidth[~network.local] * topology.duplex / topology.bandwidth
    return bandwidth, latency, duplex


def along_routes(network: Network, costs: np.ndarray) -> np.ndarray:
    """For each node, the sum of the links' `costs` on its route from the master."""
    totals, ancestor = costs.astype(float), _routes(network)[0]["parent"]
    totals[0] = 0
    while ancestor.any():  # Each round doubles the length of route that has been summed.
        totals, ancestor = totals + totals[ancestor], ancestor[ancestor]
    return totals


@lru_cache(maxsize=64)
def _routes(network: Network) -> tuple[np.ndarray, np.ndarray]:
    nodes = np.zeros(len(network.names), NODE)
    nodes["parent"] = network.parent
    children = (np.argsort(nodes["parent"][1:], kind="stable") + 1).astype(np.int32)
    bounds = np.searchsorted(nodes["parent"][children], np.arange(len(nodes) + 1))
    nodes["first_child"], nodes["last_child"] = bounds[:-1], bounds[1:] - 1
    listed, starts = children.tolist(), bounds.tolist()
    walk, stack = [], [0]
    while stack:
        walk.append(node := stack.pop())
        stack.extend(reversed(listed[starts[node] : starts[node + 1]]))
    nodes["place"][walk] = np.arange(len(nodes))
    return nodes, children

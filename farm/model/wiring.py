"""A topology's links and routes as the arrays that the event loop reads."""

import math
from functools import lru_cache

import numpy as np

from farm.kernels.transport import NODE
from farm.model.network import Network
from farm.model.topology import Topology


def link_nodes(topology: Topology) -> tuple[np.ndarray, np.ndarray]:
    """The nodes with the links to their parents, and their children in depth-first order."""
    routes, children = _routes(topology.network)
    nodes = routes.copy()
    bandwidth, nodes["latency"], duplex = link_figures(topology)
    nodes["byte_time"], limited = 1 / bandwidth, duplex < math.inf
    # This is 1 / duplex. Its last bit decides ties, so it is rounded as version 1 files expect.
    shared = nodes["byte_time"][limited] * topology.bandwidth / topology.duplex
    nodes["duplex_byte_time"][limited] = shared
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


@lru_cache(maxsize=16)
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

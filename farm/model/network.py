"""The wiring of each shape, and the routes between the master and its workers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from farm.errors import InputError
from farm.model.shapes import MASTER, SHAPES, Layout, Link
lazy from farm.kernels.routes import shortest_routes

__all__ = ["MASTER", "SHAPES", "Link", "Network", "build_network", "grid_columns"]

Edge = tuple[int, int]


@dataclass(frozen=True)
class _Names(Sequence[str]):
    """The master, workers known by their numbers, and then the nodes that have other names."""

    numbered: int
    others: Sequence[str]

    def __len__(self) -> int:
        return 1 + self.numbered + len(self.others)

    def __getitem__(self, index: Any) -> Any:
        node = range(len(self))[index]
        if isinstance(node, range):
            if node == range(self.numbered + 1):
                return _Names(self.numbered, ())
            return tuple(map(self.__getitem__, node))
        return (
            self.others[node - self.numbered - 1] if node > self.numbered else str(node or MASTER)
        )


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """Node 0 is the master, nodes 1 to `workers` work, and any further nodes only forward.

    Every route is a shortest one, and together they form a tree: messages for a node come through
    `parent[node]`. So a link in use is known by the node at its far end.
    """

    names: Sequence[str]
    workers: int
    edges: np.ndarray
    """Every link, in use or not, as a row of two nodes with the lower first."""
    local: np.ndarray
    """Whether the link to the parent lies inside a computer that holds several processors."""
    listed: dict[Edge, Link]

    @property
    def parent(self) -> np.ndarray:
        return self._routes[0]

    @property
    def depth(self) -> np.ndarray:
        """Each node's hops from the master."""
        return self._routes[1]

    @cached_property
    def _routes(self) -> tuple[np.ndarray, np.ndarray]:
        degrees = np.bincount(self.edges.ravel(), minlength=len(self.names))
        return shortest_routes(self.edges, degrees)

    def link_name(self, node: int) -> str:
        return f"{self.names[self.parent[node]]}-{self.names[node]}"

    def listed_link(self, node: int) -> Link | None:
        return self.listed.get(_edge(node, int(self.parent[node])))


@lru_cache(maxsize=16)
def build_network(layout: Layout) -> Network:
    """Wire the computers in the layout's shape, and then put the workers in them."""
    with_master = min(layout.workers_with_master, layout.workers)
    computers = -(-(layout.workers - with_master) // layout.workers_per_node)
    listed: dict[Edge, Link] = {}
    if layout.shape == "links":
        names, listed = _listed(layout, computers)
        edges, switches = np.array([*listed], np.int32), len(set(layout.switches))
    else:
        switches = int(layout.shape == "switch")
        names, edges = _Names(computers, ["switch"] * switches), _wire(layout, computers + 1)
    degrees = np.bincount(edges.ravel(), minlength=len(names))
    if (crowded := degrees[: len(names) - switches] > layout.max_links).any():
        node = int(crowded.argmax())
        raise InputError(
            f"{'the master' if node == 0 else f'worker {names[node]}'} would need "
            f"{degrees[node]} links in this {layout.shape.replace('links', 'network')} of "
            f"{layout.workers} workers, but a processor has {layout.max_links}; use fewer "
            "workers or another shape, or raise max_links (--max-links)"
        )
    network = Network(names, computers, edges, np.zeros(len(names), bool), listed)
    if listed and network.depth.min() < 0:
        raise InputError(f"no links lead from the master to {names[int(network.depth.argmin())]!r}")
    if layout.workers_per_node == 1 and not with_master:
        return network
    return _with_cores(network, layout, with_master)


def grid_columns(nodes: int, columns: int | None) -> int:
    """The width of a mesh or torus: by default, of the smallest square that holds the nodes."""
    return columns or math.isqrt(nodes - 1) + 1


def _wire(layout: Layout, count: int) -> np.ndarray:
    """The links between `count` nodes, each once."""
    shape, nodes = layout.shape, np.arange(count, dtype=np.int32)
    pairs: list[tuple[Any, Any]]
    if shape == "star":
        pairs = [(0, nodes[1:])]
    elif shape == "switch":
        pairs = [(nodes, count)]
    elif shape == "tree":
        pairs = [((nodes[1:] - 1) // layout.fan_out, nodes[1:])]
    elif shape == "hypercube":
        bits = (1 << place for place in range(count.bit_length()))
        pairs = [((upper := nodes[nodes & bit > 0]) - bit, upper) for bit in bits]
    else:
        width = count if shape in ("chain", "ring") else grid_columns(count, layout.columns)
        beside = nodes[nodes % width > 0]
        pairs = [(beside - 1, beside), (nodes[width:] - width, nodes[width:])]
        if shape in ("ring", "torus"):  # A line of one or two nodes is closed already.
            left, top = nodes[::width], nodes[:width]
            right = np.minimum(left + width, count) - 1
            bottom = top + (count - 1 - top) // width * width
            long_rows, long_columns = right > left + 1, bottom > top + width
            pairs += (left[long_rows], right[long_rows]), (top[long_columns], bottom[long_columns])
    columns = [np.column_stack(np.broadcast_arrays(*pair)) for pair in pairs]
    return np.concatenate(columns, dtype=np.int32)


def _listed(layout: Layout, computers: int) -> tuple[Sequence[str], dict[Edge, Link]]:
    nodes = dict.fromkeys(node for link in layout.links for node in link.between)
    switches = dict.fromkeys(layout.switches)
    if MASTER not in nodes or MASTER in switches:
        raise InputError('the shape "links" needs a list of links, one of them to "master"')
    processors = [node for node in nodes if node != MASTER and node not in switches]
    if all(map(str.isdecimal, processors)):
        processors.sort(key=int)
    if computers > len(processors):
        room = len(processors) * layout.workers_per_node + layout.workers_with_master
        raise InputError(f"workers is {layout.workers}, but the links join {room} worker(s)")
    names = (MASTER, *processors, *switches)
    numbers = {name: number for number, name in enumerate(names)}
    listed: dict[Edge, Link] = {}
    for link in layout.links:
        edge = _edge(*(numbers[node] for node in link.between))
        if edge in listed:
            raise InputError(f"the link {'-'.join(link.between)} is listed twice")
        listed[edge] = link
    return names, listed


def _with_cores(computers: Network, layout: Layout, with_master: int) -> Network:
    """Each computer now only forwards, and has a local link to each of its workers."""
    count = layout.workers
    workers = np.arange(1, count + 1, dtype=np.int32)
    home = np.maximum((workers - 1 - with_master) // layout.workers_per_node + 1, 0)

    def moved(nodes: Any) -> Any:
        return nodes + (nodes > 0) * count

    local_links = np.sort(np.column_stack([workers, moved(home)]))
    names = [f"node {name}" if name.isdecimal() else name for name in computers.names[1:]]
    return Network(
        _Names(count, names),
        count,
        np.concatenate([moved(computers.edges), local_links], dtype=np.int32),
        np.insert(computers.local, 1, np.ones(count, bool)),
        {(moved(low), moved(high)): link for (low, high), link in computers.listed.items()},
    )


def _edge(a: int, b: int) -> Edge:
    return (a, b) if a < b else (b, a)

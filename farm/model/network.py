"""The wiring of each shape, and the routes between the master and its workers."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from farm.errors import InputError

MASTER = "master"
SHAPES = ("star", "switch", "chain", "ring", "tree", "mesh", "torus", "hypercube", "links")

Edge = tuple[int, int]


@dataclass(frozen=True)
class Link:
    """A link of an explicit list. What it leaves out comes from the topology."""

    between: tuple[str, str]
    bandwidth: float | None = None
    latency: float | None = None


@dataclass(frozen=True, eq=False)
class Network:
    """Node 0 is the master, nodes 1 to `workers` work, and any further nodes only forward.

    Every route is a shortest one, and together they form a tree: messages for a node come through
    `parent[node]`. So a link in use is known by the node at its far end.
    """

    names: tuple[str, ...]
    workers: int
    edges: dict[Edge, Link | None]
    parent: tuple[int, ...]
    depth: tuple[int, ...]

    def link_name(self, node: int) -> str:
        return f"{self.names[self.parent[node]]}-{self.names[node]}"

    def listed_link(self, node: int) -> Link | None:
        return self.edges.get(_edge(node, self.parent[node]))


@lru_cache(maxsize=64)
def build_network(
    shape: str,
    workers: int,
    fan_out: int,
    columns: int | None,
    links: tuple[Link, ...],
    switches: tuple[str, ...],
    max_links: float,
) -> Network:
    edges: dict[Edge, Link | None]
    if shape == "links":
        names, edges = _listed(links, switches, workers)
    else:
        switches = ("switch",) if shape == "switch" else ()
        names = (MASTER, *map(str, range(1, workers + 1)), *switches)
        pairs = _wire(shape, workers + 1, fan_out, columns)
        edges = {_edge(a, b): None for a, b in pairs if a != b}
    neighbours: list[list[int]] = [[] for _ in names]
    for a, b in edges:
        neighbours[a].append(b)
        neighbours[b].append(a)
    for node in range(len(names) - len(switches)):
        if len(neighbours[node]) > max_links:
            raise InputError(
                f"{'the master' if node == 0 else f'worker {names[node]}'} would need "
                f"{len(neighbours[node])} links in this {shape.replace('links', 'network')} of "
                f"{workers} workers, but a processor has {max_links}; choose another shape or "
                "raise max_links (--max-links)"
            )
    parent, depth = _route(neighbours)
    if -1 in depth:
        raise InputError(f"no links lead from the master to {names[depth.index(-1)]!r}")
    return Network(names, workers, edges, tuple(parent), tuple(depth))


def grid_columns(nodes: int, columns: int | None) -> int:
    """The width of a mesh or torus: by default, of the smallest square that holds the nodes."""
    return columns or math.isqrt(nodes - 1) + 1


def _wire(shape: str, nodes: int, fan_out: int, columns: int | None) -> Iterator[Edge]:
    everyone = range(nodes)
    if shape == "star":
        yield from ((0, node) for node in everyone)
    elif shape == "switch":
        yield from ((node, nodes) for node in everyone)
    elif shape == "tree":
        yield from (((node - 1) // fan_out, node) for node in everyone[1:])
    elif shape == "hypercube":
        bits = [1 << place for place in range(nodes.bit_length())]
        yield from ((node - bit, node) for node in everyone for bit in bits if node & bit)
    else:
        width = nodes if shape in ("chain", "ring") else grid_columns(nodes, columns)
        rows = [everyone[start : start + width] for start in everyone[::width]]
        for line in rows + [everyone[start::width] for start in everyone[:width]]:
            yield from pairwise(line)
            if shape in ("ring", "torus"):
                yield line[0], line[-1]


def _listed(
    links: tuple[Link, ...], switches: tuple[str, ...], workers: int
) -> tuple[tuple[str, ...], dict[Edge, Link | None]]:
    nodes = dict.fromkeys(node for link in links for node in link.between)
    if MASTER not in nodes or MASTER in switches:
        raise InputError('the shape "links" needs a list of links, one of them to "master"')
    processors = [node for node in nodes if node != MASTER and node not in switches]
    if all(map(str.isdecimal, processors)):
        processors.sort(key=int)
    if not 1 <= workers <= len(processors):
        raise InputError(f"workers is {workers}, but the links join {len(processors)} worker(s)")
    names = (MASTER, *processors, *dict.fromkeys(switches))
    numbers = {name: number for number, name in enumerate(names)}
    edges: dict[Edge, Link | None] = {}
    for link in links:
        edge = _edge(*(numbers[node] for node in link.between))
        if edge in edges:
            raise InputError(f"the link {'-'.join(link.between)} is listed twice")
        edges[edge] = link
    return names, edges


def _route(neighbours: list[list[int]]) -> tuple[list[int], list[int]]:
    """Breadth first. Of equally short routes, a node takes the master's link with fewest nodes."""
    parent, depth = [0] * len(neighbours), [0] + [-1] * (len(neighbours) - 1)
    branch = list(range(len(neighbours)))
    load: Counter[int] = Counter()
    level = [0]
    while level:
        choices: dict[int, list[int]] = {}
        for node in level:
            for other in neighbours[node]:
                if depth[other] < 0:
                    choices.setdefault(other, []).append(node)
        level = sorted(choices, key=lambda node: (len(choices[node]), node))
        for node in level:
            via = parent[node] = min(choices[node], key=lambda choice: load[branch[choice]])
            depth[node] = depth[via] + 1
            branch[node] = branch[via] or node
            load[branch[node]] += 1
    return parent, depth


def _edge(a: int, b: int) -> Edge:
    return (a, b) if a < b else (b, a)

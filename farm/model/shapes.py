"""The words that describe a network's wiring. `network.py` builds the network from them."""

from dataclasses import dataclass
from typing import NamedTuple

MASTER = "master"
SHAPES = ("star", "switch", "chain", "ring", "tree", "mesh", "torus", "hypercube", "links")


@dataclass(frozen=True)
class Link:
    """A link of an explicit list. What it leaves out comes from the topology."""

    between: tuple[str, str]
    bandwidth: float | None = None
    latency: float | None = None


class Layout(NamedTuple):
    """The keys of a topology that decide its wiring."""

    shape: str
    workers: int
    workers_per_node: int
    workers_with_master: int
    fan_out: int
    columns: int | None
    links: tuple[Link, ...]
    switches: tuple[str, ...]
    max_links: float

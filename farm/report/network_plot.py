"""A picture of a network, and of how busy each of its links was."""

import numpy as np
from matplotlib import ticker
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure

from farm.model.network import Network, grid_columns
from farm.model.topology import Topology
from farm.report.plots import new_figure, plain

_MOST_LABELS = 40
_MOST_LINKS = 5_000
_LOAD_COLORS = LinearSegmentedColormap.from_list("load", ["#8fbfe0", "#f2a541", "#b3001b"], 64)


def network_plot(topology: Topology, load: np.ndarray) -> Figure:
    """The nodes, with the link from each to its parent coloured by `load`, from 0 to 1.

    Of a very large network, the busiest links and an even sample of the others are drawn.
    """
    network, places = topology.network, _places(topology)
    nodes, parents = np.arange(len(places)), network.parent
    small, huge = len(nodes) <= _MOST_LABELS, len(nodes) > 500
    bent = topology.shape == "torus" and not network.local.any()
    figure, (axes,) = new_figure(height=3.8 if small else 5.5)
    low, high = network.edges.T
    spare = network.edges[(low != parents[high]) & (high != parents[low])]
    if 0 < len(spare) < 10_000:
        starts, ends = places[spare.T]
        curves = _curves(starts, ends, bent)
        axes.add_collection(LineCollection(curves, colors="0.85", lw=0.8, rasterized=huge))
    order = nodes[1:][np.argsort(load[1:], kind="stable")]
    if len(order) > 2 * _MOST_LINKS:
        quiet = order[:-_MOST_LINKS]
        order = np.concatenate([quiet[:: len(quiet) // _MOST_LINKS], order[-_MOST_LINKS:]])
    links = LineCollection(
        _curves(places[order], places[parents[order]], bent),
        array=load[order],
        cmap=_LOAD_COLORS,
        norm=Normalize(0, 1),
        lw=3.5 if small else 1.5,
        rasterized=huge,
    )
    axes.add_collection(links)
    percent = ticker.PercentFormatter(1)
    figure.colorbar(links, label="share of the time busy", format=percent, pad=0.02)
    size = 330 if small else max(3000 / len(nodes), 0.5)
    x, y = places.T
    fill = "0.5" if huge else "white"
    axes.scatter(
        x[order], y[order], size, fill, ec="0.3", lw=0.8 * (not huge), zorder=3, rasterized=huge
    )
    for node in nodes if small else nodes[:1]:
        boxed = node == 0 or len(network.names[node]) > 2
        box = {"boxstyle": "round,pad=0.55", "fc": "white", "ec": "0.3"} if boxed else None
        name = plain(network.names[node])
        axes.text(x[node], y[node], name, ha="center", va="center", size=8.5, bbox=box, zorder=4)
    axes.margins(0.05, 0.09)
    axes.set_axis_off()
    return figure


def _places(topology: Topology) -> np.ndarray:
    """Where each node is drawn: on a grid, on a circle, or else below its parent."""
    network = topology.network
    nodes = np.arange(len(network.names))
    if network.local.any():
        return _below_parents(network)
    if topology.shape in ("mesh", "torus"):
        row, column = np.divmod(nodes, grid_columns(len(nodes), topology.columns))
        return np.column_stack([column, -row]).astype(float)
    if topology.shape in ("chain", "ring"):
        angle = 2 * np.pi * nodes / len(nodes)
        return np.column_stack([np.sin(angle), np.cos(angle)])
    return _below_parents(network)


def _below_parents(network: Network) -> np.ndarray:
    """Each node is centred over the leaves of the routes that pass through it."""
    parents = network.parent.tolist()
    downward = np.argsort(network.depth, kind="stable")[1:].tolist()
    leaves, left, taken = ([0] * len(parents) for _ in range(3))
    for node in reversed(downward):
        leaves[node] = leaves[node] or 1
        leaves[parents[node]] += leaves[node]
    for node in downward:
        parent = parents[node]
        left[node] = left[parent] + taken[parent]
        taken[parent] += leaves[node]
    return np.column_stack([np.add(left, np.divide(leaves, 2)), -network.depth])


def _curves(starts: np.ndarray, ends: np.ndarray, bent: bool) -> list[np.ndarray]:
    """Straight lines, but arcs for the links that wrap round a torus."""
    along = np.linspace(0, 1, 13 if bent else 2)[:, None, None]
    span = ends - starts
    length = np.hypot(*span.T)[:, None]
    bulge = np.abs(span[:, ::-1]) / length * (length > 1) * bent
    return list((starts + along * span + along * (1 - along) * 1.3 * bulge).transpose(1, 0, 2))

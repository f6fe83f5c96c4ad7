"""Pictures of one simulation: what each processor did, and what each link carried."""

import numpy as np
from matplotlib import ticker
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize, to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from farm.model.network import grid_columns
from farm.model.simulator import COMPUTE, Simulation
from farm.model.topology import Topology
from farm.model.units import show_seconds
from farm.report.plots import new_figure, plain

_COLUMNS = 1500
_MOST_ROWS = 256
_MOST_LABELS = 40
_PHASE_COLORS = ("C0", "C1", "C2", "C3", "C4", "C5", "C6", "C8", "C9")
_LOAD_COLORS = LinearSegmentedColormap.from_list("load", ["#8fbfe0", "#f2a541", "#b3001b"], 64)
_MESSAGES = "the master handles messages"


def timeline_plot(simulation: Simulation) -> Figure:
    """A row a processor, coloured while it is busy. Large farms share rows."""
    workers = simulation.topology.workers
    rows = min(workers, _MOST_ROWS)
    row_of = np.concatenate([[0], 1 + np.arange(workers) * rows // workers])
    kinds: dict[str, list[np.ndarray]] = {}
    for phase, spans in zip(simulation.phases, simulation.timeline(), strict=True):
        for name, chosen in ((phase.name, True), (_MESSAGES, False)):
            if len(part := spans[(spans["kind"] == COMPUTE) == chosen]):
                kinds.setdefault(name, []).append(part)
    names = sorted(kinds, key=_MESSAGES.__eq__)
    picture, legend = np.ones((rows + 1, _COLUMNS, 3)), []
    for place, name in enumerate(names):
        color = to_rgb("0.25" if name == _MESSAGES else _PHASE_COLORS[place % len(_PHASE_COLORS)])
        cover = _coverage(np.concatenate(kinds[name]), row_of, simulation.farm_s)
        picture -= cover[..., None] * (1 - np.array(color))
        legend.append(Patch(color=color))

    figure, (axes,) = new_figure(height=min(1.7 + 0.17 * rows, 6))
    # Above its workers the master keeps a row that can be seen, however many they are.
    top = min(0.5 - workers / 30, -0.5)
    for part, edges in ((picture[:1], (0.5, top)), (picture[1:], (workers + 0.5, 0.5))):
        extent = (0, simulation.farm_s, *edges)
        axes.imshow(part.clip(0, 1), extent=extent, aspect="auto", interpolation="none")
    ticks = np.unique(np.linspace(1, workers, min(workers, 32 if workers <= 32 else 9)).astype(int))
    nodes = simulation.topology.network.names
    if workers > 32:
        ticks = ticks[1:]
    axes.set_yticks([(top + 0.5) / 2, *ticks], [plain(nodes[n]) for n in (0, *ticks)], fontsize=8)
    axes.hlines(np.arange(workers if workers <= 64 else 1) + 0.5, 0, simulation.farm_s, "w", lw=1.5)
    axes.set(ylim=(workers + 0.5, top), xlabel="modelled time", ylabel="processor")
    axes.xaxis.set_major_formatter(lambda value, _: show_seconds(value))
    labels = [plain(name) for name in names[:12]]
    figure.legend(legend[:12], labels, loc="outside upper center", ncols=4, frameon=False)
    return figure


def network_plot(simulation: Simulation) -> Figure:
    """The nodes, with each link in use coloured by the share of the time that it was busy."""
    network = simulation.topology.network
    places, load = _places(simulation.topology), simulation.link_load
    nodes, parents = np.arange(len(places)), np.array(network.parent)
    small, huge = len(nodes) <= _MOST_LABELS, len(nodes) > 500
    bent = simulation.topology.shape == "torus"
    figure, (axes,) = new_figure(height=3.8 if small else 5.5)
    low, high = network.edges.T
    spare = network.edges[(low != parents[high]) & (high != parents[low])]
    if 0 < len(spare) < 10_000:
        starts, ends = places[spare.T]
        curves = _curves(starts, ends, bent)
        axes.add_collection(LineCollection(curves, colors="0.85", lw=0.8, rasterized=huge))
    order = nodes[1:][np.argsort(load[1:], kind="stable")]
    links = LineCollection(
        _curves(places[order], places[parents[order]], bent),
        array=load[order],
        cmap=_LOAD_COLORS,
        norm=Normalize(0, load.max() or 1),
        lw=3.5 if small else 1.5,
        rasterized=huge,
    )
    axes.add_collection(links)
    percent = ticker.PercentFormatter(1)
    figure.colorbar(links, label="share of the time busy", format=percent, pad=0.02)
    size = 330 if small else max(3000 / len(nodes), 0.5)
    x, y = places.T
    fill = "0.5" if huge else "white"
    axes.scatter(x[1:], y[1:], size, fill, ec="0.3", lw=0.8 * (not huge), zorder=3, rasterized=huge)
    for node in nodes if small else nodes[:1]:
        boxed = node == 0 or len(network.names[node]) > 2
        box = {"boxstyle": "round,pad=0.55", "fc": "white", "ec": "0.3"} if boxed else None
        name = plain(network.names[node])
        axes.text(x[node], y[node], name, ha="center", va="center", size=8.5, bbox=box, zorder=4)
    axes.margins(0.05, 0.09)
    axes.set_axis_off()
    return figure


def _coverage(spans: np.ndarray, row_of: np.ndarray, seconds: float) -> np.ndarray:
    """The share of each pixel that the spans cover. A worker's tasks alternate in shade."""
    spans = spans[np.argsort(spans["node"], kind="stable")]
    nodes = spans["node"]
    turn = np.arange(len(spans)) - np.searchsorted(nodes, nodes)
    rows = row_of[nodes]
    ink = np.where((turn % 2 == 1) & (nodes > 0), 0.72, 1.0) / np.bincount(row_of)[rows]
    steps = np.zeros((row_of[-1] + 1, _COLUMNS + 2))
    for times, sign in ((spans["start"], ink), (spans["end"], -ink)):
        column, fraction = np.divmod(times / seconds * _COLUMNS, 1)
        np.add.at(steps, (rows, column.astype(int)), sign * (1 - fraction))
        np.add.at(steps, (rows, column.astype(int) + 1), sign * fraction)
    return steps.cumsum(axis=1)[:, :_COLUMNS]


def _places(topology: Topology) -> np.ndarray:
    """Where each node is drawn: on a grid, on a circle, or else below its parent."""
    network = topology.network
    nodes = np.arange(len(network.names))
    if topology.shape in ("mesh", "torus"):
        row, column = np.divmod(nodes, grid_columns(len(nodes), topology.columns))
        return np.column_stack([column, -row]).astype(float)
    if topology.shape in ("chain", "ring"):
        angle = 2 * np.pi * nodes / len(nodes)
        return np.column_stack([np.sin(angle), np.cos(angle)])
    downward = np.argsort(network.depth, kind="stable")[1:].tolist()
    leaves = [0] * len(nodes)
    for node in reversed(downward):
        leaves[node] = leaves[node] or 1
        leaves[network.parent[node]] += leaves[node]
    left, taken = [0] * len(nodes), [0] * len(nodes)
    for node in downward:
        parent = network.parent[node]
        left[node] = left[parent] + taken[parent]
        taken[parent] += leaves[node]
    return np.column_stack([np.add(left, np.divide(leaves, 2)), np.negative(network.depth)])


def _curves(starts: np.ndarray, ends: np.ndarray, bent: bool) -> list[np.ndarray]:
    """Straight lines, but arcs for the links that wrap round a torus."""
    along = np.linspace(0, 1, 13 if bent else 2)[:, None, None]
    span = ends - starts
    length = np.hypot(*span.T)[:, None]
    bulge = np.abs(span[:, ::-1]) / length * (length > 1) * bent
    return list((starts + along * span + along * (1 - along) * 1.3 * bulge).transpose(1, 0, 2))

"""The first paper's speed-up: what is counted, what is fitted, and what it leaves open.

Every figure is modelled, for the paper's 256 x 256 pixels.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from farm.model.simulator import simulate
from farm.model.topology import Topology, load_topology
from farm.model.workload import Serial, Workload
from farm.papers import costs
from farm.papers.settings import SIDE, TwoLayerSettings
from farm.papers.two_layer import two_layer_palette
from farm.pools import Pool

PAPER = TwoLayerSettings()
BASELINE_PASSES = (4, 6, 10)
# The plausible ranges, in seconds; docs/model.md has their origins.
OPERATION_TIMES = (6e-6, 12e-6, 24e-6)
OVERHEADS = (1e-3, 1.25e-3, 1.5e-3)

Rows = list[dict[str, Any]]


def merge_workloads(image: np.ndarray, seed: int, pool: Pool) -> dict[str, Workload]:
    """The paper's job with its own second layer, and with the weighted merge of this image."""
    weighted = replace(PAPER, merge="weighted", seed=seed)
    phases = two_layer_palette(image.reshape(-1, 3), weighted, pool)[1]
    return {"the paper's": costs.paper_workload(), "weighted": costs.paper_workload(merge=phases)}


def speed_ups(merges: dict[str, Workload]) -> dict[str, Rows]:
    return {
        "machines": _machines(),
        "readings": _readings(),
        "parameters": _parameters(),
        "beyond": _beyond(merges),
    }


def _row(workload: Workload, topology: Topology) -> dict[str, float]:
    simulation = simulate(workload, topology)
    return {"farm_s": simulation.farm_s, "speedup": simulation.speedup}


def _machines() -> Rows:
    bases = {
        "ideal": "the bound with free links; nothing fitted",
        "t800-occam": "occam's message cost is an estimate; nothing fitted",
        "t800-helios": "the message overhead is fitted to the paper's 3",
    }
    workload = costs.paper_workload()
    return [
        {"topology": name, **_row(workload, load_topology(name)), "basis": basis}
        for name, basis in bases.items()
    ]


def _readings() -> Rows:
    """The paper gives neither the single layer's passes, nor where mapping ran, nor the master."""
    farmed = costs.paper_workload()
    on_master = Serial("mapping", SIDE * SIDE * PAPER.colors)
    readings = {
        "mapping farmed": (farmed, 16),
        "mapping on the master": (replace(farmed, phases=(*farmed.phases[:2], on_master)), 16),
        "a master and 15 workers": (farmed, 15),
    }
    rows = []
    for name in ("ideal", "t800-helios"):
        for reading, (workload, workers) in readings.items():
            for passes in BASELINE_PASSES:
                baseline = costs.single_layer(SIDE, SIDE, PAPER.samples, PAPER.colors, passes)
                row = _row(
                    replace(workload, baseline=baseline), load_topology(name, workers=workers)
                )
                rows.append({"topology": name, "reading": reading, "baseline_passes": passes} | row)
    return rows


def _parameters() -> Rows:
    workload, helios = costs.paper_workload(), load_topology("t800-helios")
    points = [{"operation_time": t, "overhead": o} for t in OPERATION_TIMES for o in OVERHEADS]
    return [point | _row(workload, helios.override(**point)) for point in points]


def _beyond(merges: dict[str, Workload]) -> Rows:
    """Fewer messages and a farmed second layer, each alone and together, on t800-helios."""
    ceiling = {"free (the ceiling)": costs.paper_workload(merge=(Serial("nothing"),))}
    return [
        {"merge": name, "messages": messages}
        | _row(workload, load_topology("t800-helios", messages=messages))
        for name, workload in (merges | ceiling).items()
        for messages in ("record", "batch")
    ]

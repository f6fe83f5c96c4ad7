"""The question that the first paper leaves open: when do the links start to cost speed-up?

Every figure is modelled, on t800-helios with one message per task. With one per record the master
would be the bottleneck, and would hide the links.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from farm.model.simulator import simulate
from farm.model.topology import Topology, load_topology
from farm.model.workload import Workload

# Four links join 16 processors into a hypercube, and one of those is the master.
WORKERS = {"tree": 16, "torus": 16, "ring": 16, "chain": 16, "hypercube": 15}
# Each runs from a T800's own links to far worse ones.
VALUES = {
    "bandwidth": np.geomspace(1.7e6, 1.7e3, 16).tolist(),
    "latency": np.geomspace(5e-6, 0.5, 16).tolist(),
}
LOSS = 0.05
_BISECTIONS = 7


def wiring(shape: str, **links: Any) -> Topology:
    return load_topology(
        "t800-helios", shape=shape, workers=WORKERS[shape], messages="batch", **links
    )


def link_study(workloads: Mapping[str, Workload]) -> dict[str, Any]:
    """For each merge and shape: speed-up against each of `VALUES`, and where it has lost `LOSS`."""
    rows = []
    for merge, workload in workloads.items():
        for shape, workers in WORKERS.items():
            free = simulate(workload, wiring(shape, bandwidth="unlimited", latency=0)).speedup
            row = {"merge": merge, "shape": shape, "workers": workers, "free_links": free}
            for key, values in VALUES.items():
                speedup = partial(_speedup, workload, shape, key)
                curve = row[f"by_{key}"] = [*map(speedup, values)]
                row[f"{key}_limit"] = _first_below((1 - LOSS) * free, values, curve, speedup)
            rows.append(row)
    return {"loss": LOSS, **VALUES, "rows": rows}


def _speedup(workload: Workload, shape: str, key: str, value: float) -> float:
    return simulate(workload, wiring(shape, **{key: value})).speedup


def _first_below(
    floor: float, values: list[float], curve: list[float], speedup: Callable[[float], float]
) -> float | None:
    """The value at which the curve first falls below `floor`, if it does."""
    place = next((place for place, y in enumerate(curve) if y < floor), None)
    if place is None:
        return None
    good, bad = values[max(place - 1, 0)], values[place]
    for _ in range(_BISECTIONS):
        middle = math.sqrt(good * bad)
        good, bad = (good, middle) if speedup(middle) < floor else (middle, bad)
    return bad

"""This host as a topology: its running ranks' links, and its speed at the paper's first layer."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from farm.model.topology import Topology
from farm.papers import costs
from farm.papers.lvq import draw_batches, learn_batch
from farm.papers.settings import TwoLayerSettings
from farm.pools.local import usable_cores
from farm.pools.mpi import MpiPool
from farm.studies.calibration import measure_links, measure_operation


def calibrate(pool: MpiPool, description: str) -> Topology:
    links = measure_links(pool)
    origin = "measured: the time of a first-layer batch, over its counted operations"
    busy = min(pool.workers, usable_cores())
    return replace(
        links,
        description=description,
        operation_time=measure_operation(pool, busy, *reference_task()),
        origins={**links.origins, "operation_time": origin},
    )


def reference_task() -> tuple[Callable[[], object], float]:
    """One of the paper's batches, of random colours, and the operations that it is charged."""
    settings = TwoLayerSettings(batches=1)
    pixels = np.random.default_rng(0).integers(256, size=(settings.batch_size, 3), dtype=np.uint8)
    (batch,) = draw_batches(pixels, settings)
    charged = costs.first_layer(1, settings.batch_size, settings.colors, settings.passes)
    return partial(learn_batch, settings, batch), charged.tasks[0].operations

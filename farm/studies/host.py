"""How fast the ranks compute, and whether other programs are taking their cores."""

import time
from functools import partial

import numpy as np

from farm.cluster.rank import granted_cores
from farm.papers import costs
from farm.papers.lvq import draw_batches, learn_batch
from farm.papers.settings import TwoLayerSettings
from farm.pools.mpi import MpiPool
from farm.studies.calibration import SAMPLES, Figure
from farm.studies.echo import SAMPLE_S, timed

LEAST_CORE_SHARE = 0.75
MOST_SPREAD = {"bandwidth": 0.5, "overhead": 0.5, "operation_time": 0.25}


def measure_operation(pool: MpiPool) -> tuple[Figure, float]:
    """The time of one operation, and the share of a core that a computing worker got.

    There is a worker on each core, as in a farm: a core is slower when its neighbours are busy.
    """
    workers = range(min(pool.workers, granted_cores()))
    rounds = []
    for _ in range(1 + SAMPLES):
        for worker in workers:
            pool.submit(worker, _time_batches, 2 * SAMPLE_S)
        rounds.append([pool.collect()[1] for _ in workers])
    # The first round loads the kernels.
    times, shares = zip(*(sample for each in rounds[1:] for sample in each), strict=True)
    return Figure.of(times), float(np.median(shares))


def doubts(figures: dict[str, Figure], core_share: float) -> list[str]:
    """The signs that the machine was too busy for its figures to be trusted."""
    signs = [
        f"{key} varied by {figures[key].spread:.0%}"
        for key, most in MOST_SPREAD.items()
        if figures[key].spread > most
    ]
    if core_share < LEAST_CORE_SHARE:
        signs.append(f"a computing worker got only {core_share:.0%} of a core")
    return signs


def _time_batches(seconds: float) -> tuple[float, float]:
    """Run one of the paper's batches, of random colours, again and again for `seconds`."""
    settings = TwoLayerSettings(batches=1)
    pixels = np.random.default_rng(0).integers(256, size=(settings.batch_size, 3), dtype=np.uint8)
    (batch,) = draw_batches(pixels, settings)
    charged = costs.first_layer(1, settings.batch_size, settings.colors, settings.passes)
    total, calls, computed = 0.0, 0, time.thread_time()
    while total < seconds:
        total, calls = total + timed(partial(learn_batch, settings, batch)), calls + 1
    return total / calls / charged.tasks[0].operations, (time.thread_time() - computed) / total

"""A second layer that weighs each class by its pixels, and farms out its searches."""

from functools import partial

import numpy as np

from farm.color.clusters import RELAXATION, accumulate, finalise, split_boxes
from farm.model.workload import Phase
from farm.papers import costs
from farm.papers.lvq import Classes
from farm.papers.settings import TwoLayerSettings
from farm.pools import Pool


def weighted_merge(
    batches: list[Classes], settings: TwoLayerSettings, pool: Pool
) -> tuple[np.ndarray, tuple[Phase, ...]]:
    """Split the class means into boxes, then take one farmed Lloyd step for each merge pass."""
    classes = Classes.joined(batches)
    centres, visits = split_boxes(classes.means, classes.counts, settings.colors)
    sizes = settings.batches, settings.colors
    phases: list[Phase] = [costs.box_splitting(*sizes, visits / len(classes.counts))]
    shares = [(batch.means, batch.counts) for batch in batches]
    for steps_left in reversed(range(settings.merge_passes)):
        totals = np.sum(list(pool.map(partial(_accumulate_share, centres), shares)), axis=0)
        centres = finalise(totals, centres, RELAXATION if steps_left else 1.0)
        phases += costs.lloyd_step(*sizes)
    return centres, tuple(phases)


def _accumulate_share(centres: np.ndarray, share: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    return accumulate(*share, centres)

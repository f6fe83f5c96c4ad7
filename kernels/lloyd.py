"""Lloyd's algorithm on weighted points."""

import numpy as np

from farm.kernels.jit import kernel
from farm.kernels.lanes import LANES, load, store
from farm.kernels.nearest import search

WEIGHT, ERROR = 4, 5  # The columns of totals that follow the four weighted coordinates.
RELAXATION = 1.8  # Steps of this length reach an optimum in about half as many.


@kernel
def lloyd_steps(
    planes: np.ndarray,
    codebook: np.ndarray,
    with_alpha: bool,
    steps: int,
    labels: np.ndarray,
    distances: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Move the codebook's centres, by steps of which all but the last are over-relaxed.

    `planes` is 5 x N: four coordinates and a weight, N a multiple of LANES. The last step leaves
    the points' labels and squared distances, and the centres' K x 6 totals.
    """
    size = planes.shape[1]
    for step in range(steps):
        for at in range(0, size, LANES):
            x, y = load(planes, at), load(planes, size + at)
            z, alpha = load(planes, 2 * size + at), load(planes, 3 * size + at)
            nearest, distance = search(codebook, x, y, z, alpha, with_alpha)
            store(labels, at, nearest)
            store(distances, at, distance)

        for centre in range(len(totals)):
            for column in range(6):
                totals[centre, column] = 0
        for turn in range(size):
            # Neighbours share a centre, and would each wait for the last one's sums.
            point = np.uint64((turn & 3) * (size >> 2) + (turn >> 2))
            label, weight = np.uint32(labels[point]), np.float64(planes[WEIGHT, point])
            for axis in range(4):
                totals[label, axis] += weight * planes[axis, point]
            totals[label, WEIGHT] += weight
            totals[label, ERROR] += weight * distances[point]

        length = RELAXATION if step < steps - 1 else 1.0
        for centre in range(len(totals)):
            for axis in range(4 if totals[centre, WEIGHT] else 0):
                mean = totals[centre, axis] / totals[centre, WEIGHT]
                codebook[axis, centre] += length * (mean - codebook[axis, centre])

"""The second paper's method: one pass of a 1-D map over each frame, from the last frame's state."""

import numpy as np

from farm.kernels.competitive import train
from farm.papers.baselines import minvar_palette
from farm.papers.lvq import cube_weights, pixel_weights
from farm.papers.settings import SomSettings

FIRST_RATE = 0.1
LEADER_SHRINK = 0.8  # What is left of the threshold after a sweep that finds too few leaders.


class SomTracker:
    """Follows the colours of a sequence. Palette entry i is always unit i of the map."""

    def __init__(self, colors: int, settings: SomSettings | None = None, seed: int = 0) -> None:
        self._colors, self._settings, self._seed = colors, settings or SomSettings(), seed
        self._random = np.random.default_rng(seed)
        self._weights: np.ndarray | None = None

    def follow(self, pixels: np.ndarray) -> np.ndarray:
        """Adapt to a frame's `pixels` (N, 3), and return its palette (colors, 3)."""
        settings = self._settings
        sample = pixels.take(self._random.integers(len(pixels), size=settings.samples), axis=0)
        if self._weights is None:
            self._weights = self._start(pixels, sample)
        train(self._weights, sample, 1, FIRST_RATE, settings.radius, float(settings.shrink), True)
        return np.ascontiguousarray(np.rint(self._weights.T), np.uint8)

    def _start(self, pixels: np.ndarray, sample: np.ndarray) -> np.ndarray:
        match self._settings.start:
            case "cube":
                return cube_weights(self._colors, self._seed, 1)
            case "pixels":
                chosen = sample
            case "threshold":
                chosen = _leaders(sample, self._colors)
            case "minvar":
                # The paper notes that this start is already ordered along the map.
                chosen = minvar_palette(pixels, self._colors)
                chosen = chosen[np.argsort(chosen.sum(axis=1), kind="stable")]
        return pixel_weights(chosen, self._colors)


def _leaders(sample: np.ndarray, colors: int) -> np.ndarray:
    """Pixels that lie beyond a threshold from all earlier leaders. It shrinks until enough do."""
    points = sample.astype(np.int32)
    leaders, threshold = [0], 3.0 * 255**2
    gaps = np.square(points - points[0]).sum(axis=1)
    while len(leaders) < colors and (widest := gaps.max()):
        while widest <= threshold:
            threshold *= LEADER_SHRINK
        leaders.append(int(np.argmax(gaps > threshold)))
        gaps = np.minimum(gaps, np.square(points - points[leaders[-1]]).sum(axis=1))
    return sample[leaders]

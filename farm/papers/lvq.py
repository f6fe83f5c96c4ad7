"""The multiple-winner LVQ: a worker's first layer, and the single-layer baseline."""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType

import numpy as np

from farm.kernels.moments import COLUMNS, COUNT, MOMENTS, PRODUCTS, ROWS, SUMS
from farm.papers.settings import TwoLayerSettings

# The paper gives no rate and no neighbourhood. The rate falls linearly to zero, and the winner
# learns alone from half time.
FIRST_RATE = 0.9
FIRST_RADIUS = 4
SHRINK = 2.0


@dataclass(frozen=True)
class Classes:
    """Codevectors (N, 3), each with the moments (N, 10) of the pixels that it won."""

    vectors: np.ndarray
    moments: np.ndarray

    @property
    def counts(self) -> np.ndarray:
        return self.moments[:, COUNT]

    @property
    def means(self) -> np.ndarray:
        return self.moments[:, SUMS:PRODUCTS] / self.counts[:, None]

    @property
    def dispersions(self) -> np.ndarray:
        """Shape (N, 3, 3): each class's scatter over its count."""
        products = np.empty((len(self.moments), 3, 3))
        products[:, ROWS, COLUMNS] = products[:, COLUMNS, ROWS] = self.moments[:, PRODUCTS:]
        means = self.means
        return products / self.counts[:, None, None] - means[:, :, None] * means[:, None, :]

    @classmethod
    def joined(cls, parts: list[Classes]) -> Classes:
        vectors = np.concatenate([part.vectors for part in parts])
        return cls(vectors, np.concatenate([part.moments for part in parts]))

    @classmethod
    def occupied(cls, weights: np.ndarray, moments: np.ndarray) -> Classes:
        """The units of `weights` (3, K) that won any pixel."""
        used = np.flatnonzero(moments[:, COUNT])
        return cls(weights.T.take(used, axis=0), moments.take(used, axis=0))


def draw_batches(
    pixels: np.ndarray, settings: TwoLayerSettings
) -> Iterator[tuple[int, np.ndarray]]:
    """Numbered batches of random pixels, drawn with replacement so that any image is enough."""
    random = np.random.default_rng(settings.seed)
    for number in range(settings.batches):
        yield number, pixels.take(random.integers(len(pixels), size=settings.batch_size), axis=0)


def learn_batch(
    settings: TwoLayerSettings, batch: tuple[int, np.ndarray], compiled: bool = True
) -> Classes:
    """A first-layer task: train on the batch, then recall it for each class's moments."""
    number, pixels = batch
    weights = _trained(pixels, number, settings, compiled)
    moments = np.zeros((settings.colors, MOMENTS))
    _learning(compiled).recall(weights, pixels, moments)
    return Classes.occupied(weights, moments)


def single_layer_palette(pixels: np.ndarray, settings: TwoLayerSettings) -> np.ndarray:
    """One LVQ trained on all the pixels that the farm's batches hold."""
    sample = np.concatenate([batch for _, batch in draw_batches(pixels, settings)])
    return to_palette(_trained(sample, 0, settings, True).T)


def cube_weights(colors: int, *seed: int) -> np.ndarray:
    """Random points of the RGB cube, shape (3, colors)."""
    return np.random.default_rng(seed).random((3, colors), np.float32) * np.float32(255)


def pixel_weights(sample: np.ndarray, colors: int) -> np.ndarray:
    """The first pixels of a random sample, repeated if there are too few, shape (3, colors)."""
    first = sample.take(np.arange(colors), axis=0, mode="wrap")
    return np.ascontiguousarray(first.T, np.float32)


def to_palette(vectors: np.ndarray) -> np.ndarray:
    """Round vectors (N, 3) to 8 bits, and keep the first of any that become equal."""
    colors = np.rint(vectors).clip(0, 255).astype(np.uint8)
    _, first = np.unique(colors @ np.array([65536, 256, 1]), return_index=True)
    return colors[np.sort(first)]


def _trained(
    sample: np.ndarray, number: int, settings: TwoLayerSettings, compiled: bool
) -> np.ndarray:
    if settings.as_printed:
        weights, radius = cube_weights(settings.colors, settings.seed, 1, number), 0
    else:
        weights, radius = pixel_weights(sample, settings.colors), FIRST_RADIUS
    _learning(compiled).train(weights, sample, settings.passes, FIRST_RATE, radius, SHRINK, False)
    return weights


def _learning(compiled: bool) -> ModuleType:
    """Imported on demand, so that a worker with little to do never loads numba."""
    return import_module("farm.kernels.competitive" if compiled else "farm.papers.plain")

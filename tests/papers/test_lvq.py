"""The competitive kernels against plain NumPy."""

import math
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.color.mapping import map_image
from farm.kernels.competitive import train
from farm.papers import costs, lvq, plain
from farm.papers.settings import TwoLayerSettings


def radius_at(step, steps, first_radius, shrink):
    return max(math.ceil((first_radius + 1) ** (1 - shrink * step / steps) - 1e-9) - 1, 0)


def plain_winner(weights, pixel):
    distances = np.square(weights - pixel[:, None].astype(np.float32)).sum(axis=0)
    return int(np.argmin(distances.view(np.int32) >> 8))


@given(
    seed=st.integers(0, 2**32),
    units=st.sampled_from([1, 2, 7, 16, 100, 256]),
    passes=st.integers(1, 3),
    radius=st.sampled_from([0, 1, 4, 8]),
    shrink=st.sampled_from([1.0, 2.0, 4.0]),
    by_wins=st.booleans(),
)
def test_training_matches_plain_numpy_bit_for_bit(seed, units, passes, radius, shrink, by_wins):
    pixels = np.random.default_rng(seed).integers(256, size=(101, 3), dtype=np.uint8)
    fast = lvq.cube_weights(units, seed)
    slow = fast.copy()
    train(fast, pixels, passes, 0.6, radius, shrink, by_wins)
    plain.train(slow, pixels, passes, 0.6, radius, shrink, by_wins)
    np.testing.assert_array_equal(fast, slow)


def test_the_neighbourhood_shrinks_as_the_formula_says():
    """One pixel at a time differs from the rest, and shows which units moved at that step."""
    for step in range(0, 100, 3):
        pixels = np.zeros((100, 3), np.uint8)
        pixels[step, 1] = 1
        weights = np.zeros((3, 32), np.float32)
        weights[0, 1:] = 200
        train(weights, pixels, 1, 0.01, 8, 2.0, False)
        assert np.count_nonzero(weights[1]) == 1 + radius_at(step, 100, 8, 2.0)


@given(seed=st.integers(0, 2**32), colors=st.integers(1, 256), levels=st.sampled_from([3, 256]))
def test_mapping_without_numba_gives_the_same_indices_and_error(seed, colors, levels):
    random = np.random.default_rng(seed)
    band, palette = (
        255 - random.integers(levels, size=(*shape, 3), dtype=np.uint8)
        for shape in ((5, 41), (colors,))
    )
    indices, error = plain.map_band(palette, band)
    mapped = map_image(band, palette)
    np.testing.assert_array_equal(indices, mapped.indices)
    assert error == round(mapped.mse * indices.size)


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("colors", [2, 16, 256])
def test_a_batch_returns_the_moments_of_its_classes(colors, compiled):
    pixels = np.random.default_rng(colors).integers(256, size=(1000, 3), dtype=np.uint8)
    classes = lvq.learn_batch(TwoLayerSettings(colors=colors), (0, pixels), compiled)
    labels = np.array([plain_winner(classes.vectors.T, pixel) for pixel in pixels])
    members = [pixels[labels == label].astype(float) for label in range(len(classes.counts))]
    assert classes.counts.tolist() == [len(each) for each in members]
    np.testing.assert_allclose(classes.means, [each.mean(axis=0) for each in members])
    expected = [np.cov(each.T, bias=True) for each in members]
    np.testing.assert_allclose(classes.dispersions, expected, atol=1e-8)


def test_the_model_charges_for_the_neighbours_that_really_move():
    radii = [radius_at(step, 4000, lvq.FIRST_RADIUS, lvq.SHRINK) for step in range(4000)]
    assert round(2 * np.mean(radii) + 1) == costs.WINNERS


def test_a_worker_with_a_small_share_loads_no_numba():
    script = """
import sys, numpy as np
from farm.papers import lvq, plain
lvq.learn_batch(lvq.TwoLayerSettings(), (0, np.zeros((9, 3), "u1")), compiled=False)
sys.exit("numba" in sys.modules)"""
    assert subprocess.call([sys.executable, "-c", script]) == 0

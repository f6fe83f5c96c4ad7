"""The competitive kernels against plain NumPy."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.kernels.competitive import train
from farm.papers import costs, lvq
from farm.papers.settings import TwoLayerSettings


def radius_at(step, steps, first_radius, shrink):
    return max(math.ceil((first_radius + 1) ** (1 - shrink * step / steps) - 1e-9) - 1, 0)


def plain_winner(weights, pixel):
    distances = np.square(weights - pixel[:, None].astype(np.float32)).sum(axis=0)
    return int(np.argmin(distances.view(np.int32) >> 8))


def plain_train(weights, pixels, passes, first_rate, first_radius, shrink, rate_by_wins):
    steps, wins = passes * len(pixels), np.zeros(weights.shape[1])
    for step, pixel in enumerate(np.tile(pixels, (passes, 1))):
        won = plain_winner(weights, pixel)
        near = abs(np.arange(len(wins)) - won) <= radius_at(step, steps, first_radius, shrink)
        rates = first_rate * (1 - (wins if rate_by_wins else step) / steps) * near
        weights += rates.astype(np.float32) * (pixel[:, None] - weights)
        wins[won] += 1


@given(
    seed=st.integers(0, 2**32),
    units=st.sampled_from([1, 2, 7, 16, 100, 256]),
    passes=st.integers(1, 3),
    radius=st.sampled_from([0, 1, 4, 8]),
    shrink=st.sampled_from([1.0, 2.0, 4.0]),
    by_wins=st.booleans(),
)
def test_training_matches_plain_numpy(seed, units, passes, radius, shrink, by_wins):
    pixels = np.random.default_rng(seed).integers(256, size=(101, 3), dtype=np.uint8)
    fast = lvq.cube_weights(units, seed)
    plain = fast.copy()
    train(fast, pixels, passes, 0.6, radius, shrink, by_wins)
    plain_train(plain, pixels, passes, 0.6, radius, shrink, by_wins)
    np.testing.assert_allclose(fast, plain, atol=1e-3)


@pytest.mark.parametrize("colors", [2, 16, 256])
def test_a_batch_returns_the_moments_of_its_classes(colors):
    pixels = np.random.default_rng(colors).integers(256, size=(1000, 3), dtype=np.uint8)
    classes = lvq.learn_batch(TwoLayerSettings(colors=colors), (0, pixels))
    labels = np.array([plain_winner(classes.vectors.T, pixel) for pixel in pixels])
    members = [pixels[labels == label].astype(float) for label in range(len(classes.counts))]
    assert classes.counts.tolist() == [len(each) for each in members]
    np.testing.assert_allclose(classes.means, [each.mean(axis=0) for each in members])
    expected = [np.cov(each.T, bias=True) for each in members]
    np.testing.assert_allclose(classes.dispersions, expected, atol=1e-8)


def test_the_model_charges_for_the_neighbours_that_really_move():
    radii = [radius_at(step, 4000, lvq.FIRST_RADIUS, lvq.SHRINK) for step in range(4000)]
    assert round(2 * np.mean(radii) + 1) == costs.WINNERS

"""The second layer against a plain version, and its tests against theory."""

import numpy as np
import pytest
from papers.test_lvq import plain_winner
from scipy import stats

from farm.kernels import similarity
from farm.kernels.jit import kernel
from farm.kernels.second_layer import VARIANCE_FLOOR
from farm.papers import lvq
from farm.papers.second_layer import FIRST_RATE, critical_values, second_layer
from farm.papers.settings import TwoLayerSettings

SHAPE = np.array([[3.0, 0, 0], [2, 2, 0], [1, -1, 1]])


@kernel
def verdicts(first, second, chi2, f3):
    return (
        similarity.dispersions_agree(first, second, chi2[0]),
        similarity.means_agree_unpooled(first, second, chi2[1]),
        similarity.means_agree_pooled(first, second, f3),
        similarity.same_population(first, second, chi2, f3),
    )


def described(points, floor=0.0):
    dispersion = np.cov(points.T, bias=True) + floor * np.eye(3)
    return float(len(points)), tuple(points.mean(axis=0)), tuple(dispersion[lvq.ROWS, lvq.COLUMNS])


def rejection_rates(sizes, stretch=1.0, shift=0.0, trials=3000):
    random = np.random.default_rng(1)
    outcomes = []
    for _ in range(trials):
        first, second = (random.standard_normal((size, 3)) @ SHAPE.T for size in sizes)
        pair = described(first), described(second * stretch + shift)
        outcomes.append(verdicts(*pair, *critical_values()))
    return 1 - np.mean(outcomes, axis=0)


@pytest.mark.parametrize("sizes", [(30, 30), (15, 60)])
def test_each_test_rejects_one_population_five_times_in_a_hundred(sizes):
    assert rejection_rates(sizes)[:3] == pytest.approx([0.05] * 3, abs=0.015)


def test_boxs_correction_holds_t1_down_for_classes_of_four():
    t1, _, t3, _ = rejection_rates((4, 4))
    assert t1 < 0.2
    assert t3 == pytest.approx(0.05, abs=0.015)


def test_unequal_dispersions_fail_t1_and_mislead_t3_but_not_t2():
    t1, t2, t3, combined = rejection_rates((60, 20), stretch=3)
    assert t1 > 0.99
    assert t3 > 0.2
    assert [t2, combined] == pytest.approx([0.05, 0.05], abs=0.015)


def test_distant_means_are_rejected():
    assert min(rejection_rates((30, 30), shift=4, trials=200)[1:]) > 0.97


def test_t3_is_wilks_lambda():
    random = np.random.default_rng(2)
    for _ in range(200):
        groups = [random.normal(size=(n, 3)) + random.normal(size=3) / 2 for n in (5, 9)]
        within = sum(len(group) * np.cov(group.T, bias=True) for group in groups)
        wilks = np.linalg.det(within) / np.linalg.det(14 * np.cov(np.vstack(groups).T, bias=True))
        accepted = stats.f.sf(10 / 3 * (1 - wilks) / wilks, 3, 10) >= 0.05
        assert verdicts(*map(described, groups), *critical_values())[2] == accepted


def plain_second_layer(vectors, members, settings):
    """The paper's steps, on lists of pixels instead of moments."""
    weights = lvq.cube_weights(settings.colors, settings.seed, 2)
    homes = np.full(len(vectors), -1)
    steps = settings.merge_passes * len(vectors)
    for step in range(steps):
        index = step % len(vectors)
        homes[index] = -1
        home = plain_winner(weights, vectors[index])
        free = np.setdiff1d(np.arange(settings.colors), homes)
        if len(free) and home not in free:
            held = np.vstack([members[other] for other in np.flatnonzero(homes == home)])
            pair = described(held, VARIANCE_FLOOR), described(members[index], VARIANCE_FLOOR)
            if settings.merge == "statistical":
                similar = verdicts(*pair, *critical_values())[3]
            else:
                reach = np.sqrt(pair[0][2][:3]) + np.sqrt(pair[1][2][:3])
                similar = all(abs(weights[:, home] - vectors[index]) <= reach)
            home = home if similar else free[0]
        rate = 1 if home in free else FIRST_RATE * (1 - step / steps)
        weights[:, home] += np.float32(rate) * (vectors[index] - weights[:, home])
        homes[index] = home
    return weights.T[np.unique(homes)], homes


@pytest.mark.parametrize("merge", ["proximity", "statistical"])
@pytest.mark.parametrize(("colors", "spread"), [(8, 256), (40, 256), (40, 12)])
def test_merging_matches_the_plain_version_and_pools_moments_exactly(merge, colors, spread):
    settings = TwoLayerSettings(3, 150, colors, merge_passes=3, merge=merge)
    pixels = np.random.default_rng(3).integers(spread, size=(500, 3), dtype=np.uint8)
    parts, members = [], []
    for number, batch in lvq.draw_batches(pixels, settings):
        parts.append(lvq.learn_batch(settings, (number, batch)))
        labels = np.array([plain_winner(parts[-1].vectors.T, pixel) for pixel in batch])
        members += [batch[labels == label].astype(float) for label in np.unique(labels)]
    classes = lvq.Classes.joined(parts)

    merged, homes = second_layer(classes, settings)

    vectors, plain_homes = plain_second_layer(classes.vectors, members, settings)
    assert homes.tolist() == plain_homes.tolist()
    np.testing.assert_allclose(merged.vectors, vectors, atol=1e-3)
    for row, home in enumerate(np.unique(homes)):
        held = np.vstack([members[index] for index in np.flatnonzero(homes == home)])
        assert merged.counts[row] == len(held)
        np.testing.assert_allclose(merged.means[row], held.mean(axis=0))
        np.testing.assert_allclose(merged.dispersions[row], np.cov(held.T, bias=True), atol=1e-8)

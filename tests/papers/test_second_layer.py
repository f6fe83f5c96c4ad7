"""The second layer against a plain version, and its tests against theory."""

import numpy as np
import pytest
from numpy.linalg import det, inv
from papers.test_lvq import plain_winner
from papers.verdicts import verdicts
from scipy import stats

from farm.kernels.moments import COLUMNS, ROWS
from farm.kernels.second_layer import VARIANCE_FLOOR
from farm.papers import lvq
from farm.papers.second_layer import FIRST_RATE, critical_values, second_layer
from farm.papers.settings import TwoLayerSettings

SHAPE = np.array([[3.0, 0, 0], [2, 2, 0], [1, -1, 1]])


def described(points, floor=0.0):
    dispersion = np.cov(points.T, bias=True) + floor * np.eye(3)
    return float(len(points)), tuple(points.mean(axis=0)), tuple(dispersion[ROWS, COLUMNS])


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


def plain_verdicts(first, second):
    """T1, T2 and T3 as the textbooks give them, on two sets of points."""
    groups = first, second
    n = np.array([len(group) for group in groups])
    covariances = [np.cov(group.T) for group in groups]
    within = sum((size - 1) * each for size, each in zip(n, covariances, strict=True))
    total, gap = n.sum(), first.mean(axis=0) - second.mean(axis=0)

    box = (total - 2) * np.log(det(within / (total - 2))) - (n - 1) @ np.log(det(covariances))
    correction = 26 / 24 * (np.sum(1 / (n - 1)) - 1 / (total - 2))
    t1 = (1 - correction) * box <= stats.chi2.isf(0.05, 6)

    of_means = np.array(covariances) / n[:, None, None]
    inverse, c = inv(of_means.sum(axis=0)), stats.chi2.isf(0.05, 3)
    shares = inverse @ of_means
    traces, of_squares = (np.trace(each, axis1=1, axis2=2) for each in (shares, shares @ shares))
    a, b = np.sum(traces**2 / (n - 1)), np.sum((of_squares + traces**2 / 2) / (n - 1))
    t2 = gap @ inverse @ gap <= c * (1 + a / 6 + b * c / 15)

    wilks = det(within) / det(total * np.cov(np.vstack(groups).T, bias=True))
    t3 = stats.f.sf((total - 4) / 3 * (1 - wilks) / wilks, 3, total - 4) >= 0.05
    return t1, t2, t3, t3 if t1 else t2


def test_the_three_tests_match_their_plain_versions():
    random, outcomes = np.random.default_rng(2), []
    for _ in range(200):
        groups = [
            random.normal(size=(n, 3)) * random.uniform(0.5, 2) + random.normal(size=3) / 2
            for n in random.integers(5, 15, 2)
        ]
        outcomes.append(verdicts(*map(described, groups), *critical_values()))
        assert outcomes[-1] == plain_verdicts(*groups)
    assert all(0.2 < share < 0.8 for share in np.mean(outcomes, axis=0))


def plain_dispersion(parts, as_printed):
    """As printed, (8) averages the parts' dispersions, without the spread between their means."""
    if not as_printed:
        return described(np.vstack(parts), VARIANCE_FLOOR)
    count, mean, _ = described(np.vstack(parts))
    own = [described(part)[2] for part in parts]
    return count, mean, tuple(np.average(own, axis=0, weights=[len(part) for part in parts]))


def plain_second_layer(vectors, members, settings):
    """The paper's steps, on lists of pixels instead of moments."""
    weights = lvq.cube_weights(settings.colors, settings.seed, 2)
    homes = np.full(len(vectors), -1)
    printed = settings.as_printed
    steps = settings.merge_passes * len(vectors)
    for step in range(steps):
        index = step % len(vectors)
        homes[index] = -1
        home = plain_winner(weights, vectors[index])
        free = np.setdiff1d(np.arange(settings.colors), homes)
        if len(free) and home not in free:
            held = [members[other] for other in np.flatnonzero(homes == home)]
            pair = [plain_dispersion(parts, printed) for parts in (held, [members[index]])]
            if settings.merge == "statistical":
                similar = verdicts(*pair, *critical_values())[3]
            else:
                reach = np.sqrt(pair[0][2][:3]) + np.sqrt(pair[1][2][:3])
                similar = (any if printed else all)(abs(weights[:, home] - vectors[index]) <= reach)
            home = home if similar else free[0]
        rate = 1 if home in free and not printed else FIRST_RATE * (1 - step / steps)
        weights[:, home] += np.float32(rate) * (vectors[index] - weights[:, home])
        homes[index] = home
    return weights.T[np.unique(homes)], homes


@pytest.mark.parametrize(
    ("merge", "as_printed"), [("proximity", False), ("statistical", False), ("proximity", True)]
)
@pytest.mark.parametrize(("colors", "spread"), [(8, 256), (40, 256), (40, 12)])
def test_merging_matches_the_plain_version_and_pools_moments_exactly(
    merge, as_printed, colors, spread
):
    settings = TwoLayerSettings(3, 150, colors, merge_passes=3, merge=merge, as_printed=as_printed)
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
        if not as_printed:
            dispersion = np.cov(held.T, bias=True)
            np.testing.assert_allclose(merged.dispersions[row], dispersion, atol=1e-8)

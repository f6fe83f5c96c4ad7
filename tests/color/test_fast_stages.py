"""Each stage of the fast method against a plain version."""

import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import gradient, noise, photograph, shown, with_alpha

from farm.color import clusters, diffusion, mapping
from farm.color.mapping import map_image
from farm.color.palette import palette_from_summary
from farm.color.space import to_colors, to_points
from farm.color.summary import merge_summaries, summarise
from farm.kernels.color import CONE_AXES, CONE_BIAS, CONES, MID_GREY, RGB_UNIT
from farm.kernels.histogram import FLAT_WEIGHT

sizes = st.tuples(st.integers(1, 50), st.integers(1, 90))
scenes = st.sampled_from([photograph, gradient, noise])
metrics = pytest.mark.parametrize("metric", ["perceptual", "rgb"])


def squared_distances(a, b):
    return ((a[:, None].astype(float) - b) ** 2).sum(axis=2)


@metrics
def test_colours_survive_a_round_trip_through_the_space(metric):
    colors = np.vstack([noise(1, 50_000)[0], list(itertools.product([0, 1, 254, 255], repeat=3))])
    assert (to_colors(to_points(colors, metric), metric)[:, :3] == colors).all()


def test_the_perceptual_space_follows_srgb_and_true_cube_roots():
    colors = noise(1, 5000)[0]
    level = colors / 255
    linear = np.where(level <= 0.04045, level / 12.92, ((level + 0.055) / 1.055) ** 2.4)
    plain = (np.cbrt(linear @ CONES.T + CONE_BIAS) - MID_GREY) @ CONE_AXES.T
    assert (
        np.abs(to_points(colors, "perceptual")[:, :3] - plain).max() < 4
    )  # Black to white is 608.


def test_rgb_distance_is_the_mean_error_over_black_and_white():
    colors = noise(1, 60, 4)[0]
    opacity = colors[:, 3:] / 255
    seen = [colors[:, :3] * opacity + background * (1 - opacity) for background in (0, 255)]
    plain = sum(squared_distances(view, view) for view in seen) / 2
    points = to_points(colors, "rgb")
    assert squared_distances(points, points) / RGB_UNIT**2 == pytest.approx(plain, rel=1e-4)
    result = map_image(colors[None], colors[:7])
    assert result.mse == pytest.approx(plain[np.arange(60), result.indices[0]].mean(), rel=1e-4)


@given(sizes, scenes, st.integers(1, 256), st.sampled_from([1, 64]))
def test_rgb_mapping_is_the_first_nearest_entry(size, scene, colors, coarseness):
    image, palette = scene(*size) // coarseness, noise(1, colors, seed=colors)[0] // coarseness
    expected = squared_distances(image.reshape(-1, 3), palette).argmin(axis=1)
    assert (map_image(image, palette).indices.ravel() == expected).all()


def test_mapping_is_exact_when_colours_fight_over_the_cache():
    image, palette = np.tile(noise(150, 1000), (2, 1, 1)), noise(1, 9, seed=1)[0]
    expected = squared_distances(image.reshape(-1, 3), palette).argmin(axis=1)
    assert (map_image(image, palette).indices.ravel() == expected).all()


@given(sizes, scenes, st.integers(2, 256), st.sampled_from(["perceptual", "rgb"]))
def test_mapping_with_alpha_is_nearest_among_the_allowed_entries(size, scene, colors, metric):
    pixels = with_alpha(scene(*size), np.minimum(noise(*size)[..., 0] * 2.0, 255)).reshape(-1, 4)
    palette = noise(1, colors, 4, seed=colors)[0]
    palette[::2, 3] = 255
    distances = squared_distances(to_points(pixels, metric), to_points(palette, metric))
    distances[np.ix_(pixels[:, 3] == 255, palette[:, 3] < 255)] = np.inf
    chosen = map_image(pixels.reshape(*size, 4), palette, metric).indices.ravel()
    assert distances[np.arange(len(pixels)), chosen] == pytest.approx(
        distances.min(axis=1), rel=1e-5
    )


def plain_floyd_steinberg(greys, strength):
    """White pixels of a black and white dither."""
    height, width = greys.shape
    errors, white = np.zeros((height + 1, width + 2)), np.zeros(greys.shape, bool)
    for row, column in np.ndindex(greys.shape):
        wanted = greys[row, column] + errors[row, column + 1]
        white[row, column] = wanted >= 127.5
        error = (wanted - 255 * white[row, column]) * strength / 16
        errors[row, column + 2] += 7 * error
        errors[row + 1, column : column + 3] += 3 * error, 5 * error, error
    return white


@pytest.mark.parametrize("size", [(1, 70), (70, 1), (64, 3), (65, 40), (140, 150)])
def test_dither_is_floyd_steinberg(monkeypatch, size):
    monkeypatch.setattr(diffusion, "_MAX_CELL", 0)
    greys = noise(*size)[..., 0].clip(1, 254)
    palette = np.array([[0, 0, 0], [255, 255, 255]], np.uint8)
    result = map_image(np.dstack([greys] * 3), palette, "rgb", 0.5, fixed=True)
    assert (result.indices == plain_floyd_steinberg(greys, 0.5)).mean() > 0.999


@pytest.mark.parametrize("grey", [20, 128, 200])
@pytest.mark.parametrize("levels", [(0, 255), (0, 2, 253, 255)])
def test_full_dither_keeps_the_tone_with_no_seam_between_tiles(monkeypatch, grey, levels):
    monkeypatch.setattr(mapping, "_TILE_PIXELS", 1)
    palette = np.repeat(np.uint8(levels)[:, None], 3, axis=1)
    output = shown(map_image(np.full((416, 600, 3), grey, np.uint8), palette, "rgb", 1, fixed=True))
    assert output[16:].reshape(-1, 16 * 600 * 3).mean(axis=1) == pytest.approx(grey, abs=3)


def test_a_colour_outside_the_palette_does_not_bleed():
    image = np.full((100, 300, 3), 101, np.uint8)
    image[:, :150] = 255
    palette = np.repeat(np.arange(0, 140, 10, np.uint8)[:, None], 3, axis=1)
    assert shown(map_image(image, palette, "rgb", 1))[:, 160:].max() <= 110


def test_a_graphic_is_counted_exactly():
    image = noise(30, 50).repeat(3, axis=0).repeat(40, axis=1)[:, :-7]
    summary = summarise(image)
    colors, counts = np.unique(image.reshape(-1, 3), axis=0, return_counts=True)
    order = np.lexsort(summary.colors.T[2::-1])
    assert (summary.colors[order, :3] == colors).all()
    assert (summary.weights[order] == counts * FLAT_WEIGHT).all()


def test_a_photograph_gets_the_finest_grid_within_the_limit():
    image = noise(100, 100) // 2
    summary = summarise(image, "rgb", effort=1)

    def cells(dropped):
        shifts = [(dropped + turn) // 4 for turn in (2, 1, 3)]
        return np.unique(image.reshape(-1, 3) >> shifts, axis=0, return_counts=True)[1]

    assert sorted(summary.weights) == sorted(cells(summary.grid.dropped_bits) * FLAT_WEIGHT)
    assert len(summary.grid.keys) <= summary.limit < len(cells(summary.grid.dropped_bits - 1))
    assert (summary.sums[:3].sum(axis=1) == image.sum(axis=(0, 1)) * FLAT_WEIGHT).all()


def test_summaries_merge_in_any_order_and_stay_small():
    parts = [noise(50, 100), photograph(50, 100), gradient(5, 100), np.zeros((1, 100, 3), np.uint8)]
    parts.append(noise(50, 100, seed=1))
    summaries = [pickle.loads(pickle.dumps(summarise(part, "rgb", effort=1))) for part in parts]
    whole = merge_summaries(summaries)
    assert (
        len(whole.grid.keys) <= whole.limit < sum(len(summary.grid.keys) for summary in summaries)
    )
    assert (whole.sums[:3].sum(axis=1) == np.vstack(parts).sum(axis=(0, 1)) * FLAT_WEIGHT).all()
    for order in itertools.permutations(summaries):
        merged = merge_summaries(order)
        assert np.array_equal(merged.grid.keys, whole.grid.keys)
        assert np.array_equal(merged.sums, whole.sums)


def test_summaries_of_clear_images_merge():
    clear = summarise(np.zeros((3, 3, 4), np.uint8))
    assert palette_from_summary(merge_summaries([clear, clear])).tolist() == [[0, 0, 0, 0]]
    merged = merge_summaries([clear, summarise(noise(30, 30))])
    assert palette_from_summary(merged, 4)[:, 3].tolist() == [0, 255, 255, 255]


def test_a_warm_start_keeps_the_order_and_follows_the_image():
    first = photograph(90, 120)
    start = palette_from_summary(summarise(first), 32)[::-1]
    palette = palette_from_summary(summarise(first + 4), 32, start=start)
    assert np.abs(palette - (start + 4.0)).mean() < 3


@given(st.integers(1, 400), st.integers(1, 300), st.integers(1, 5))
def test_farmed_totals_give_a_plain_lloyd_step(count, centres, shares):
    rng = np.random.default_rng(count)
    points, weights = rng.integers(0, 256, (count, 3)), rng.integers(1, 99, count)
    start = rng.integers(0, 256, (centres, 3)).astype(float)
    labels = squared_distances(points, start).argmin(axis=1)
    expected = start.copy()
    for label in set(labels):
        expected[label] = np.average(points[labels == label], 0, weights[labels == label])
    totals = sum(
        clusters.accumulate(points[at::shares], weights[at::shares], start)
        for at in range(min(shares, count))
    )
    assert clusters.finalise(totals, start) == pytest.approx(expected)


def test_splitting_finds_separate_clumps_and_stops_when_points_run_out():
    corners = np.array(list(itertools.product([20, 200], repeat=3)))
    points = (corners[:, None] + [[-1, 0, 0], [2, 0, 0]]).reshape(-1, 3)
    weights = np.tile([2, 1], 8)
    centres, visits = clusters.split_boxes(points, weights, 8)
    assert sorted(centres.round(6).tolist()) == corners.tolist()
    assert visits == 4 * len(points)
    assert len(clusters.split_boxes(points, weights, 99)[0]) == 16


@given(st.integers(2, 70), st.integers(1, 20))
def test_merging_follows_wards_rule(count, left):
    rng = np.random.default_rng(count)
    means, weights = rng.uniform(0, 255, (count, 4)), rng.uniform(1, 50, count)
    merged = clusters.merge_clusters(means, weights, left)
    while len(means) > left:
        costs = squared_distances(means, means) / (1 / weights + 1 / weights[:, None])
        np.fill_diagonal(costs, np.inf)
        pair = list(np.unravel_index(costs.argmin(), costs.shape))
        means[pair[0]], weights[pair[0]] = (
            np.average(means[pair], 0, weights[pair]),
            weights[pair].sum(),
        )
        means, weights = np.delete(means, pair[1], 0), np.delete(weights, pair[1])
    assert np.sort(merged, axis=0) == pytest.approx(np.sort(means, axis=0), abs=1e-2)


def test_perceptual_weights_fall_with_the_contrast_on_the_calmer_sides():
    image = (photograph(30, 70) + noise(30, 70) // 8).astype(int)
    around = np.pad(image, ((1, 1), (1, 1), (0, 0)), "edge")
    sides = around[1:-1, :-2], around[1:-1, 2:], around[:-2, 1:-1], around[2:, 1:-1]
    left, right, up, down = (np.abs(side - image).sum(axis=2) for side in sides)
    calm = 11 / (11 + np.minimum(left, right) + np.minimum(up, down))
    summary = summarise(image.astype(np.uint8))
    plain = np.floor(6 + calm * (FLAT_WEIGHT - 6))
    assert summary.sums[:3].sum(axis=1) == pytest.approx(np.tensordot(plain, image), rel=1e-3)


def test_steps_for_dither_are_lloyd_steps_on_what_each_point_is_owed():
    points, weights = noise(1, 500)[0].astype(float), np.arange(1.0, 501)
    weighted = clusters.WeightedColors(points, weights)
    fit = weighted.refine(points[:6], 1)
    owed, centres, labels = points, fit.centres[:, :3].astype(float), fit.labels
    for _ in range(3):
        owed = points + 0.6 * (owed - centres[labels])
        labels = squared_distances(owed, centres).argmin(axis=1)
        centres = np.array(
            [np.average(owed[labels == n], 0, weights[labels == n]) for n in range(6)]
        )
    assert weighted.refine_for_dither(fit, 0.6, 3).centres[:, :3] == pytest.approx(
        centres, abs=0.01
    )


@pytest.mark.parametrize("cuts", [5, 11, 31])
def test_splitting_parts_points_that_lie_on_a_cut(cuts):
    points = np.unique(noise(1, 300)[0], axis=0) / 7  # Pairs of equal weight lie on round cuts.
    assert len(clusters.split_boxes(points, np.ones(len(points)), 400, cuts)[0]) == len(points)

"""The splitter, the dither and the mixtures, each beside a slow and plain version."""

import numpy as np
import pytest
from scenes import noise, photograph

import farm
from farm.color import diffusion, mapping
from farm.color.clusters import split_boxes
from farm.color.mapping import map_image
from farm.color.space import to_points
from farm.kernels import dither
from farm.kernels.mixtures import NODES_SHAPE, mix_in_order


def plain_split(points, weights, count, cuts):
    def mean(box):
        return np.average(points[box], 0, weights[box])

    def error(box):
        return weights[box] @ np.square(points[box] - mean(box))

    def best_cut(box):
        axis = error(box).argmax()
        deviation = np.sqrt(error(box)[axis] / weights[box].sum())
        places = mean(box)[axis] + deviation * np.linspace(-3, 3, cuts + 2)[1:-1]
        sides = [(box[below], box[~below]) for below in points[box, axis] < places[:, None]]
        sides = [pair for pair in sides if all(map(len, pair))]
        gains = [(error(box) - error(low) - error(high)).sum() for low, high in sides]
        return max(gains), sides[np.argmax(gains)]

    boxes = [np.arange(len(points))]
    while len(boxes) < count:
        plans = [best_cut(box) for box in boxes]
        chosen = np.argmax([gain for gain, _ in plans])
        boxes[chosen], added = plans[chosen][1]
        boxes.append(added)
    return np.array([mean(box) for box in boxes])


@pytest.mark.parametrize(("seed", "axes"), [(0, 3), (1, 4)])
def test_splitting_takes_the_cut_that_gains_most(seed, axes):
    random = np.random.default_rng(seed)
    points = random.normal(size=(600, axes)) * [50, 30, 20, 40][:axes]
    weights = random.uniform(1, 9, 600)
    expected = plain_split(points, weights, 9, 11)
    assert split_boxes(points, weights, 9, 11)[0] == pytest.approx(expected, abs=1e-3)


def plain_choices(source, taken, plan):
    """Each pixel's nearest entry, and its choice, given the entries `taken` by those before it.

    Rounding then cannot snowball. `source` is H x W x 3 points, of one band of rows.
    """
    height, width = taken.shape
    settings, entries, spacings = plan.settings, plan.spaced[:, :3], plan.spaced[:, 3]
    errors, contrast = np.zeros((height + 1, width + 2, 3)), np.zeros((height + 1, width + 1))
    nearest, choices = np.empty_like(taken), np.empty_like(taken)
    for row, column in np.ndindex(height, width):
        point, owed = source[row, column], errors[row, column + 1]
        step = abs(point[0] - source[row, max(column - 1, 0), 0])
        here = (contrast[row, column - 1] + contrast[row - 1, column + 1]) / 4 + step / 2
        contrast[row, column] = here
        distances = np.square(entries - point - settings[dither.AIM] * owed).sum(axis=1)
        best = nearest[row, column] = distances.argmin()
        slack = (here / (here + 10) - settings[dither.SMOOTH]) * settings[dither.SLACK]
        slack *= spacings[best] ** 2 * (1 + (taken[row, column - 1] == taken[row, column - 3]))
        repeat = taken[row, column - 2]
        choices[row, column] = repeat if distances[repeat] < distances[best] + slack else best
        limit = settings[dither.LIMIT] * spacings[best]
        error = (point + owed - entries[taken[row, column]]).clip(-limit, limit)
        error *= settings[dither.STRENGTH] / 16
        errors[row, column + 2] += 7 * error
        errors[row + 1, column : column + 3] += 3 * error, 5 * error, error
    return nearest, choices


def test_the_dither_repeats_an_entry_where_texture_hides_it(monkeypatch):
    monkeypatch.setattr(diffusion, "_MAX_CELL", 0)
    image = photograph(40, 101) // 2 + noise(40, 101) // 4
    palette = farm.quantize(image, 24, dither=0).palette
    points, packed = to_points(palette, "perceptual"), mapping._packed(palette)
    plan = diffusion.plan_diffusion(packed, points, 0.8, fixed=False, in_gamut=False)
    source = to_points(image.reshape(-1, 3), "perceptual")[:, :3].reshape(image.shape)
    taken = map_image(image, palette, "perceptual", 0.8).indices
    nearest, choices = plain_choices(source, taken, plan)
    assert (choices == taken)[:, 3:].mean() > 0.97
    assert (nearest == taken)[:, 3:].mean() < 0.93


def test_the_ordered_pattern_takes_a_mixture_s_entries_by_rank():
    """Black and white mix a grey in one way, so its share of white is known."""
    greys = np.repeat(noise(30, 50)[..., :1].clip(1, 254), 3, axis=2)
    greys.flags.writeable = False
    entries = np.uint8([[0, 0, 0, 0], [255, 255, 255, 1]])
    palette, indices = np.uint8([[0, 0, 0, 255], [255] * 4]), np.zeros((30, 50), np.uint8)
    axes, nodes = mapping._GAMUT_AXES["rgb"], np.zeros(NODES_SHAPE, np.int32)
    mix_in_order(greys, 7, entries, axes, nodes, palette, 1.0, indices)
    rows, columns = np.mgrid[7:37, :50]
    node = np.floor(greys[..., 0] / 8.5 + (columns * 40503 + rows * 27146) % 65536 / 65536)
    rank = (columns * 49471 + rows * 37345) % 65536 / 65536
    assert (indices == (rank >= 1 - node / 30)).mean() > 0.998

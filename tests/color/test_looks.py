"""Faults that the eye finds at once."""

import numpy as np
import pytest
from scenes import gradient, noise, photograph, shown, with_alpha

import farm
from farm.color.mapping import map_image
from farm.color.palette import palette_from_summary
from farm.color.summary import summarise


def colourful(height, width):
    return (
        (photograph(height, width).astype(int) * 2 - 100 + noise(height, width) // 16)
        .clip(0, 255)
        .astype(np.uint8)
    )


def with_sky(top, bottom):
    """A smooth sky of 100 rows above a colourful scene."""
    image = colourful(300, 400)
    image[:100] = np.linspace(top, bottom, 100).round()[:, None]
    return image


def test_a_palette_that_is_designed_for_its_dither_gives_truer_areas():
    image = colourful(240, 320)

    def blurred_error(designed_for):
        palette = palette_from_summary(summarise(image), 16, dither=designed_for)
        errors = shown(map_image(image, palette, "perceptual", 0.8)) - image.astype(int)
        return np.square(errors.reshape(30, 8, 40, 8, 3).mean((1, 3))).mean()

    assert blurred_error(0.8) < 0.7 * blurred_error(0)


def test_few_colours_give_more_weight_to_the_blue_of_areas(monkeypatch):
    image = colourful(240, 320)

    def blue_error():
        errors = shown(farm.quantize(image, 32))[..., 2] - image[..., 2].astype(int)
        return np.square(errors.reshape(30, 8, 40, 8).mean((1, 3))).mean()

    stretched = blue_error()
    monkeypatch.setattr("farm.color.palette._BLUE_YELLOW_STRETCH", (1, 1))
    assert stretched < 0.9 * blue_error()


def test_a_smooth_sky_has_no_lines():
    indices = farm.quantize(with_sky((90, 140, 230), (170, 200, 240)), 32).indices[:100]
    along = (indices[:, 2:] == indices[:, :-2]).mean()
    assert along < (indices[2:] == indices[:-2]).mean() + 0.15


def test_full_dither_puts_no_specks_in_a_smooth_sky():
    image = with_sky((70, 40, 150), (150, 110, 210))
    image[250:, :100] = 255, 0, 255
    sky = shown(farm.quantize(image, 64, dither=1))[:98]
    assert np.abs(sky - image[:98].astype(int)).max() < 32


def test_a_shadow_beside_a_photograph_has_no_rings():
    card = with_alpha(colourful(300, 400))
    card[200:] = 0
    card[200:, :, 3] = np.arange(100)[::-1, None]
    shadow = shown(farm.quantize(card))[200:, :, 3]
    assert len(np.unique(shadow)) > 30
    assert np.abs(shadow - card[200:, :, 3].astype(int)).max() <= 3


def test_common_colours_are_summarised_exactly():
    image = noise(300, 400)
    image[:100], image[100:120] = 255, 254
    peaks = summarise(image, "rgb", peaks=True).peaks.sums
    assert (peaks[:3] / peaks[4]).T.tolist() == [[254] * 3, [255] * 3]


@pytest.mark.parametrize("strength", [0.5, 1])
def test_the_ordered_pattern_is_as_its_plain_version(strength):
    image = gradient(40, 70).astype(int)
    palette = farm.quantize(image.astype(np.uint8), 9, dither=0).palette

    def nearest(pixels):
        return np.square(pixels[:, :, None] - palette).sum(axis=3).argmin(axis=2)

    own = nearest(image)
    other = nearest((3 * image - 2 * palette[own].astype(int)).clip(0, 255))
    towards = palette[other].astype(int) - palette[own]
    miss, step = (image - palette[own]) @ [3, 7, 1], towards @ [3, 7, 1]
    rank = (np.arange(70) * 49471 + np.arange(40)[:, None] * 37345) % 65536 / 65536
    swap = rank * (step**2 + 10 * np.square(towards).sum(axis=2)) < miss * step * strength
    result = map_image(image.astype(np.uint8), palette, "rgb", strength, pattern="ordered")
    assert swap.mean() > 0.03
    assert (result.indices == np.where(swap, other, own)).all()

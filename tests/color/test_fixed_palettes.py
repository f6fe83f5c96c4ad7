"""Dither with a palette that the user chose."""

import numpy as np
import pytest
from scenes import noise, photograph, shown, with_alpha
from scipy.optimize import nnls

import farm
from farm.color.mapping import _TileMapper
from farm.color.tiles import kernel_pixels


def colors(text):
    return np.array([list(bytes.fromhex(word)) for word in text.split()], np.uint8)


E_INK = colors("000000 ffffff 00ff00 0000ff ff0000 ffff00 ff8000")
GREENS = colors("0f380f 306230 8bac0f 9bbc0f")
WEB = np.stack(np.meshgrid(*[np.arange(0, 256, 51)] * 3), -1).reshape(-1, 3).astype(np.uint8)
patterns = pytest.mark.parametrize("pattern", ["diffuse", "ordered"])


def mean_of_patch(color, palette, **options):
    patch = np.full((128, 128, 3), color, np.uint8)
    return shown(farm.quantize(patch, palette=palette, **options)).mean(axis=(0, 1))


@patterns
@pytest.mark.parametrize("metric", ["perceptual", "rgb"])
@pytest.mark.parametrize("grey", [20, 64, 128, 200, 240])
def test_grey_stays_grey_on_e_ink(grey, metric, pattern):
    mean = mean_of_patch(grey, E_INK, metric=metric, pattern=pattern)
    assert mean == pytest.approx([grey] * 3, abs=2)


@patterns
@pytest.mark.parametrize("seed", range(24))
def test_a_flat_patch_averages_to_any_colour_that_the_palette_can_mix(seed, pattern):
    rng = np.random.default_rng(seed)
    palette = [E_INK, GREENS, WEB][seed] if seed < 3 else noise(1, seed, seed=seed)[0]
    color = np.rint(rng.dirichlet(np.ones(3)) @ rng.permutation(palette)[:3])
    assert mean_of_patch(color, palette, pattern=pattern) == pytest.approx(color, abs=4)


@patterns
def test_a_colour_that_no_mixture_has_keeps_its_brightness(pattern):
    mean = mean_of_patch((200, 40, 90), colors("000000 ffffff"), pattern=pattern)
    assert mean == pytest.approx([0.3 * 200 + 0.59 * 40 + 0.11 * 90] * 3, abs=2)


@patterns
def test_a_colour_that_no_mixture_has_does_not_bleed(pattern):
    image = np.full((300, 200, 3), 128, np.uint8)
    image[:250] = 0, 255, 255
    below = shown(farm.quantize(image, palette=E_INK, pattern=pattern))[253:269]
    assert below.mean(axis=(0, 1)) == pytest.approx([128] * 3, abs=4)


@patterns
def test_the_colours_of_the_palette_come_back_exact(pattern):
    palette = noise(1, 9)[0]
    image = palette[noise(40, 50)[..., 0] % 9]
    assert (shown(farm.quantize(image, palette=palette, pattern=pattern)) == image).all()


@patterns
def test_clear_and_opaque_pixels_stay_so(pattern):
    alpha = np.linspace(-40, 295, 90).clip(0, 255) * np.ones((70, 1))
    image = with_alpha(photograph(70, 90), alpha)
    after = shown(farm.quantize(image, palette=GREENS, pattern=pattern))[..., 3]
    assert (after == alpha)[(alpha == 0) | (alpha == 255)].all()


@pytest.mark.parametrize("count", [1, 2, 3, 5, 12, 60])
def test_the_gamut_is_that_of_least_squares(count):
    palette = noise(1, count, seed=count)[0]
    image = noise(10, 20) // 17 * 17  # These colours are nodes of the grid.
    mapper = _TileMapper(palette, "rgb", 1.0, "diffuse", fixed=True)
    moved = mapper._in_gamut(kernel_pixels(image), mapper.diffusion)[..., :3]
    system = np.vstack([palette.T, np.full(count, 1e5)])  # Its last row makes the shares sum to 1.
    for color, result in zip(image.reshape(-1, 3), moved.reshape(-1, 3), strict=True):
        assert result == pytest.approx(nnls(system, [*color, 1e5])[0] @ palette, abs=1)

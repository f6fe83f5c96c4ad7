"""What `farm.quantize` promises about palettes, pixels and arrays."""

import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scenes import gradient, noise, photograph, shown, with_alpha

import farm
from farm.color import fast
from farm.color.options import METHODS
from farm.pools import LocalPool

MODES = [("perceptual", None), ("perceptual", 0), ("rgb", 0), ("rgb", 1)]
modes = pytest.mark.parametrize(("metric", "dither"), MODES)


def distinct(pixels):
    return len(np.unique(pixels.reshape(-1, pixels.shape[-1]), axis=0))


def assert_whole_budget(result, colors):
    assert len(result.palette) == distinct(result.palette) == colors
    assert len(np.unique(result.indices)) == colors


@given(
    st.integers(1, 40),
    st.integers(1, 90),
    st.integers(2, 256),
    st.sampled_from([2, 3, 7, 256]),
    st.sampled_from([3, 4]),
    st.sampled_from(MODES),
)
def test_any_image_is_exact_or_uses_the_whole_budget(height, width, colors, levels, channels, mode):
    rng = np.random.default_rng(height * width)
    image = (255 - rng.integers(0, levels, (height, width, channels))).astype(np.uint8)
    image[(image[..., 3:] == 0).any(axis=2)] = 0
    result = farm.quantize(image, colors, metric=mode[0], dither=mode[1])
    assert_whole_budget(result, min(colors, distinct(image)))
    if distinct(image) <= colors:
        assert result.mse == 0
        assert (with_alpha(shown(result)) == with_alpha(image)).all()


@pytest.mark.parametrize("method", METHODS)
def test_few_colours_come_back_exact_by_every_method(method):
    image = noise(1, 16)[0][np.random.default_rng(1).integers(0, 16, (50, 50))]
    assert (shown(farm.quantize(image, 16, method)) == image).all()


def test_single_pixels_of_a_large_graphic_come_back_exact():
    image = np.full((1200, 1500, 3), 250, np.uint8)
    image[np.arange(255) * 4, np.arange(255) * 5] = noise(1, 255)[0]
    assert (shown(farm.quantize(image)) == image).all()


@modes
@pytest.mark.parametrize("colors", [2, 16, 256])
@pytest.mark.parametrize("scene", [photograph, gradient, noise])
def test_the_whole_budget_is_used_and_mse_is_true(scene, colors, metric, dither):
    image = scene(150, 210)
    result = farm.quantize(image, colors, metric=metric, dither=dither)
    assert_whole_budget(result, colors)
    assert result.mse == pytest.approx(((shown(result) - image.astype(int)) ** 2).sum(2).mean())


@modes
def test_entries_that_no_pixel_takes_are_replaced(monkeypatch, metric, dither):
    useless = np.array([[0, 0, 0], [90, 90, 90], [255, 0, 255], [0, 255, 0]], np.uint8)
    monkeypatch.setattr(fast, "palette_from_summary", lambda *_, **__: useless)
    image = photograph(60, 80)[..., 0] // 3
    assert_whole_budget(farm.quantize(image, 6, metric=metric, dither=dither), 6)


@modes
@pytest.mark.parametrize("colors", [8, 16, 64, 256])
@pytest.mark.parametrize("size", [(200, 300), (800, 1300)])
def test_a_small_patch_of_a_distinct_colour_survives(size, colors, metric, dither):
    image = photograph(*size)
    image[101:105, 50:54] = (255, 0, 255)
    patch = shown(farm.quantize(image, colors, metric=metric, dither=dither))[101:105, 50:54]
    assert np.abs(patch.astype(int) - (255, 0, 255)).max() <= 4


@pytest.mark.parametrize("colors", [16, 64, 256])
def test_flat_areas_are_calm(colors):
    image = photograph(300, 400)
    image[:150, :200], image[200:, 250:] = (120, 131, 109), (241, 239, 230)
    result = farm.quantize(image, colors)
    assert len(np.unique(result.indices[:150, :200])) == 1
    assert len(np.unique(result.indices[200:, 250:])) == 1


def test_dither_is_on_by_default_and_removes_bands():
    def blurred_error(result):
        return np.abs(
            (shown(result) - image.astype(int)).reshape(16, 8, 32, 8, 3).mean((1, 3))
        ).mean()

    image = gradient(128, 256)
    assert blurred_error(farm.quantize(image, 32)) < 0.7 * blurred_error(
        farm.quantize(image, 32, dither=0)
    )


def test_more_effort_gives_less_error():
    image = photograph(300, 400)
    errors = [farm.quantize(image, metric="rgb", dither=0, effort=n).mse for n in (1, 4, 10)]
    assert errors[0] > errors[1] > errors[2]


@modes
@pytest.mark.parametrize("colors", [2, 3, 16, 256])
def test_clear_and_opaque_pixels_stay_so(colors, metric, dither):
    alpha = np.linspace(-40, 295, 200).clip(0, 255) * np.ones((120, 1))
    alpha[60, 100], alpha[70, 100] = 0, 255
    result = farm.quantize(
        with_alpha(photograph(120, 200), alpha), colors, metric=metric, dither=dither
    )
    after = shown(result)[..., 3]
    assert (after[alpha == 0] == 0).all()
    assert (after[alpha == 255] == 255).all()
    assert_whole_budget(result, colors)
    if colors == 256:
        assert np.abs(after - alpha).mean() < 8


def test_lone_clear_and_opaque_pixels_of_a_sampled_image_stay_so():
    image = with_alpha(photograph(700, 800), 128)
    image[333, 401, 3], image[334, 403, 3] = 0, 255
    after = shown(farm.quantize(image, 16))[..., 3]
    assert (after[333, 401], after[334, 403]) == (0, 255)


def test_hidden_colours_cost_nothing():
    image = with_alpha(noise(40, 40), 0)
    assert farm.quantize(image).palette.tolist() == [[0, 0, 0, 0]]
    image[:20] = with_alpha(photograph(20, 40))
    cleaned = image * (image[..., 3:] > 0)
    assert (shown(farm.quantize(image, 32)) == shown(farm.quantize(cleaned, 32))).all()


@modes
def test_opaque_rgba_gives_the_same_as_rgb(metric, dither):
    image = photograph(500, 600)
    rgb, rgba = (farm.quantize(x, metric=metric, dither=dither) for x in (image, with_alpha(image)))
    assert rgba.palette.shape == (256, 3)
    assert (rgb.palette == rgba.palette).all()
    assert (rgb.indices == rgba.indices).all()


def test_the_papers_methods_refuse_transparency():
    with pytest.raises(farm.InputError, match="lbg cannot keep transparency"):
        farm.quantize(with_alpha(noise(30, 30), 100), 16, "lbg")


@pytest.mark.parametrize("dither", [0, None])
def test_tiles_give_the_same_bytes_on_any_number_of_workers(dither):
    image = np.tile(photograph(450, 700), (5, 3, 1))
    one, three = (farm.quantize(image, dither=dither, pool=LocalPool(n)) for n in (1, 3))
    assert (one.palette == three.palette).all()
    assert (one.indices == three.indices).all()
    assert one.mse == three.mse


@pytest.mark.parametrize(
    "view",
    [
        lambda a: a[::-1, ::2],
        lambda a: a[..., :3],
        lambda a: a[..., ::-1],
        lambda a: a.transpose(1, 0, 2),
        lambda a: a[..., 0],
        lambda a: a[..., 2:],
        lambda a: a[5:6],
        lambda a: a[:, 5:6, :3],
        lambda a: a[:1, :1, :3],
        np.asfortranarray,
    ],
)
def test_views_and_read_only_arrays_work_and_are_left_alone(view):
    image = with_alpha(photograph(70, 90), gradient(70, 90)[..., 0])
    before = image.copy()
    image.flags.writeable = False
    result, of_copy = farm.quantize(view(image), 32), farm.quantize(view(image).copy(), 32)
    assert result.indices.shape == view(image).shape[:2]
    assert (shown(result) == shown(of_copy)).all()
    assert (image == before).all()


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.zeros((4, 4, 3)), {}, "uint8.*not float64"),
        (np.zeros((4, 4, 3), np.uint16), {}, "not uint16"),
        (np.zeros(9, np.uint8), {}, r"not \(9,\)"),
        (np.zeros((3, 8, 8), np.uint8), {}, "channels last"),
        (np.zeros((2, 8, 8, 3), np.uint8), {}, "channels last"),
        (np.zeros((0, 8, 3), np.uint8), {}, "empty"),
        (np.broadcast_to(np.uint8(0), (10**5, 10**5, 3)), {}, "limit"),
        ([[1, 2, 3]], {}, "not list"),
        (None, {}, "not NoneType"),
        ("missing.png", {}, "missing.png"),
        (noise(4, 4), {"colors": 1}, "colors"),
        (noise(4, 4), {"colors": 257}, "colors"),
        (noise(4, 4), {"colors": 2.5}, "colors"),
        (noise(4, 4), {"method": "best"}, "method must be"),
        (noise(4, 4), {"metric": "lab"}, "metric must be"),
        (noise(4, 4), {"dither": float("nan")}, "dither"),
        (noise(4, 4), {"dither": "yes"}, "dither"),
        (noise(4, 4), {"effort": 11}, "effort"),
        (noise(4, 4), {"palette": [[0, 0, 256]]}, "palette must be"),
        (noise(4, 4), {"palette": [[0, 0], [0, 0, 0]]}, "palette must be"),
        (noise(4, 4), {"palette": np.zeros((257, 3), int)}, "palette must be"),
        (noise(4, 4), {"palette": [[0.5, 0.5, 0.5]]}, "palette must be"),
        (noise(4, 4), {"palette": [[0, 0, 0, 9]]}, "no opaque colour"),
        (with_alpha(noise(4, 4), 0), {"palette": noise(1, 256)[0]}, "no room"),
    ],
)
def test_wrong_input_is_named(image, options, message):
    with pytest.raises(farm.InputError, match=message):
        farm.quantize(image, **options)


@modes
def test_a_fixed_palette_keeps_its_colours_and_order(metric, dither):
    palette = [[255, 255, 255], [9, 9, 9], [200, 0, 0], [9, 9, 9], [0, 255, 255]]
    image = with_alpha(photograph(40, 50))
    assert (
        farm.quantize(image, palette=palette, metric=metric, dither=dither).palette.tolist()
        == palette
    )
    image[:9, :, 3] = 0
    result = farm.quantize(image, palette=palette, metric=metric, dither=dither)
    assert result.palette.tolist() == [*([*color, 255] for color in palette), [0, 0, 0, 0]]
    assert ((result.indices == 5) == (image[..., 3] == 0)).all()


def test_a_path_a_pillow_image_and_an_array_agree_and_the_result_is_saved(tmp_path):
    image = with_alpha(photograph(40, 50), gradient(40, 50)[..., 0])
    Image.fromarray(image).save(tmp_path / "in.png")
    expected = shown(farm.quantize(image, 20))
    for source in tmp_path / "in.png", str(tmp_path / "in.png"), Image.fromarray(image):
        result = farm.quantize(source, 20)
        assert (np.asarray(result.to_pil().convert("RGBA")) == expected).all()
    result.save(tmp_path / "out.png")
    with Image.open(tmp_path / "out.png") as saved:
        assert (np.asarray(saved.convert("RGBA")) == expected).all()


def test_a_photograph_in_a_screenshot_is_served_as_well_as_alone():
    photo = photograph(200, 300) + noise(200, 300, seed=5) // 16
    screenshot = np.full((1000, 1200, 3), 30, np.uint8)
    screenshot[:200, 500:800] = photo
    alone, within = (farm.quantize(x, metric="rgb", dither=0) for x in (photo, screenshot))
    assert within.mse * screenshot.size < 1.03 * alone.mse * photo.size


def test_a_gradient_that_the_palette_nearly_holds_is_not_dithered():
    image = gradient(60, 1000)[:1].repeat(60, axis=0)
    result = farm.quantize(image)
    assert result.mse > 0
    assert (result.indices == result.indices[0]).all()


def test_a_result_goes_to_bytes_and_to_file_objects(tmp_path):
    result, stream = farm.quantize(photograph(40, 50), 20), io.BytesIO()
    result.save(stream)
    assert stream.getvalue() == result.to_bytes()
    with (tmp_path / "out.gif").open("wb") as named:
        result.save(named)
    assert (tmp_path / "out.gif").read_bytes() == result.to_bytes("GIF")
    for kind in "PNG", "GIF":
        with Image.open(io.BytesIO(result.to_bytes(kind))) as saved:
            assert saved.format == kind
            assert (np.asarray(saved.convert("RGB")) == shown(result)).all()
    with pytest.raises(farm.InputError, match="png or gif"):
        result.to_bytes("jpeg")


def test_quality_takes_the_fewest_colours_that_reach_it():
    image = photograph(100, 120)
    results = {quality: farm.quantize(image, quality=quality) for quality in (10, 20, 50)}
    counts = [len(result.palette) for result in results.values()]
    assert 2 < counts[0] < counts[1] < counts[2] < 256
    for (quality, result), count in zip(results.items(), counts, strict=True):
        fewer = farm.quantize(image, count - 1, quality=quality)
        assert fewer.quality < quality <= result.quality
        assert_whole_budget(fewer, count - 1)


def test_the_highest_quality_is_exact():
    image = gradient(4, 30)
    result = farm.quantize(image, quality=100)
    assert (result.quality, result.mse, len(result.palette)) == (100, 0, distinct(image))


def test_the_ordered_pattern_depends_on_a_pixel_and_its_place_alone():
    image, palette = gradient(80, 90), farm.quantize(gradient(80, 90), 12).palette
    changed = image.copy()
    changed[10:20, 10:20] = 0
    before, after = (farm.quantize(x, palette=palette, pattern="ordered") for x in (image, changed))
    assert (before.indices == after.indices)[(image == changed).all(axis=2)].all()
    assert (before.indices != farm.quantize(image, palette=palette, dither=0).indices).mean() > 0.1


@pytest.mark.parametrize("wrap", [bytes, bytearray, memoryview, io.BytesIO, None])
def test_an_upload_is_read_up_to_max_pixels(wrap):
    image = gradient(4, 30)
    content = farm.quantize(image).to_bytes()
    source = wrap(content) if wrap else image
    assert (shown(farm.quantize(source, max_pixels=120)) == image).all()
    with pytest.raises(farm.InputError, match="119"):
        farm.quantize(source, max_pixels=119)

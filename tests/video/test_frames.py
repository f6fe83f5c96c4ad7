"""`farm.quantize_frames`, and the video kernels against plain versions."""

import io
from itertools import count, islice

import numpy as np
import pytest
from clips import errors, pan, save_animation
from hypothesis import given
from hypothesis import strategies as st
from pictures import photo, shown
from PIL import Image

import farm
from farm.kernels.motion import LIFE_UNIT, look_ahead, measure_motion
from farm.kernels.steady import settle
from farm.media import gif
from farm.papers.settings import SomSettings
from farm.papers.som import SomTracker
from farm.pools import LocalPool
from farm.video.options import video_options
from farm.video.painter import Painter


def pictures(results):
    return np.array([result.palette[result.indices] for result in results])


def frozen(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize("dither", [None, 0])
def test_results_are_whole_frames_with_their_true_error(dither):
    frames = pan(10)
    results = list(farm.quantize_frames(frames, 32, dither=dither))
    assert [result.mse for result in results] == pytest.approx(errors(frames, pictures(results)))
    assert all(result.palette.shape == (32, 3) for result in results)


def test_the_palette_follows_a_pan():
    frames = pan(40, speed=8)
    followed = [result.mse for result in farm.quantize_frames(frames, 16, metric="rgb", dither=0)]
    alone = [farm.quantize(frame, 16, metric="rgb", dither=0).mse for frame in frames]
    first = [result.mse for result in farm.quantize_frames(frames, 16, "first")]
    assert np.mean(followed) < 1.15 * np.mean(alone) < np.mean(first)


def test_dither_keeps_the_mean_of_a_ramp():
    ramp = np.tile(np.arange(64, 192, dtype=np.uint8), (64, 1))
    plain, dithered = (
        np.abs(pictures(farm.quantize_frames([ramp], 4, dither=dither))[0].mean((0, 2)) - ramp[0])
        for dither in (0, 1)
    )
    assert dithered[20:-20].mean() < plain[20:-20].mean() / 3


def test_the_map_runs_on_through_the_whole_clip():
    frames, settings = pan(30), SomSettings(samples=400)
    tracker = SomTracker(8, settings, seed=3)
    results = farm.quantize_frames(frames, 8, "som", seed=3, som=settings)
    for frame, result in zip(frames, results, strict=True):
        np.testing.assert_array_equal(result.palette, tracker.follow(frame.reshape(-1, 3)))


def test_an_endless_reader_may_reuse_its_buffer():
    buffer, read = np.empty((8, 8, 3), np.uint8), count()

    def reader():
        while True:
            buffer[:] = 20 * next(read) % 256
            yield buffer

    results = islice(farm.quantize_frames(reader(), pool=LocalPool(2)), 5)
    assert list(pictures(results)[:, 0, 0, 0]) == [0, 20, 40, 60, 80] and next(read) < 12


def test_paths_animations_and_arrays_agree(tmp_path):
    frames = pan(4)
    path = save_animation(tmp_path / "in.png", frames)
    expected = pictures(farm.quantize_frames(frames))
    with Image.open(path) as image:
        for source in (str(path), image, np.array(frames), map(Image.fromarray, frames)):
            np.testing.assert_array_equal(pictures(farm.quantize_frames(source)), expected)


def test_alpha_is_kept_and_its_error_is_as_for_stills():
    frame = np.dstack([photo(), photo(1)[..., 0]])
    frame[:5, :, 3] = 0
    (result,) = farm.quantize_frames([frame], 16)
    out = result.palette[result.indices] / 1.0
    seen = [(p[..., :3] - back) * p[..., 3:] / 255 for back in (0.0, 255.0) for p in (frame, out)]
    assert result.mse == pytest.approx(3 * np.square(np.subtract(seen[::2], seen[1::2])).mean())
    assert not out[:5, :, 3].any()


@pytest.mark.parametrize(
    "frames", [3, photo(), [photo(), photo(0, 8, 8)], [photo() / 2], [None], "missing.mp4"]
)
def test_wrong_frames_are_refused(frames):
    with pytest.raises(farm.InputError):
        list(farm.quantize_frames(frames))


def paint(frame, colors, quality, dither=None):
    """A first frame: its patch, and its pixels as Pillow decodes them."""
    height, width = frame.shape[:2]
    options = video_options(colors, metric="rgb", dither=dither, quality=quality)
    painter = Painter(np.zeros((height, width), np.int32), options)
    everywhere = np.full((height, width), LIFE_UNIT, np.uint8)
    patch = painter.paint(frozen(frame.reshape(height, -1)), everywhere, everywhere)
    blocks = [gif.header(width, height, 1), *gif.frame_blocks(patch.picture, 2), gif.TRAILER]
    return patch, shown(io.BytesIO(b"".join(blocks)))


@given(
    st.integers(1, 200),
    st.integers(1, 200),
    st.integers(2, 255),
    st.integers(1, 100),
    st.booleans(),
)
def test_the_codes_decode_to_the_chosen_indices(height, width, colors, quality, noisy):
    noise = np.random.default_rng(colors).integers(0, 256, (height, width, 3), np.uint8)
    patch, decoded = paint(noise if noisy else photo(colors, height, width), colors, quality)
    chosen = patch.colors[patch.indices].view(np.uint8).reshape(height, width, 4)
    np.testing.assert_array_equal(decoded, chosen[..., :3])
    assert chosen[..., 3].all()


def test_without_tolerance_each_pixel_takes_its_nearest_colour():
    frame = photo(0, 90, 130)
    patch, decoded = paint(frame, 100, 100, dither=0)
    palette = patch.colors[:100].view(np.uint8).reshape(-1, 4)[:, :3].astype(int)
    nearest = np.square(frame[:, :, None] - palette).sum(axis=3).min(axis=2)
    np.testing.assert_array_equal(np.square(frame - decoded.astype(int)).sum(axis=2), nearest)


@given(st.integers(1, 9), st.integers(1, 80))
def test_motion_and_look_ahead_match_plain_versions(height, width):
    rng = np.random.default_rng(width)
    now = rng.integers(10, 240, (height, width, 3))
    later = now + rng.integers(-9, 10, now.shape) * rng.integers(2, size=(height, width, 1))
    rows = [frozen(np.uint8(frame).reshape(height, -1)) for frame in (now, later)]
    motion, life = np.empty((2, height, width), np.uint8)
    aim = np.empty_like(rows[0])
    measure_motion(*rows, motion)
    look_ahead(rows[0], motion, 7, rows[1].copy(), np.full_like(life, 100), aim, life)
    np.testing.assert_array_equal(motion, np.abs(later - now).max(axis=2))
    rest = 100 * 5 / 6 * 24 / (24 + np.square(later - now).sum(axis=2))
    share = rest / (rest + LIFE_UNIT) * (motion <= 7)
    np.testing.assert_allclose(life, rest + LIFE_UNIT, atol=0.501)
    expected = now + (later - now) * share[..., None]
    np.testing.assert_allclose(aim.reshape(now.shape), expected, atol=0.501)


@given(st.integers(1, 30), st.integers(1, 30))
def test_settling_matches_a_plain_version(height, width):
    rng = np.random.default_rng(height)
    last = rng.integers(10, 240, (height, width, 3))
    step = rng.integers(-5, 6, last.shape)
    settled = np.empty(last.shape, np.uint8)
    settle(frozen(np.uint8(last + step)), frozen(np.uint8(last)), 4, 32, settled)
    changed = np.abs(step).max(axis=2) > 4
    for y in range(0, height, 4):
        for x in range(0, width, 4):
            if np.abs(step[y : y + 4, x : x + 4].sum(axis=(0, 1))).max() > 32:
                changed[max(y - 4, 0) : y + 8, max(x - 4, 0) : x + 8] = True
    np.testing.assert_array_equal(settled, last + step * changed[..., None])

"""`farm.quantize_frames`."""

from itertools import count, islice

import numpy as np
import pytest
from clips import errors, pan, save_animation
from pictures import photo
from PIL import Image

import farm
from farm.papers.settings import SomSettings
from farm.papers.som import SomTracker
from farm.pools import LocalPool


def pictures(results):
    return np.array([result.palette[result.indices] for result in results])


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

"""What holds for every GIF: its local means, its size, and that an optimiser finds little."""

import io
import shutil
import subprocess
from itertools import pairwise

import numpy as np
import pytest
from changes import CHANGES, fade_behind_text, local_error, make, on_screen, painted
from clips import errors, pan, played
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from scenes import noise, photograph, shown

import farm
from farm.pools import LocalPool
from farm.video import gif_file
from farm.video.segments import items_ahead, segment_length

BOUNDS = {100: 10, 80: 10, 50: 16, 30: 32}  # In levels, for each quality.


@pytest.mark.parametrize("change", CHANGES)
@settings(max_examples=4)
@given(st.integers(0, 999), st.sampled_from([255, 64, 33, 32, 8, 4]), st.sampled_from([*BOUNDS]))
def test_local_means_stay_near_those_of_a_fresh_quantization(change, seed, colors, quality):
    frames = make(change, seed)
    out = on_screen(painted(frames, colors, quality=quality))
    for frame, screen in zip(frames, out, strict=True):
        if (excess := local_error(frame, screen) - BOUNDS[quality]) >= 0:
            assert excess < local_error(frame, shown(farm.quantize(frame, colors)))


@pytest.mark.parametrize("colors", [255, 32, 2])
def test_a_flat_fade_is_exact(colors):
    frames = np.broadcast_to(np.arange(0, 200, 2, np.uint8)[:, None, None, None], (100, 9, 40, 3))
    np.testing.assert_array_equal(on_screen(painted(frames, colors)), frames)


def test_a_fade_behind_text_is_exact():
    frames = make(lambda rng: fade_behind_text(np.random.default_rng(11)), 0)
    assert max(len(np.unique(frame.reshape(-1, 3), axis=0)) for frame in frames) < 256
    np.testing.assert_array_equal(on_screen(painted(frames)), frames)


def sticker(count=30):
    """A round picture on a clear ground, and a dot that moves over both."""
    rows, columns = np.mgrid[:120, :120]
    still = np.dstack([photograph(120, 120), np.full((120, 120), 255, np.uint8)])
    still[np.hypot(rows - 60, columns - 60) > 48] = 0
    frames = np.repeat([still], count, axis=0)
    for number, frame in enumerate(frames):
        frame[np.hypot(rows - 30, columns - 4 * number) < 4] = 255, 0, 0, 255
    return frames


def terminal():
    frames, text = [], "$ farm video clip.mp4 -o clip.gif\nclip.gif: 250 frames\n" * 3
    for number in range(60):
        frame = Image.new("RGB", (200, 100), "#202030")
        ImageDraw.Draw(frame).text((2, 2), text[: number // 2 * 5], "#c0e0c0")
        frames.append(np.asarray(frame))
    return frames


def footage():
    return pan(12, height=96, width=160, speed=3)


def test_a_moving_dot_costs_little_and_leaves_no_trail(tmp_path):
    frames = sticker()
    (tmp_path / "o.gif").write_bytes(content := painted(frames))
    out, delays = played(tmp_path / "o.gif")
    alphas = np.repeat(out[..., 3], np.array(delays) // 20, axis=0)
    np.testing.assert_array_equal(alphas, np.repeat(frames[..., 3], 2, axis=0))
    assert len(content) < 2 * len(painted(frames[:1]))


@given(st.integers(0, 999), st.sampled_from([255, 8]), st.sampled_from([100, 80, 20]))
@settings(max_examples=12)
def test_any_changes_of_transparency_are_shown(seed, colors, quality):
    rng, frames = np.random.default_rng(seed), [noise(30, 50, 4) | np.uint8([0, 0, 0, 255])]
    for _ in range(30):
        frames.append(frames[-1].copy())
        (top, bottom), (left, right) = (np.sort(rng.integers(0, side, 2)) for side in (31, 51))
        frames[-1][top:bottom, left:right, 3] = rng.choice([0, 255])
    out = on_screen(painted(frames[1:], colors, quality=quality), "RGBA")
    np.testing.assert_array_equal(out[..., 3], np.array(frames[1:])[..., 3])
    counts = [len(np.unique(frame[frame[..., 3] > 0], axis=0)) for frame in out]
    assert colors > 32 or max(counts) <= colors


def test_colours_that_first_come_after_the_header_are_shown(monkeypatch):
    monkeypatch.setattr(gif_file, "_WAITING_PATCHES", 2)
    frames = np.zeros((12, 4, 40, 3), np.uint8)
    for number, frame in enumerate(frames):
        frame[:, :3] = np.eye(3) * 200
        frame[:, 9] = 20 * number
    np.testing.assert_array_equal(on_screen(painted(frames)), frames)


def test_a_frame_that_changes_nothing_lengthens_the_one_before():
    with Image.open(io.BytesIO(painted(terminal()))) as image:
        assert (image.n_frames, image.info["duration"]) == (30, 80)
    assert errors(terminal(), on_screen(painted(terminal()))).max() == 0


@pytest.mark.parametrize("method", ["som", "minvar"])
def test_a_method_of_the_papers_shows_exactly_its_frames(method):
    frames = pan(30)
    expected = [shown(result) for result in farm.quantize_frames(frames, 12, method)]
    np.testing.assert_array_equal(on_screen(painted(frames, 12, method=method)), expected)


def test_fewer_colours_and_lower_quality_make_smaller_files():
    by_colors = [len(painted(footage(), colors)) for colors in (255, 64, 33, 32, 16, 4, 2)]
    by_quality = [len(painted(footage(), quality=q)) for q in (100, 90, 80, 50, 30, 10, 1)]
    for sizes in (by_colors, by_quality):
        assert all(after <= 1.03 * before for before, after in pairwise(sizes))
    assert by_quality[-1] < by_quality[2] / 3


def test_fewer_colours_make_a_smaller_file_of_typing():
    frames, frame = [], Image.new("RGB", (320, 270), "#1e1e2e")
    for number in range(45):
        row, column = divmod(number, 15)
        ink, word = ("#d0d0d0", "#8ae234", "#729fcf")[row], f"{number * 37 % 256:02x}"
        ImageDraw.Draw(frame).text((20 * column, 18 * row), word, ink, font_size=14)
        frames.append(np.array(frame))
    sizes = [len(painted(frames, colors)) for colors in (33, 32, 16)]
    assert all(after <= 1.03 * before for before, after in pairwise(sizes))


@pytest.mark.skipif(not shutil.which("gifsicle"), reason="needs gifsicle")
@pytest.mark.parametrize("clip", [sticker, terminal, footage])
@pytest.mark.parametrize("options", [{}, {"quality": 100}, {"colors": 16}, {"quality": 20}])
def test_an_optimiser_finds_little_to_save(clip, options):
    content = painted(clip(), **options)
    done = subprocess.run(["gifsicle", "-O3"], input=content, capture_output=True, check=True)
    assert len(done.stdout) > 0.97 * len(content)


def test_large_frames_go_to_workers_a_few_at_a_time():
    assert segment_length(7680 * 4320) == 1
    assert items_ahead(LocalPool(64), 200_000_000, 900_000_000) == 1
    assert 4 <= items_ahead(LocalPool(2), 50_000_000, 100_000_000) <= 30

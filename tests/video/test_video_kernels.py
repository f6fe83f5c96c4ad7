"""The video kernels against plain versions."""

import io

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from pictures import photo, shown
from scenes import noise

from farm.color.tiles import read_only
from farm.kernels import lzw, motion, screen
from farm.kernels.motion import LIFE_UNIT, RESTING, RUN
from farm.kernels.paint import paint_patch
from farm.kernels.steady import steady_pixels
from farm.media.gif import index_bits
from farm.video import planes
from farm.video.costs import patch_costs
from farm.video.gif_file import GifFile
from farm.video.options import video_options
from farm.video.painter import Painter, View
from farm.video.patch_palette import Axes
from farm.video.patches import Patch, code_buffer, encode, padded

sizes = st.integers(1, 20), st.integers(1, 80)


def levels(packed):
    return packed[..., None] >> np.array([0, 8, 16]) & 255


def decoded(patch):
    """A patch's pixels as Pillow shows them."""
    stream = io.BytesIO()
    file = GifFile(stream.write, *patch.indices.shape[::-1], plays=1)
    file.add([patch], 2)
    file.finish()
    return shown(stream)


def paint(pixels, colors, quality, dither=None):
    """A first frame's patch, and the screen."""
    options = video_options(colors, metric="rgb", dither=dither, quality=quality)
    painter = Painter(pixels.shape[:2], options, None)
    life = np.full(pixels.shape[:2], LIFE_UNIT, np.uint8)
    view = View(planes.pack(pixels), life, False, None, None)
    return painter.paint(view, life.copy()), painter.screen


@given(*[st.integers(1, 200)] * 2, st.integers(2, 255), st.integers(1, 100), st.booleans())
def test_the_codes_decode_to_what_the_painter_shows(height, width, colors, quality, noisy):
    pixels = noise(height, width) if noisy else photo(colors, height, width)
    patch, painted = paint(pixels, colors, quality)
    np.testing.assert_array_equal(decoded(patch), levels(painted))
    np.testing.assert_array_equal(patch.colors[patch.indices], painted)


@given(st.integers(2, 40), st.integers(1, 100))
def test_the_codes_are_right_when_holding_is_strongly_favoured(colors, quality):
    """Few colours for noise have a huge error, and the favour grows with it."""
    options = video_options(colors, quality=quality)
    painter, frame = Painter((40, 64), options, None), planes.pack(noise(40, 64) // 128 * 255)
    frame ^= planes.pack(noise(40, 64) % 16) & 0xFFFFFF
    life = np.full(frame.shape, RESTING, np.uint8)
    view = View(frame, life, False, None, None)
    painter.paint(view, np.ones_like(life))
    costs = patch_costs(options, 20_000.0, frame.size)
    colors = painter.first.colors
    axes = Axes("rgb", frame.size)
    points = axes.place(planes.unpack(colors)).T.astype(np.int32, order="C")
    flags = np.where(noise(40, 64)[..., 0] % 2, np.uint8(screen.REFINED), np.uint8(1))
    indices, codes = np.empty_like(life), code_buffer(frame.size)
    size = paint_patch(
        *(frame, painter.screen, flags, life, planes.active_runs(flags), 0, 0, axes.matrix),
        *(padded(colors), points, index_bits(len(colors) + 1), costs, indices, codes),
    )
    painted = indices < len(colors)
    out = decoded(Patch(0, 0, indices, colors, codes[:size]))
    np.testing.assert_array_equal(out[painted], levels(colors[indices[painted]]))


def test_without_tolerance_nearly_every_pixel_takes_its_nearest_colour():
    """A pixel far from all colours may miss its nearest one on the shortlist."""
    frame = photo(0, 90, 130)
    patch, painted = paint(frame, 100, 100, dither=0)
    nearest = np.square(frame[:, :, None] - levels(patch.colors)).sum(axis=3).min(axis=2)
    errors = np.square(frame - levels(painted)).sum(axis=2)
    assert np.mean(errors == nearest) > 0.97 and errors.mean() < 1.02 * nearest.mean()


@given(st.integers(1, 300), st.integers(1, 255), st.booleans(), st.booleans())
def test_exact_codes_decode_to_one_of_each_pixels_choices(side, count, patient, choice):
    first, second = np.random.default_rng(side).integers(0, count, (2, side, side), np.uint8)
    first[: side // 3] = 0
    second = second if choice else first
    indices, codes = encode(first, second, max(2, count.bit_length()), patient)
    colors = planes.pack(noise(1, count)[0])
    assert ((indices == first) | (indices == second)).all()
    np.testing.assert_array_equal(
        decoded(Patch(0, 0, indices, colors, codes)), levels(colors[indices])
    )


@given(st.lists(st.tuples(st.integers(0, 2), st.booleans()), min_size=1))
def test_plain_gaps_are_filled(pixels):
    own, held = np.array(pixels, np.uint8).T.copy()
    expected = np.where(held, np.uint8(9), own)
    filled = np.empty_like(own)
    lzw.fill_plain_gaps(own, expected, 9, filled)
    for run in np.split(np.arange(len(own)), np.flatnonzero(np.diff(held)) + 1):
        if len(set(own[run])) == 1:
            expected[run] = own[run]
    np.testing.assert_array_equal(filled, expected)


@given(*sizes)
def test_motion_and_look_ahead_match_plain_versions(height, width):
    rng = np.random.default_rng(width)
    now = rng.integers(10, 240, (height, width, 3))
    later = now + rng.integers(-9, 10, now.shape) * rng.integers(2, size=(height, width, 1))
    packed = [planes.pack(np.uint8(frame)) for frame in (now, later)]
    np.testing.assert_array_equal(levels(packed[0]), now)
    moved = planes.motion_between(*packed)
    np.testing.assert_array_equal(moved, np.abs(later - now).max(axis=2))
    aim, life = np.empty_like(packed[0]), np.empty_like(moved)
    motion.look_ahead(packed[0], moved, 7, packed[1], np.full_like(life, 100), aim, life)
    rest = 100 * 5 / 6 * 24 / (24 + np.square(later - now).sum(axis=2))
    share = rest / (rest + LIFE_UNIT) * (moved <= 7)
    np.testing.assert_allclose(life, rest + LIFE_UNIT, atol=0.501)
    np.testing.assert_allclose(levels(aim), now + (later - now) * share[..., None], atol=0.501)


@given(*sizes)
def test_runs_are_found_and_marked(height, width):
    plane = np.uint8(noise(height, width)[..., 0] < 4)
    runs = planes.active_runs(plane)
    np.testing.assert_array_equal(runs, np.add.reduceat(plane, range(0, width, RUN), axis=1) > 0)
    expected = plane | 64 * runs.repeat(RUN, axis=1)[:, :width]
    motion.mark_runs(runs, 64, plane)
    np.testing.assert_array_equal(plane, expected)


def frame_and_screen(height, width):
    """A frame with clear pixels, and a screen that is near it and lacks others."""
    rng = np.random.default_rng(height * width)
    pixels = rng.integers(20, 230, (height, width, 3))
    near = pixels + rng.integers(-9, 10, pixels.shape) + rng.integers(-5, 6, 3)
    frame, on_screen = planes.pack(np.uint8(pixels)), planes.pack(np.uint8(near))
    frame[rng.random(frame.shape) < 0.1] = 0
    on_screen[rng.random(frame.shape) < 0.1] &= 0xFFFFFF
    return frame, on_screen, rng


def blocks(height, width, side):
    tops, lefts = range(0, height, side), range(0, width, side)
    return [np.s_[y : y + side, x : x + side] for y in tops for x in lefts]


@given(*sizes)
def test_stale_pixels_and_errors_match_plain_versions(height, width):
    frame, on_screen, rng = frame_and_screen(height, width)
    moved, watched = rng.integers(0, 4, (2, height, width), np.uint8)
    steps = levels(frame) - levels(on_screen)
    expected = np.maximum(moved, (frame < 0) & (on_screen >= 0))
    still = steps * ((moved <= screen.STILL) & (frame < 0))[..., None]
    for block in blocks(height, width, screen.BLOCK):
        if np.abs(still[block].mean(axis=(0, 1))).max() > 2.01:
            expected[block] |= np.uint8(screen.DRIFTED) * (watched[block] > 0)
    screen.mark_stale(frame, on_screen, 2.01, watched, moved)
    np.testing.assert_array_equal(moved, expected)
    assert screen.screen_error(frame, on_screen) == np.square(steps[frame < 0]).sum()

    window = min(screen.BLOCK, height), min(screen.BLOCK, width)
    seen = np.lib.stride_tricks.sliding_window_view(steps * (frame < 0)[..., None], window, (0, 1))
    means = np.abs(seen.mean(axis=(3, 4))).max(axis=2)
    error, top, left = screen.worst_window(frame, on_screen)
    assert error == means.max() == means[top, left]


@given(*sizes)
def test_every_active_pixel_is_sampled_with_its_weight(height, width):
    frame, on_screen, rng = frame_and_screen(height, width)
    life = rng.choice(np.uint8([LIFE_UNIT, 100, RESTING]), frame.shape)
    active = rng.random((height, -(-width // RUN))) < 0.7
    colors = np.empty(frame.size + screen.SPARE_SAMPLES, np.int32)
    weights = np.empty(len(colors), np.float32)
    count = screen.sample_stale(frame, on_screen, life, active, 1, colors, weights)
    taken = active.repeat(RUN, axis=1)[:, :width] & (frame < 0)
    error = np.square(levels(frame) - levels(on_screen)).sum(axis=2) + 1
    contrast = np.abs(np.diff(levels(frame), axis=1, prepend=levels(frame[:, :1]))).sum(axis=2)
    expected = np.where(life == RESTING, 16, life / LIFE_UNIT) / (1 + np.minimum(contrast, 60) / 20)
    expected *= np.where(on_screen < 0, error / (error + 60), 1)
    np.testing.assert_array_equal(colors[:count], frame[taken])
    np.testing.assert_allclose(weights[:count], expected[taken], rtol=1e-5)

    count = screen.sample_stale(frame, on_screen, life, active, 9, colors, weights)
    assert set(colors[:count] & 0xF0F0F0) == set(frame[taken] & 0xF0F0F0)


@given(*sizes, st.integers(1, 300))
def test_colours_are_listed_found_shown_and_retired(height, width, count):
    rng = np.random.default_rng(count)
    pixels = rng.choice(np.int32([0, *planes.pack(noise(1, count)[0])]), (height, width))
    expected = [color for color in dict.fromkeys(pixels.ravel().tolist()) if color]
    found = planes.few_colors(pixels, 255)
    assert found is None if len(expected) > 255 else found.tolist() == expected

    colors, indices = np.int32(expected[:7]), np.empty(pixels.shape, np.uint8)
    screen.look_up(pixels.ravel(), colors, indices.ravel())
    known = np.isin(pixels, colors)
    assert (indices[~known] == len(colors)).all()
    canvas = np.full((height + 2, width + 3), 5, np.int32)
    screen.show_patch(indices, 2, 3, padded(colors), canvas)
    expected = np.pad(np.where(known, pixels, 5), [(2, 0), (3, 0)], constant_values=5)
    np.testing.assert_array_equal(canvas, expected)
    screen.retire(colors[:2], canvas)
    expected[np.isin(expected, colors[:2])] &= 0xFFFFFF
    np.testing.assert_array_equal(canvas, expected)


@given(st.integers(1, 30), st.integers(1, 30))
def test_steadying_matches_a_plain_version(height, width):
    rng = np.random.default_rng(height)
    last = rng.integers(10, 240, (height, width, 3))
    step = rng.integers(-5, 6, last.shape)
    steadied = np.empty(last.shape, np.uint8)
    steady_pixels(read_only(np.uint8(last + step)), read_only(np.uint8(last)), 4, 32, steadied)
    changed = np.abs(step).max(axis=2) > 4
    for y in range(0, height, 4):
        for x in range(0, width, 4):
            if np.abs(step[y : y + 4, x : x + 4].sum(axis=(0, 1))).max() > 32:
                changed[max(y - 4, 0) : y + 8, max(x - 4, 0) : x + 8] = True
    np.testing.assert_array_equal(steadied, last + step * changed[..., None])

"""The colours of video: matrices, ranges, depths, primaries, HDR, alpha and interlacing."""

import numpy as np
import pytest
from clips import save_planes, save_stamped

from farm import InputError
from farm.media.clip import Clip

WEIGHTS = {1: (0.2126, 0.0722), 6: (0.299, 0.114), 9: (0.2627, 0.0593)}
# From ITU-R BT.2087, and the matrix that follows from SMPTE EG 432-1.
TO_PRIMARIES = {
    9: [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]],
    12: [[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]],
}
BARS = np.array([(255, 255, 255), (0, 0, 0), (200, 60, 30), (30, 200, 30)])


def yuv_bars(signals, matrix, bits=8, full=False, size=(32, 256)):
    """The planes of upright bars, whose R, G and B run from 0 to 1."""
    (for_red, for_blue), (red, green, blue) = WEIGHTS[matrix], np.transpose(signals)
    luma = for_red * red + (1 - for_red - for_blue) * green + for_blue * blue
    chroma = np.array([(blue - luma) / (1 - for_blue), (red - luma) / (1 - for_red)]) / 2
    yuv = [255 * luma, *255 * chroma + 128] if full else [16 + 219 * luma, *224 * chroma + 128]
    levels = np.rint(np.array(yuv) * 2 ** (bits - 8)).astype(np.uint8 if bits == 8 else np.uint16)
    return [np.tile(row.repeat(size[1] // len(row)), (size[0], 1)) for row in levels]


def bars_of(path, count=4, **edits):
    pixels = next(Clip(path, **edits).frames()).pixels
    return pixels[len(pixels) // 2, (2 * np.arange(count) + 1) * pixels.shape[1] // (2 * count)]


@pytest.mark.parametrize("matrix", WEIGHTS)
@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("layout", ["yuv420p", "yuv444p", "yuv420p10le", "yuv422p12le"])
def test_matrix_range_and_depth_at_any_size(tmp_path, matrix, full, layout):
    planes = yuv_bars(BARS / 255, matrix, int(layout[7:9] or 8), full)
    tags = {"colorspace": matrix, "color_range": 1 + full}
    path = save_planes(tmp_path / "in.mkv", planes, layout, tags=tags)
    for width in (None, 101, 400):
        bars = bars_of(path, width=width)
        np.testing.assert_array_equal(bars[:2], BARS[:2])
        np.testing.assert_allclose(bars, BARS, atol=1)


@pytest.mark.parametrize("layout", ["yuv420p", "yuv422p", "yuv444p"])
def test_unscaled_colours_are_not_darkened(tmp_path, layout):
    signals = np.random.default_rng(0).uniform(0.1, 0.9, (64, 3))
    path = save_planes(
        tmp_path / "in.mkv", yuv_bars(signals, 1, size=(32, 512)), layout, tags={"colorspace": 1}
    )
    assert np.abs((bars_of(path, 64) - 255 * signals).mean(axis=0)).max() < 0.3


@pytest.mark.parametrize(
    ("size", "matrix", "tag"),
    [
        ((720, 1280), 1, 2),
        ((720, 404), 1, 2),
        ((536, 1280), 1, 2),
        ((576, 1024), 6, 2),
        ((720, 1280), 6, 6),
    ],
)
def test_untagged_hd_is_bt709(tmp_path, size, matrix, tag):
    planes = yuv_bars(BARS / 255, matrix, size=size)
    path = save_planes(tmp_path / "in.mkv", planes, tags={"colorspace": tag}, count=1)
    for width in (None, 200):
        np.testing.assert_allclose(bars_of(path, width=width), BARS, atol=2)


@pytest.mark.parametrize(("primaries", "transfer"), [(9, 14), (9, 1), (12, 1), (12, 13), (9, 2)])
def test_wide_primaries_are_converted(tmp_path, primaries, transfer):
    exponent = 2.2 if transfer == 13 else 2.4
    signals = ((BARS / 255) ** exponent @ np.transpose(TO_PRIMARIES[primaries])) ** (1 / exponent)
    tags = {"colorspace": 9, "color_primaries": primaries, "color_trc": transfer}
    path = save_planes(tmp_path / "in.mkv", yuv_bars(signals, 9, 10), "yuv420p10le", tags=tags)
    for edits in ({}, {"width": 100}, {"width": 100, "filter": "nearest"}):
        bars = bars_of(path, **edits)
        np.testing.assert_array_equal(bars[:2], BARS[:2])
        np.testing.assert_allclose(bars, BARS, atol=3)


@pytest.mark.parametrize(
    ("transfer", "signals"),  # Mid grey, white paper, 400 and 1000 nits; ITU-R BT.2408.
    [(16, [0.38, 0.58, 0.653, 0.752]), (18, [0.38, 0.75, 0.857, 1])],
)
def test_hdr_is_tone_mapped(tmp_path, transfer, signals):
    planes = yuv_bars(np.repeat([signals], 3, axis=0).T, 9, 10)
    tags = {"colorspace": 9, "color_primaries": 9, "color_trc": transfer}
    bars = bars_of(save_planes(tmp_path / "in.mkv", planes, "yuv420p10le", tags=tags))
    np.testing.assert_allclose(bars.T, [[100, 225, 240, 252]] * 3, atol=3)


def test_narrow_grey_is_widened(tmp_path):
    plane = np.tile(np.array([235, 16, 126, 126], np.uint8).repeat(8), (16, 1))
    path = save_planes(tmp_path / "in.mkv", [plane], "gray", tags={"color_range": 1})
    assert bars_of(path)[:, 0].tolist() == [255, 0, 128, 128]


def test_an_unsupported_matrix_is_named(tmp_path):
    path = save_planes(tmp_path / "in.mkv", yuv_bars(BARS / 255, 1), tags={"colorspace": 8})
    with pytest.raises(InputError, match="YCgCo"):
        bars_of(path)


@pytest.mark.parametrize("width", [23, 150])
def test_scaling_with_alpha_leaves_no_rim(tmp_path, width):
    inside = np.hypot(*np.mgrid[-32:32, -32:32]) < 20
    planes = [np.where(inside, level, hidden) for level, hidden in ((188, 16), (128, 128))]
    planes = [plane.astype(np.uint8) for plane in (*planes, planes[1], 255 * inside)]
    pixels = next(Clip(save_planes(tmp_path / "in.mkv", planes, "yuva444p"), width=width).frames())[
        0
    ]
    alpha = pixels[..., 3]
    assert ((alpha > 20) & (alpha < 235)).any() and alpha[0, 0] == 0
    np.testing.assert_allclose(pixels[alpha > 2][:, :3], 200, atol=2)


@pytest.mark.parametrize(("name", "codec"), [("in.mpg", "mpeg2video"), ("in.mp4", "libx264")])
@pytest.mark.parametrize("interlaced", [True, False])
def test_only_interlaced_clips_are_deinterlaced(tmp_path, name, codec, interlaced):
    frames = np.zeros((6, 64, 128, 3), np.uint8)
    for field in range(12):  # A bar that moves between the two fields of each frame.
        frames[field // 2, field % 2 :: 2, 8 * field : 8 * field + 24] = 255
    options = {"flags": "+ildct+ilme"} if interlaced else {}
    path = save_stamped(tmp_path / name, frames, codec, qmax="4", **options)
    shown = list(Clip(path).frames())
    assert [25 * frame.end for frame in shown] == [1, 2, 3, 4, 5, 6]
    for frame in shown[1:-1]:
        comb = np.abs(np.diff(frame.pixels[8:-8].astype(int), axis=0)).mean()
        assert comb < 2 if interlaced else comb > 25
        assert frame.pixels.mean() == pytest.approx(frames.mean(), abs=3)

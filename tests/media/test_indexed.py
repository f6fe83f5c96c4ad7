import io
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pictures import chunks_of, linear_profile, photo, shown
from PIL import Image

from farm import InputError
from farm.media import indexed, scanlines
from farm.media.image import read_image
from farm.media.indexed import encode_gif, encode_png, to_pil
from farm.media.profile import Metadata
from farm.media.spaces import SRGB_PRIMARIES
from farm.media.stamp import Stamp, read_stamp, stamped
from farm.pools import LocalPool

RAMP = np.repeat(np.arange(256, dtype=np.uint8)[:, None], 3, axis=1)


def random_image(colors, channels=3, shape=(9, 13), seed=0):
    rng = np.random.default_rng(seed)
    indices = rng.integers(colors, size=shape, dtype=np.uint8)
    return indices, rng.integers(256, size=(colors, channels), dtype=np.uint8)


@pytest.mark.parametrize(
    ("colors", "depth"), [(1, 1), (2, 1), (3, 2), (4, 2), (5, 4), (16, 4), (17, 8), (256, 8)]
)
@given(st.sampled_from([3, 4]), st.integers(1, 70), st.integers(1, 70), st.integers(0, 99))
def test_round_trip(colors, depth, channels, height, width, seed):
    indices, palette = random_image(colors, channels, (height, width), seed)
    mode, expected = "RGBA"[:channels], palette[indices]
    content = encode_png(indices, palette)
    assert chunks_of(content)[b"IHDR"][8:10] == bytes([depth, 3])
    np.testing.assert_array_equal(shown(content, mode), expected)
    np.testing.assert_array_equal(to_pil(indices, palette).convert(mode), expected)

    gif = shown(encode_gif(indices, palette), "RGBA")
    opaque = (expected[..., 3:] >= 128).all(axis=2)
    np.testing.assert_array_equal(gif[..., 3], 255 * opaque)
    np.testing.assert_array_equal(gif[opaque, :3], expected[opaque, :3])


@pytest.mark.parametrize("kind", range(5))
def test_each_filter_across_strips(kind, monkeypatch):
    monkeypatch.setattr(indexed, "_ICON_PIXELS", 0)
    monkeypatch.setattr(scanlines, "_best_filter", lambda lines: kind)
    monkeypatch.setattr(scanlines, "_PIECE_BYTES", 300)
    grey = photo()[..., 0]
    np.testing.assert_array_equal(shown(encode_png(grey, RAMP), "L"), grey)


def test_a_small_png_reorders_its_palette_only_where_it_may():
    _, palette = random_image(256, 4)
    palette[::2, 3] = 255
    indices = np.random.default_rng(0).permutation(256).astype(np.uint8).reshape(16, 16)
    kept, free = (encode_png(indices, palette, keep_order=keep) for keep in (True, False))
    assert chunks_of(kept)[b"PLTE"] == palette[:, :3].tobytes()
    assert len(free) < len(kept) - 200
    assert chunks_of(free)[b"IDAT"].startswith(scanlines.ZLIB_HEADER)
    np.testing.assert_array_equal(shown(free, "RGBA"), palette[indices])


def test_a_grey_photo_is_filtered():
    grey = photo(0, 300, 400)[..., 0]
    assert len(encode_png(grey, RAMP)) < 0.95 * len(zlib.compress(grey.tobytes(), 9))


def test_pieces_give_the_same_file_on_any_pool(monkeypatch):
    monkeypatch.setattr(indexed, "_ICON_PIXELS", 0)
    monkeypatch.setattr(scanlines, "_SPLIT_FROM_BYTES", 0)
    monkeypatch.setattr(scanlines, "_PIECE_BYTES", 1000)
    indices, palette = random_image(200, shape=(90, 70))
    content = encode_png(indices, palette, mapper=LocalPool(3).map)
    assert content == encode_png(indices, palette)
    np.testing.assert_array_equal(shown(content), palette[indices])


@pytest.mark.parametrize(
    "metadata",
    [
        Metadata(icc=linear_profile(b"RGB "), cicp=b"\x0c\x0d\0\1"),
        Metadata(cicp=b"\x09\x10\0\1", mdcv=bytes(range(24)), clli=bytes(range(8))),
        Metadata(gamma=0.7, chromaticity=SRGB_PRIMARIES),
        Metadata(srgb_intent=0, dpi=(254, 127)),
    ],
)
def test_a_png_keeps_metadata(metadata):
    assert read_image(encode_png(*random_image(5), metadata)).metadata == metadata


@pytest.mark.parametrize(("side", "kept"), [(16, set()), (200, {b"gAMA", b"cHRM", b"pHYs"})])
def test_only_an_icon_leaves_out_what_viewers_assume(side, kept):
    usual = Metadata(gamma=0.45455, chromaticity=SRGB_PRIMARIES, dpi=(96.01, 96.01))
    chunks = chunks_of(encode_png(*random_image(5, shape=(side, side)), usual))
    assert set(chunks) - {b"IHDR", b"PLTE", b"IDAT", b"IEND"} == kept


def test_an_asset_gets_a_filter_for_each_row():
    rng = np.random.default_rng(0)
    ramps = np.arange(200) * rng.integers(256, size=(100, 1))
    columns = np.arange(100)[:, None] + rng.integers(256, size=200)
    indices = np.vstack([ramps, columns]).astype(np.uint8)
    palette = random_image(256, 4)[1]
    content = encode_png(indices, palette, keep_order=False)
    assert len(set(zlib.decompress(chunks_of(content)[b"IDAT"])[::201])) > 1
    assert len(content) < len(encode_png(indices, palette)) / 2
    np.testing.assert_array_equal(shown(content, "RGBA"), palette[indices])


def test_a_gif_is_converted_to_srgb():
    content = encode_gif(np.array([[64]], np.uint8), RAMP, Metadata(gamma=1.0))
    assert shown(content).tolist() == [[[136] * 3]]


def test_a_gif_refuses_a_long_side():
    with pytest.raises(InputError, match=r"65,535 .* write a PNG"):
        encode_gif(np.zeros((1, 70_000), np.uint8), RAMP)


@pytest.mark.parametrize("encode", [encode_png, encode_gif])
def test_only_a_whole_unchanged_file_has_a_stamp(encode, tmp_path):
    plain, stamp = encode(*random_image(4)), Stamp(b"i" * 10, b"s" * 10, 4, 1.5)
    content, path = stamped(plain, stamp), tmp_path / "image"
    np.testing.assert_array_equal(shown(content), shown(plain))
    assert not Image.open(io.BytesIO(content)).is_animated
    path.write_bytes(content)
    assert read_stamp(path) == stamp
    for at in range(len(content)):
        for damaged in (content[:at], content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]):
            path.write_bytes(damaged)
            assert read_stamp(path) is None

"""Colour tags of still images, and their conversion to sRGB."""

import struct

import numpy as np
import pytest
from pictures import file_bytes, linear_profile, photo, with_chunks

from farm import InputError
from farm.media.image import read_image
from farm.media.profile import Metadata, in_srgb

# From ITU-R BT.2407, and the matrix that follows from SMPTE EG 432-1.
FROM_BT2020 = [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
FROM_P3 = [[1.22494, -0.22494, 0], [-0.04206, 1.04206, 0], [-0.01964, -0.07864, 1.09827]]
RED_IN_P3 = np.full((16, 16, 3), (234, 51, 35), np.uint8)


def plain_conversion(signal, primaries, transfer):
    """The kernel's work in NumPy, from the formulas of the standards."""
    peak = {16: 10_000 / 203, 18: 1000 / 203}.get(transfer)
    if exponent := {1: 2.4, 13: 2.2}.get(transfer):
        light = signal**exponent
    elif transfer == 16:
        root = signal ** (1 / 78.84375)
        light = peak * ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** 6.277395
    else:
        bright = (np.exp((signal - 0.559911) / 0.178833) + 0.284669) / 12
        scene = np.where(signal < 0.5, signal**2 / 3, bright)
        light = peak * scene * (scene @ [0.2627, 0.678, 0.0593])[..., None] ** 0.2
    light = light @ np.transpose({9: FROM_BT2020, 12: FROM_P3}[primaries])
    if peak:
        top = light.max(axis=2, keepdims=True).clip(0.5)
        over, most = 2 * top - 1, 2 * peak - 1
        light = light / top * (1 + over * (1 + over / most**2) / (1 + over)) / 2
    light = light.clip(0, 1)
    if exponent:
        return 255 * light ** (1 / exponent)
    return 255 * np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


@pytest.mark.parametrize("codes", [(12, 13), (12, 1), (9, 1), (9, 16), (12, 16), (9, 18)])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_the_kernel_matches_a_plain_version(codes, dtype):
    white = 255 if dtype == np.uint8 else 255 * 256
    samples = np.random.default_rng(1).integers(white + 1, size=(23, 31, 3)).astype(dtype)
    samples[0, :2] = [[0], [white]]
    pixels = in_srgb(samples, Metadata(cicp=bytes([*codes, 0, 1])))
    expected = plain_conversion(samples / white, *codes)
    # A power curve is so steep at black that the matrices' last digits show there.
    assert np.abs(pixels - expected)[expected > 20].max() < 0.8
    assert np.abs(pixels - expected).max() < 5


def converted(pixels, cicp, **options):
    content = with_chunks(file_bytes(pixels, **options), (b"cICP", bytes(cicp)))
    return read_image(content, srgb=True).pixels


@pytest.mark.parametrize("options", [{}, {"icc_profile": linear_profile(b"RGB ")}])
def test_cicp_is_applied_and_outranks_a_profile(options):
    red = converted(RED_IN_P3, [12, 13, 0, 1], **options)[0, 0]
    np.testing.assert_allclose(red, (255, 0, 0), atol=3)
    np.testing.assert_array_equal(converted(photo(), [1, 13, 0, 1], **options), photo())


def test_narrow_range_is_widened():
    greys = np.array([[0, 16, 126, 235, 255]], np.uint8)
    assert converted(greys, [1, 13, 0, 0])[0, :, 1].tolist() == [0, 0, 128, 255, 255]


def test_unknown_codes_give_way_to_a_profile_or_are_refused():
    grey = np.full((1, 1, 3), 55, np.uint8)
    assert converted(grey, [99, 13, 0, 1], icc_profile=linear_profile(b"RGB "))[0, 0, 0] == 128
    with pytest.raises(InputError, match="primaries 99"):
        converted(grey, [99, 13, 0, 1])


@pytest.mark.parametrize(
    ("transfer", "signals"),  # Black, mid grey, white paper, 400 and 1000 nits; ITU-R BT.2408.
    [(16, [0, 0.38, 0.58, 0.653, 0.752]), (18, [0, 0.38, 0.75, 0.857, 1])],
)
def test_hdr_keeps_its_mid_tones_and_its_highlights(transfer, signals):
    greys = np.rint(255 * np.array([signals])).astype(np.uint8)
    shown = converted(greys, [9, transfer, 0, 1])[0].astype(int)
    assert np.ptp(shown, axis=1).max() == 0
    black, grey, paper, bright, brightest = shown[:, 0]
    assert black == 0 and 95 < grey < 110 and 215 < paper < bright - 5 < brightest - 10


def test_hdr_chunks_are_kept_until_the_pixels_are_converted():
    chunks = {b"cICP": b"\x09\x10\0\1", b"mDCV": bytes(range(24)), b"cLLI": bytes(range(8))}
    content = with_chunks(file_bytes(photo()), *chunks.items())
    kept = read_image(content).metadata
    assert [kept.cicp, kept.mdcv, kept.clli] == list(chunks.values())
    assert read_image(content, srgb=True).metadata == Metadata()


@pytest.mark.parametrize("channels", [3, 4])
def test_an_avifs_tags_are_kept_or_converted(channels):
    pixels = np.dstack([RED_IN_P3, np.full((16, 16), 200, np.uint8)])[..., :channels]
    plain = file_bytes(pixels, "AVIF", quality=100, subsampling="4:4:4")
    assert read_image(plain).metadata == Metadata()
    at = plain.index(b"colrnclx") + 8
    tagged = plain[:at] + struct.pack(">HH", 12, 13) + plain[at + 4 :]
    assert read_image(tagged).metadata.cicp == bytes([12, 13, 0, 1])
    np.testing.assert_allclose(read_image(tagged, srgb=True).pixels[8, 8, :3], (255, 0, 0), atol=6)

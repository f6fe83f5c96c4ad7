import array
import gzip
import io
import mmap
import struct
import tempfile
import warnings
from types import SimpleNamespace

import numpy as np
import pytest
from pictures import black_cyan_profile, file_bytes, linear_profile, photo, shown, with_chunks
from PIL import Image, ImageCms, ImageOps

from farm import InputError
from farm.media.image import read_image
from farm.media.pillow_limit import allowing
from farm.media.profile import Metadata
from farm.media.stored import SeveralFramesError

GREYS = np.arange(256, dtype=np.uint8).reshape(16, 16)
LINEAR_AS_SRGB = 255 * np.maximum(1.055 * (GREYS / 255) ** (1 / 2.4) - 0.055, 0)


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "BMP", "PPM", "QOI", "TGA", "JPEG2000", "WEBP"])
def test_lossless_formats(kind):
    content = file_bytes(photo(), kind, lossless=True)
    np.testing.assert_array_equal(read_image(content).pixels, photo())


@pytest.mark.parametrize("kind", ["JPEG", "GIF", "AVIF"])
def test_lossy_formats(kind):
    content = file_bytes(photo(), kind)
    np.testing.assert_array_equal(read_image(content).pixels, shown(content))


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(10))
def test_orientation(kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = file_bytes(photo(0, 300, 64), kind, exif=exif)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(content))))
    assert expected.shape[0] == (64 if 5 <= orientation <= 8 else 300)
    for source in (content, Image.open(io.BytesIO(content))):
        np.testing.assert_array_equal(read_image(source).pixels, expected)


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "PPM"])
def test_16_bit_grey_is_scaled_not_clipped(kind):
    content = file_bytes(GREYS.astype(np.uint16) * 257, kind)
    for source in (content, Image.open(io.BytesIO(content))):
        np.testing.assert_array_equal(read_image(source).pixels, np.dstack([GREYS] * 3))


def test_floats_run_from_0_to_1():
    pixels = read_image(Image.fromarray((GREYS / 255).astype(np.float32))).pixels
    np.testing.assert_array_equal(pixels[..., 0], GREYS)
    with pytest.raises(InputError, match="outside 0 to 1"):
        read_image(Image.fromarray(GREYS.astype(np.float32)))


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "PA", "RGBA", "CMYK", "YCbCr", "HSV"])
def test_pillow_modes(mode):
    image = Image.fromarray(photo()).convert(mode)
    np.testing.assert_array_equal(read_image(image).pixels[..., :3], image.convert("RGB"))


def test_a_cmyk_jpeg_is_not_inverted():
    content = file_bytes(Image.new("CMYK", (8, 8), (0, 255, 255, 0)), "JPEG")
    assert read_image(content).pixels[0, 0].tolist() == [255, 0, 0]


def test_a_cmyk_profile_is_applied():
    inks = np.array([[[255, 0, 0, 0], [0, 255, 255, 0]]], np.uint8)
    image = Image.frombytes("CMYK", (2, 1), inks.tobytes())
    picture = read_image(file_bytes(image, "TIFF", icc_profile=black_cyan_profile()))
    assert picture.metadata.icc is None
    np.testing.assert_allclose(picture.pixels[0], [[0] * 3, [255] * 3], atol=2)


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_an_rgb_profile_is_kept_or_converted(kind):
    profile, pixels = linear_profile(b"RGB "), np.dstack([GREYS] * 4)
    content = file_bytes(pixels, kind, icc_profile=profile)
    kept, converted = read_image(content), read_image(content, srgb=True)
    assert (kept.metadata.icc, converted.metadata.icc) == (profile, None)
    np.testing.assert_array_equal(kept.pixels, pixels)
    np.testing.assert_allclose(converted.pixels[..., 1], LINEAR_AS_SRGB, atol=1)
    np.testing.assert_array_equal(converted.pixels[..., 3], GREYS)


def test_a_grey_profile_is_always_converted():
    picture = read_image(file_bytes(GREYS, icc_profile=linear_profile(b"GRAY")))
    assert picture.metadata == Metadata()
    np.testing.assert_allclose(picture.pixels[1:, :, 1], LINEAR_AS_SRGB[1:], atol=2)


@pytest.mark.parametrize(
    "profile",
    [
        ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(),
        linear_profile(b"GRAY"),
        linear_profile(b"RGB ")[:150],
    ],
    ids=["sRGB", "mismatched", "damaged"],
)
def test_profiles_that_change_nothing(profile):
    content = file_bytes(photo(), icc_profile=profile)
    np.testing.assert_array_equal(read_image(content, srgb=True).pixels, photo())


@pytest.mark.parametrize(("gamma", "exponent"), [(100_000, 1 / 2.2), (45_455, 1)])
def test_gamma(gamma, exponent):
    content = with_chunks(file_bytes(GREYS), (b"gAMA", struct.pack(">I", gamma)))
    assert read_image(content).metadata.gamma == gamma / 100_000
    converted = read_image(content, srgb=True).pixels[..., 0]
    np.testing.assert_allclose(converted, 255 * (GREYS / 255) ** exponent, atol=0.6)


def test_other_primaries():
    red_and_blue_swapped = (31270, 32900, 15000, 6000, 30000, 60000, 64000, 33000)
    content = with_chunks(file_bytes(photo()), (b"cHRM", struct.pack(">8I", *red_and_blue_swapped)))
    np.testing.assert_array_equal(read_image(content, srgb=True).pixels, photo()[..., ::-1])


@pytest.mark.parametrize("kind", ["GIF", "PNG", "WEBP", "AVIF", "TIFF"])
def test_several_frames_are_refused(kind):
    content = file_bytes(photo(), kind, save_all=True, append_images=[Image.fromarray(photo(1))])
    with pytest.raises(SeveralFramesError, match="2 pages" if kind == "TIFF" else "farm video"):
        read_image(content)


def test_a_camera_preview_is_no_animation():
    content = file_bytes(photo(), "MPO", save_all=True, append_images=[Image.new("RGB", (8, 8))])
    assert read_image(content).pixels.shape == (48, 64, 3)


PILLOW_KINDS = ["JPEG", "GIF", "WEBP", "TIFF", "BMP", "AVIF", "QOI", "JPEG2000"]


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize("kind", PILLOW_KINDS)
def test_a_cut_file_is_refused(kind):
    content = file_bytes(photo(), kind)
    for size in (0, 10, 30, len(content) // 2):
        with pytest.raises(InputError, match="cannot read cut"):
            read_image(content[:size], name="cut")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [*PILLOW_KINDS, "PNG", "PPM", "TGA"])
def test_a_lowered_pillow_limit_holds_and_is_never_raised(kind, monkeypatch):
    content, seen = file_bytes(photo(), kind), set()

    class Watched(io.BytesIO):
        def read(self, *size):
            seen.add(Image.MAX_IMAGE_PIXELS)
            return super().read(*size)

    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 48 * 64 - 1)
    for max_pixels in (None, 10**6):
        with pytest.raises(InputError, match="limit of 3,071"):
            read_image(Watched(content), max_pixels=max_pixels)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100_000)
    assert read_image(Watched(content)).pixels.shape == photo().shape
    assert seen == {3071, 100_000}


@pytest.mark.parametrize("kind", [*PILLOW_KINDS, "PNG"])
def test_max_pixels(kind):
    content = file_bytes(photo(), kind)
    assert read_image(content, max_pixels=48 * 64).pixels.shape == photo().shape
    for source in (content, Image.open(io.BytesIO(content))):
        with pytest.raises(InputError, match="64 x 48 pixels is above the limit of 3,071"):
            read_image(source, max_pixels=48 * 64 - 1)


@pytest.mark.parametrize("wrong", [0, -1, 1e6, "9"])
def test_max_pixels_must_be_a_count(wrong):
    with pytest.raises(InputError, match="max_pixels"):
        read_image(file_bytes(photo()), max_pixels=wrong)


def test_pillows_limit_comes_back_after_reads_that_overlap():
    usual = Image.MAX_IMAGE_PIXELS
    first, second, seen = allowing(5 * usual), allowing(3 * usual), []
    for step in (first.__enter__, second.__enter__):
        step()
        seen.append(Image.MAX_IMAGE_PIXELS / usual)
    for block in (first, second):
        block.__exit__(None, None, None)
        seen.append(Image.MAX_IMAGE_PIXELS / usual)
    assert seen == [5, 5, 3, 1]


def test_a_limit_that_is_lowered_during_a_read_stays(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", Image.MAX_IMAGE_PIXELS)
    with allowing(400_000_000):
        Image.MAX_IMAGE_PIXELS = 1000
    assert Image.MAX_IMAGE_PIXELS == 1000


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF"])
def test_bytes_of_any_kind_and_open_files(kind, tmp_path):
    content = file_bytes(photo(), kind)
    (tmp_path / "in").write_bytes(content)
    (tmp_path / "in.gz").write_bytes(gzip.compress(content))
    with (
        (tmp_path / "in").open("rb") as plain,
        (tmp_path / "in").open("rb", buffering=0) as raw,
        gzip.open(tmp_path / "in.gz") as packed,
        tempfile.SpooledTemporaryFile() as upload,
        mmap.mmap(plain.fileno(), 0, access=mmap.ACCESS_READ) as mapped,
    ):
        upload.write(content)  # This leaves it at its end, as web frameworks may.
        socket = SimpleNamespace(read=io.BytesIO(content).read)
        buffers = bytearray(content), memoryview(content), array.array("B", content), mapped
        for source in (*buffers, plain, raw, packed, upload, socket):
            np.testing.assert_array_equal(read_image(source).pixels, shown(content))
        assert not any(file.closed for file in (plain, raw, packed, upload))
    for wrong, cause in ((plain, "closed"), (io.StringIO("x"), "'rb'"), (7, "not int")):
        with pytest.raises(InputError, match=cause):
            read_image(wrong)


@pytest.mark.parametrize("action", ["ignore", "error"])
@pytest.mark.parametrize("side", [25_000, 65_000])
def test_a_jpeg_above_our_limit_is_refused_for_its_size(side, action):
    content = file_bytes(photo(), "JPEG")
    at = content.index(b"\xff\xc0") + 5
    huge = content[:at] + side.to_bytes(2) * 2 + content[at + 4 :]
    with warnings.catch_warnings(action=action), pytest.raises(InputError, match="500,000,000"):
        read_image(huge)


def test_our_limit_applies_before_decoding():
    with pytest.raises(InputError, match="above the limit"):
        read_image(b"P6 30000 20000 255 ")


def test_a_missing_file_and_a_folder(tmp_path):
    with pytest.raises(InputError, match=r"none\.png: No such file"):
        read_image(tmp_path / "none.png")
    with pytest.raises(InputError, match="Is a directory"):
        read_image(tmp_path)

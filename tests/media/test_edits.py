"""Edits that are made as a clip is read, and the limit on the size of frames."""

import os
import pickle
import struct
from fractions import Fraction

import numpy as np
import pytest
from clips import greys, pan, save_animation, save_folder, save_movie
from pictures import photo, save
from PIL import Image

from farm import InputError, LocalPool
from farm.media import clip as clip_module
from farm.media.clip import Clip
from farm.media.edits import FILTERS, Crop, parse_color, parse_crop

SOURCES = ["in.mp4", "in.png", "in.webp", "frames"]


def save_clip(path, frames):
    """Lossless, at 25 frames per second."""
    if path.suffix == ".mp4":
        return save_movie(path, frames)
    if path.suffix:
        return save_animation(path, frames, duration=40, lossless=True, method=0)
    return save_folder(path, frames)


def pixels(source, **edits):
    clip = Clip(source, **edits)
    frames = np.array([frame.pixels for frame in pickle.loads(pickle.dumps(clip)).frames()])
    assert frames.shape[2:0:-1] == clip.size
    return frames


@pytest.mark.parametrize("name", SOURCES)
def test_crop_and_size(tmp_path, name):
    frames = np.array(pan(2))
    path, crop = save_clip(tmp_path / name, frames), Crop(21, 10, 3, 5)
    np.testing.assert_array_equal(pixels(path, crop=crop), frames[:, 5:15, 3:24])
    enlarged = frames[:, 5:15, 3:24].repeat(3, axis=1).repeat(3, axis=2)
    np.testing.assert_array_equal(pixels(path, crop=crop, height=30, filter="nearest"), enlarged)
    assert pixels(path, height=24).shape[1:3] == (24, 32)
    assert pixels(path, width=16, height=24).shape[1:3] == (12, 16)
    assert pixels(path, width=100, height=24).shape[1:3] == (24, 32)
    with pytest.raises(InputError, match=r"60x10\+5\+0 reaches outside .* 64x48"):
        Clip(path, crop=Crop(60, 10, 5))


def test_a_crop_is_in_the_picture_as_it_is_shown(tmp_path):
    def prepare(stream):
        stream.set_display_rotation(90)
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    path = save_movie(tmp_path / "in.mp4", [photo()], prepare=prepare)
    shown = np.rot90(photo().repeat(2, axis=1))
    cropped = pixels(path, crop=Crop(30, 100, 7, 20), filter="nearest")
    np.testing.assert_array_equal(cropped[0], shown[20:120, 7:37])


@pytest.mark.parametrize("name", ["in.mp4", "frames"])
@pytest.mark.parametrize("method", FILTERS)
def test_filters_agree_with_pillows_and_keep_flat_colours(tmp_path, name, method):
    frames = [photo(), np.full((48, 64, 3), (255, 0, 131), np.uint8)]
    scaled = pixels(save_clip(tmp_path / name, frames), width=32, filter=method)
    theirs = Image.Resampling["BOX" if method == "area" else method.upper()]
    expected = np.asarray(Image.fromarray(photo()).resize((32, 24), theirs), int)
    assert np.abs(scaled[0] - expected).mean() < 0.6
    assert (scaled[1] == (255, 0, 131)).all()


def test_a_background_fills_what_is_clear(tmp_path):
    frame = np.array([[(200, 0, 0, 255), (200, 0, 0, 128), (9, 9, 9, 0)]], np.uint8)
    shown = pixels(save_folder(tmp_path, [frame]), background=(0, 0, 255))
    assert shown.tolist() == [[[[200, 0, 0], [100, 0, 127], [0, 0, 255]]]]


@pytest.mark.parametrize("name", SOURCES)
def test_start_and_duration_stay_in_the_sources_time(tmp_path, name):
    path = save_clip(tmp_path / name, greys(30))
    clip = Clip(path, start=Fraction(2, 5), duration=Fraction(2, 5), speed=Fraction(2))
    shown = [(frame.pixels[0, 0, 0] // 2, 50 * frame.end) for frame in clip.frames()]
    assert shown == [(10 + number, 1 + number) for number in range(10)]
    assert (clip.seconds, clip.edited, Clip(path).edited) == (0.2, True, False)
    smaller = clip.replace(rate=Fraction(10), width=8)
    shown = [(frame.pixels[7, 7, 0] // 2, 10 * frame.end) for frame in smaller.frames()]
    assert shown == [(10, 1), (15, 2)] and (smaller.size, clip.size) == ((8, 8), (16, 16))


def test_a_list_of_files_keeps_its_order(tmp_path):
    save_folder(tmp_path, greys(3))
    files = [tmp_path / f"{number}.png" for number in (2, 0, 0, 1)]
    assert pixels(files)[:, 0, 0, 0].tolist() == [4, 0, 0, 2]
    assert list(Clip(files, Fraction(2)).frames())[-1].end == 2
    os.mkfifo(tmp_path / "3.png")
    for source, cause in ((tmp_path, r"3\.png.* pipe"), ([*files, tmp_path / "no"], "No such")):
        with pytest.raises(InputError, match=cause):
            Clip(source)


def test_an_earlier_result_in_the_folder_is_no_frame(tmp_path):
    save_folder(tmp_path, greys(2))
    save_animation(tmp_path / "a.gif", greys(2))
    result = save_animation(tmp_path / "b.png", greys(2))
    assert [file.name for file in Clip(tmp_path, output=result).files] == ["0.png", "1.png"]
    with pytest.raises(InputError, match=r"b\.png cannot be one frame"):
        pixels(tmp_path, output=tmp_path / "1.png")


def test_a_still_jpeg_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    assert pixels(save(tmp_path / "in.jpg", photo(), exif=exif)).shape == (1, 64, 48, 3)


@pytest.mark.parametrize("name", SOURCES)
def test_too_large_an_output_is_refused_before_any_frame_is_scaled(tmp_path, name):
    with pytest.raises(InputError, match=r"20000x15000, above the limit of 35,389,440"):
        Clip(save_clip(tmp_path / name, pan(2)), width=20_000)


@pytest.mark.parametrize(
    "content",
    [
        b"GIF89a" + struct.pack("<HH3x", 9000, 9000) + b",\0\0\0\0\1\0\1\0\0\2\0;",
        b"YUV4MPEG2 W9000 H9000 F25:1\n",
    ],
    ids=["gif", "video"],
)
def test_too_large_a_source_is_refused_by_its_header(tmp_path, content):
    (tmp_path / "in").write_bytes(content)
    with pytest.raises(InputError, match=r"limit of 35,389,440 .* smaller width"):
        Clip(tmp_path / "in")


@pytest.mark.parametrize("name", [*SOURCES, "in.gif"])
def test_a_lowered_pillow_limit_holds_for_clips(tmp_path, name, monkeypatch):
    path = save_clip(tmp_path / name, pan(2))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 3000)
    with pytest.raises(InputError, match="limit of 3,000"):
        Clip(path, width=8)


@pytest.mark.parametrize("fitting", [1, 3])
def test_few_large_frames_are_loaded_at_a_time(tmp_path, monkeypatch, fitting):
    monkeypatch.setattr(clip_module, "_LOADING_PIXELS", fitting * 16 * 16)
    clip, loaded = Clip(save_folder(tmp_path, greys(20)), threads=8), []

    def mapper(load, frames):
        return LocalPool(8).map(load, (loaded.append(frame) or frame for frame in frames))

    for number, frame in enumerate(clip.frames(mapper=mapper)):
        assert frame.pixels[0, 0, 0] == 2 * number and len(loaded) <= number + fitting
    assert number == 19


def test_crops_and_colours_as_people_type_them():
    assert parse_crop("640X360+20+0") == Crop(640, 360, 20) and parse_crop("4x3") == Crop(4, 3)
    for text in ("#f80", "F80", "ff8800", "0xFF8800", "#ff8800ff", "rgb(255, 136, 0)"):
        assert parse_color(text) == (255, 136, 0)
    assert parse_color("White") == (255, 255, 255)
    for text in ("0x5+1+1", "5x5+1", "5x5-1+1", "640:360:0:0", ""):
        with pytest.raises(InputError, match="WIDTHxHEIGHT"):
            parse_crop(text)
    for text in ("#ff880080", "nocolour", "12345", "rgb(300,0,0)", ""):
        with pytest.raises(InputError, match="opaque colour"):
            parse_color(text)

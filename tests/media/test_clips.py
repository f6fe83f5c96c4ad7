"""Reading clips: their timing, their colours, and their faults."""

from fractions import Fraction
from itertools import accumulate, pairwise

import av
import numpy as np
import pytest
from clips import errors, greys, pan, played, save_animation, save_folder, save_movie
from hypothesis import given
from hypothesis import strategies as st
from pictures import contents, photo, save
from PIL import Image

from farm.media.clip import Clip
from farm.media.timing import FrameDropper, TimedFrame, resample, ticks


def pixels(path, **options):
    return [frame.pixels for frame in Clip(path, **options).frames()]


@pytest.mark.parametrize("source", ["in.gif", "in.png", "in.webp"])
@pytest.mark.parametrize("output", ["o.gif", "o.apng"])
@pytest.mark.parametrize("plays", [0, 1, 3])
def test_delays_and_plays_are_kept(cli, tmp_path, source, output, plays):
    def loop(name):
        return {0: 0, 1: None, 3: 2}[plays] if name.endswith("gif") else plays

    delays = [30, 500, 20, 1230]
    looping = {} if loop(source) is None else {"loop": loop(source)}
    save_animation(tmp_path / source, greys(4), duration=delays, lossless=True, **looping)
    assert cli("video", source, "-o", output, "--quality", 100).returncode == 0
    frames, kept = played(tmp_path / output)
    assert kept == pytest.approx(delays) and errors(greys(4), frames).max() == 0
    with Image.open(tmp_path / output) as image:
        assert image.info.get("loop") == loop(output)


@pytest.mark.parametrize("source", ["in.mp4", "in.mkv", "in.avi", "in.ts", "in.h264"])
@pytest.mark.parametrize("output", ["o.gif", "o.apng"])
def test_ntsc_keeps_its_length(cli, tmp_path, source, output):
    save_movie(tmp_path / source, greys(120), "30000/1001")
    assert cli("video", source, "-o", output).stderr.count("dropped") == 0
    delays = played(tmp_path / output)[1]
    assert np.cumsum(delays) == pytest.approx(np.arange(1, 121) * 1001 / 30, abs=6)


@pytest.mark.parametrize("rate", [60, 144])
def test_above_50_frames_a_second_frames_are_dropped(cli, tmp_path, rate):
    save_movie(tmp_path / "in.mp4", greys(rate // 2), rate)
    result = cli("video", "in.mp4", "-o", "o.gif")
    assert played(tmp_path / "o.gif")[1] == [20] * 25
    assert f"dropped {rate // 2 - 25} of {rate // 2} frames" in result.stderr


def test_a_delay_too_long_for_a_gif_is_split(cli, tmp_path):
    save_folder(tmp_path / "in", greys(2))
    cli("video", "in", "-o", "o.gif", "--fps", "0.001")
    assert played(tmp_path / "o.gif")[1] == [500_000] * 4


durations = st.lists(st.fractions(Fraction(1, 500), Fraction(1, 10)), min_size=1, max_size=30)


def frames_of(lengths):
    return [
        TimedFrame(*times, None) for times in pairwise(accumulate(lengths, initial=Fraction(0)))
    ]


@given(durations)
def test_spacing_keeps_the_length_and_leaves_no_short_frame(lengths):
    dropper = FrameDropper(Fraction(1, 50))
    kept = list(dropper(frames_of(lengths)))
    assert kept[0].start == 0 and kept[-1].end == max(sum(lengths), Fraction(1, 50))
    assert all(a.end == b.start for a, b in pairwise(kept))
    assert min(ticks(frame.start, frame.end, 100) for frame in kept) >= 2
    assert len(kept) + dropper.dropped == len(lengths)
    assert not dropper.dropped or min(lengths) < Fraction(1, 50)


@given(durations, st.integers(1, 100))
def test_resampling_is_even_and_keeps_the_length(lengths, rate):
    kept = list(resample(frames_of(lengths), Fraction(rate)))
    assert [frame.start * rate for frame in kept] == list(range(len(kept)))
    assert kept[-1].end == sum(lengths) > kept[-1].start


@pytest.mark.parametrize("source", ["in.mp4", "in.mkv", "in.ts", "in.png"])
def test_start_duration_rate_and_width(cli, tmp_path, source):
    if source == "in.png":
        save_animation(tmp_path / source, greys(75), duration=40)
    else:
        save_movie(tmp_path / source, greys(75))
    flags = "--start", "0:01", "--duration", "1000ms", "--fps", 5, "--width", 8
    assert cli("video", source, "-o", "o.gif", *flags).returncode == 0
    frames, delays = played(tmp_path / "o.gif")
    assert frames.shape == (5, 8, 8, 4) and delays == [200] * 5
    assert frames[:, 4, 4, 0] == pytest.approx([50, 60, 70, 80, 90], abs=1)


def test_a_folder_is_read_in_natural_order(tmp_path):
    for name, frame in zip(["f1.png", "F2.bmp", "f09.png", "f10.png"], greys(4), strict=True):
        save(tmp_path / name, frame)
    (tmp_path / "._f1.png").write_text("not a frame")
    (tmp_path / "notes.txt").write_text("nor this")
    np.testing.assert_array_equal(pixels(tmp_path), greys(4))


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("mirrored", [False, True])
def test_rotation_is_honoured(tmp_path, turns, mirrored):
    def prepare(stream):
        stream.set_display_rotation(90 * turns, hflip=mirrored)

    path = save_movie(tmp_path / "in.mp4", [photo()], prepare=prepare)
    upright = np.rot90(photo(), turns)
    np.testing.assert_array_equal(pixels(path)[0], upright[:, ::-1] if mirrored else upright)
    assert pixels(path, width=24)[0].shape == (32 if turns % 2 else 18, 24, 3)


def test_wide_pixels_are_stretched(tmp_path):
    def prepare(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)

    assert pixels(save_movie(tmp_path / "in.mp4", pan(2), prepare=prepare))[0].shape == (48, 96, 3)


def test_a_webm_keeps_its_alpha(tmp_path):
    frame = np.full((16, 16, 4), 255, np.uint8)
    frame[:8, :, 3] = 0

    def prepare(stream):
        stream.codec_context.pix_fmt = "yuva420p"

    path = save_movie(tmp_path / "in.webm", [frame] * 2, codec="libvpx-vp9", prepare=prepare)
    np.testing.assert_array_equal(pixels(path)[1][..., 3] > 127, frame[..., 3] > 127)


def assert_refused(cli, folder, source, cause, *flags):
    before = contents(folder)
    for output in ("o.gif", "o.apng", "out/"):
        result = cli("video", source, "-o", output, *flags)
        assert result.returncode == 2 and cause in result.stderr.splitlines()[-1]
        assert contents(folder) == before and not (folder / "out").exists()


@pytest.mark.parametrize("kind", ["mp4", "mov", "mkv", "avi", "gif", "png", "webp"])
@pytest.mark.parametrize("share", [0.3, 0.9])
def test_a_truncated_clip_is_refused(cli, tmp_path, kind, share):
    path = tmp_path / f"in.{kind}"
    if kind in ("gif", "png", "webp"):
        save_animation(path, pan(40), duration=40)
    else:
        save_movie(path, pan(40), **{"movflags": "faststart"} if kind == "mp4" else {})
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    assert_refused(cli, tmp_path, path.name, "truncated")


def test_a_clip_cut_between_two_frames_is_refused(cli, tmp_path):
    movie = save_movie(tmp_path / "in.mp4", pan(20), movflags="faststart")
    with av.open(str(movie)) as container:
        place = list(container.demux())[10].pos
    movie.write_bytes(movie.read_bytes()[:place])
    assert_refused(cli, tmp_path, "in.mp4", "truncated")
    animation = save_animation(tmp_path / "in.gif", pan(5), duration=40).read_bytes()
    (tmp_path / "in.gif").write_bytes(animation[: animation.rindex(b"!\xf9\x04")])
    assert_refused(cli, tmp_path, "in.gif", "truncated")


def test_sound_that_outlasts_the_video_is_no_truncation_and_alone_is_no_video(cli, tmp_path):
    for name, frames in (("both.mkv", greys(5)), ("sound.mkv", [])):
        with av.open(str(tmp_path / name), "w") as container:
            sound = container.add_stream("pcm_s16le", 8000, layout="mono")
            if frames:
                video = container.add_stream("ffv1", 25, width=16, height=16)
                for frame in [*map(av.VideoFrame.from_ndarray, frames), None]:
                    container.mux(video.encode(frame))
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 16000), np.int16), layout="mono")
            silence.sample_rate = 8000
            container.mux(sound.encode(silence) + sound.encode(None))
    assert len(pixels(tmp_path / "both.mkv")) == 5
    assert_refused(cli, tmp_path, "sound.mkv", "no video")


def test_frames_of_unequal_size_are_refused(cli, tmp_path):
    save_folder(tmp_path / "in", [*pan(30), photo(0, 24, 32)])
    assert_refused(cli, tmp_path, "in", "30.png is 32x24", "--width", 16)


def test_what_is_no_clip_is_refused(cli, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "text.mp4").write_text("no film")
    save_movie(tmp_path / "in.mp4", greys(3))
    (tmp_path / "notes.txt").write_text("no film\n" * 500)
    assert_refused(cli, tmp_path, "notes.txt", "no video")
    assert_refused(cli, tmp_path, "empty", "no images")
    assert_refused(cli, tmp_path, "text.mp4", "not a video")
    assert_refused(cli, tmp_path, "missing.mp4", "No such file")
    assert_refused(cli, tmp_path, "in.mp4", "ends before the start", "--start", 9)


@pytest.mark.parametrize(
    "flags",
    [
        ["--fps", "0"],
        ["--fps", "fast"],
        ["--start", "-1"],
        ["--duration", "0"],
        ["--method", "best"],
        ["--samples", "100"],
        ["--dither", "2"],
        ["--plot", "e.doc"],
        ["--csv", "o.gif"],
        ["-o", "o.mp4"],
        ["-o", "in.gif"],
    ],
)
def test_wrong_flags_are_refused(cli, tmp_path, flags):
    save_animation(tmp_path / "in.gif", greys(2))
    before = contents(tmp_path)
    result = cli("video", "in.gif", "-o", "o.gif", *flags)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert contents(tmp_path) == before

"""The times of a video's frames, and damage that would lose some of them."""

import struct
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from clips import greys, pan, save_movie, save_stamped
from pictures import photo

from farm import InputError
from farm.media.clip import Clip

X264 = {"x264-params": "open-gop=1:keyint=12:bframes=3:b-adapt=0:scenecut=0"}
X265 = {"x265-params": "open-gop=1:keyint=12:bframes=3:b-adapt=0:scenecut=0:log-level=none"}
B_FRAMES = {"bf": "2", "g": "12", "qmax": "3"}
OPEN_GOPS = {"libx264": X264, "libx265": X265, "mpeg2video": B_FRAMES, "mpeg4": B_FRAMES}


class Pipe:
    """A file that cannot seek, so that a muxer cannot state the length."""

    def __init__(self, path):
        self.path = path
        path.write_bytes(b"")

    def write(self, content):
        with self.path.open("ab") as file:
            return file.write(content)


def save_streamed(path, frames, kind, **options):
    height, width = frames[0].shape[:2]
    with av.open(Pipe(path), "w", kind, container_options=options) as container:
        settings = {"g": "10", "preset": "veryfast", "qp": "20"}
        stream = container.add_stream("libx264", 25, settings, width=width, height=height)
        for pixels in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        container.mux(stream.encode(None))
    return path


def ends(path, **options):
    """When each frame ends, in 25ths of a second."""
    return [25 * frame.end for frame in Clip(path, **options).frames()]


@pytest.mark.parametrize("codec", OPEN_GOPS)
@pytest.mark.parametrize("kind", ["mp4", "mkv", "ts"])
def test_every_start_in_an_open_gop_gives_the_same_frames(tmp_path, codec, kind):
    path = save_stamped(tmp_path / f"in.{kind}", pan(28), codec, **OPEN_GOPS[codec])
    whole = [frame.pixels for frame in Clip(path).frames()]
    assert len(whole) == 28
    for first in (1, 9, 10, 11, 12, 13, 22, 23, 24, 27):
        part = list(Clip(path, start=Fraction(first, 25), duration=Fraction(3, 25)).frames())
        np.testing.assert_array_equal([frame.pixels for frame in part], whole[first : first + 3])
        assert part[0].start == 0 and 25 * part[-1].end == len(part)
    with pytest.raises(InputError, match="ends before the start"):
        ends(path, start=Fraction(100))


@pytest.mark.parametrize("codec", ["libx264", "mpeg4", "mpeg2video"])
@pytest.mark.parametrize("threads", [1, 3])
def test_b_frames_in_avi_keep_their_times(tmp_path, codec, threads):
    path = save_stamped(tmp_path / "in.avi", greys(30), codec, **OPEN_GOPS[codec])
    assert ends(path, threads=threads) == list(range(1, 31))
    assert ends(save_stamped(path, greys(2), codec, **OPEN_GOPS[codec])) == [1, 2]


@pytest.mark.parametrize(
    ("kind", "seconds", "kept"),
    [("ts", 3600, False), ("ts", 11, False), ("ts", 5, True), ("mpg", 3600, False)]
    + [(kind, 60, True) for kind in ("mp4", "mkv", "flv", "avi")],
)
def test_a_gap_is_a_clock_jump_only_in_a_broadcast_format(tmp_path, kind, seconds, kept):
    stamps = [*range(10), *range(10 + 25 * seconds, 20 + 25 * seconds)]
    codec = "mpeg2video" if kind == "mpg" else "libx264"
    frames = [photo(seed, 96, 128) for seed in range(20)]
    path = save_stamped(tmp_path / f"in.{kind}", frames, codec, stamps, bf="0", qmax="3")
    assert ends(path) == ([*stamps[1:], stamps[-1] + 1] if kept else list(range(1, 21)))


@pytest.mark.parametrize("codec", ["libx264", "libx265", "mpeg2video"])
@pytest.mark.parametrize("second_start", [0, 13, 90_000])
def test_joined_ts_files_play_one_after_the_other(tmp_path, codec, second_start):
    frames, options = greys(26, 32, 32), OPEN_GOPS[codec]
    first = save_stamped(tmp_path / "a.ts", frames[:13], codec, range(5, 18), **options)
    stamps = range(second_start + 5, second_start + 18)
    second = save_stamped(tmp_path / "b.ts", frames[13:], codec, stamps, **options)
    first.write_bytes(first.read_bytes() + second.read_bytes())
    assert ends(first) == list(range(1, 27))
    levels = [frame.pixels.mean() for frame in Clip(first).frames()]
    np.testing.assert_allclose(levels, 2 * np.arange(26), atol=2.5)


def test_joined_ts_files_with_other_stream_numbers_play_or_are_refused(tmp_path):
    def joined(counts, **options):
        first = save_streamed(tmp_path / "a.ts", pan(counts[0]), "mpegts")
        second = save_streamed(tmp_path / "b.ts", pan(counts[1]), "mpegts", **options)
        first.write_bytes(first.read_bytes() + second.read_bytes())
        return first

    assert len(ends(joined((12, 12), mpegts_start_pid="300"))) == 24
    other = {"mpegts_start_pid": "300", "mpegts_pmt_start_pid": "200", "mpegts_service_id": "7"}
    for counts in ((12, 12), (6, 30), (150, 12)):
        with pytest.raises(InputError, match="unlike streams"):
            ends(joined(counts, **other))


def test_the_last_frame_of_a_recording_without_a_frame_rate_has_a_usual_length(tmp_path):
    stamps = np.cumsum([0, *np.random.default_rng(0).integers(30, 60, 20)])
    with av.open(str(tmp_path / "in.webm"), "w") as container:
        stream = container.add_stream("libvpx", 1000, width=16, height=16)
        for stamp, pixels in zip(stamps, greys(21), strict=True):
            frame = av.VideoFrame.from_ndarray(pixels)
            frame.pts = int(stamp)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    assert [40 * end for end in ends(tmp_path / "in.webm")] == [*stamps[1:], stamps[-1] + 40]


def test_empty_packets_repeat_a_frame(tmp_path):
    with av.open(str(tmp_path / "in.nut"), "w") as container:
        stream = container.add_stream("libvpx", 25, width=16, height=16)
        for pixels in greys(2):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        container.mux(stream.encode(None))
        for stamp in (2, 3, 4):
            empty = av.Packet(0)
            empty.stream, empty.time_base, empty.duration = stream, Fraction(1, 25), 1
            empty.pts = empty.dts = stamp
            container.mux(empty)
    assert ends(tmp_path / "in.nut") == [1, 5]


def test_a_name_is_no_pattern_or_protocol(tmp_path, monkeypatch):
    save_movie(tmp_path / "in.mp4", greys(3)).rename(tmp_path / "pipe:%d.mp4")
    monkeypatch.chdir(tmp_path)
    assert ends(Path("pipe:%d.mp4")) == [1, 2, 3]


@pytest.mark.parametrize("codec", ["libx264", "libx265", "mpeg2video"])
def test_a_broadcast_may_begin_in_the_middle_of_a_gop(tmp_path, codec):
    path = save_stamped(tmp_path / "in.ts", pan(40), codec, **OPEN_GOPS[codec])
    whole, content = [frame.pixels for frame in Clip(path).frames()], path.read_bytes()
    path.write_bytes(content[len(content) // 5 // 188 * 188 :])
    np.testing.assert_array_equal([frame.pixels for frame in Clip(path).frames()], whole[12:])


def test_a_change_of_size_is_scaled_to_the_first_size(tmp_path):
    sizes = (48, 64), (24, 32), (96, 160)
    parts = [save_movie(tmp_path / "in.h264", greys(50, *size)[47:]).read_bytes() for size in sizes]
    (tmp_path / "in.h264").write_bytes(b"".join(parts))
    frames = [frame.pixels for frame in Clip(tmp_path / "in.h264").frames()]
    np.testing.assert_array_equal(frames, greys(50, 48, 64)[47:] * 3)


def test_a_clean_aperture_is_cropped(tmp_path):
    content = save_movie(tmp_path / "in.mov", [photo()]).read_bytes()
    clap = struct.pack(">I4s8i", 40, b"clap", 40, 1, 30, 1, 3, 1, 0, 1)
    at = content.rindex(b"avcC") - 4
    content = bytearray(content[:at] + clap + content[at:])
    for box in b"moov trak mdia minf stbl stsd avc1".split():
        place = content.index(box, content.rindex(b"moov")) - 4
        struct.pack_into(">I", content, place, int.from_bytes(content[place : place + 4]) + 40)
    (tmp_path / "in.mov").write_bytes(content)
    np.testing.assert_array_equal(next(Clip(tmp_path / "in.mov").frames())[0], photo()[9:39, 15:55])


DAMAGED = [f"libx264.{kind}" for kind in ("mp4", "mkv", "flv", "ts", "avi")]
DAMAGED += ["libx265.mp4", "libvpx.webm", "flv.flv", "mpeg2video.mpg", "mpeg4.avi", "wmv2.wmv"]


@pytest.mark.parametrize("kind", DAMAGED)
@pytest.mark.filterwarnings("ignore:.*did not use these options")
@pytest.mark.parametrize("side", [32, 128], ids=["small frames", "large frames"])
def test_a_zeroed_block_is_refused(tmp_path, kind, side):
    noise = np.random.default_rng(0).integers(
        256, size=(1600 // side, side, side, 3), dtype=np.uint8
    )
    options = {"x265-params": "log-level=none", "preset": "ultrafast", "deadline": "realtime"}
    path = save_stamped(
        tmp_path / kind, noise, kind.split(".")[0], g="10", qmax="8", b="9M", **options
    )
    content = path.read_bytes()
    assert len(ends(path)) == len(noise)
    for share in (0.35, 0.42, 0.5, 0.61):
        at = int(share * len(content))
        path.write_bytes(content[:at] + bytes(4096) + content[at + 4096 :])
        with pytest.raises(InputError, match="damaged"):
            ends(path)


@pytest.mark.parametrize("kind", ["mp4", "matroska", "flv", "avi", "nut"])
def test_a_clip_that_states_no_length_is_read_unless_a_block_is_zeroed(tmp_path, kind):
    noise = np.random.default_rng(0).integers(256, size=(41, 32, 32, 3), dtype=np.uint8)
    options = {"movflags": "frag_keyframe+empty_moov"} if kind == "mp4" else {}
    path = save_streamed(tmp_path / "in", noise, kind, **options)
    content = path.read_bytes()
    assert ends(path) == list(range(1, 42))
    for at in range(len(content) // 5, len(content) - 6000, 1500):
        path.write_bytes(content[:at] + bytes(4096) + content[at + 4096 :])
        with pytest.raises(InputError, match="damaged"):
            ends(path)

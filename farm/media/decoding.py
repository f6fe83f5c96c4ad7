"""The frames of a video file as FFmpeg decodes them, with their times on screen."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import av
from av.container import InputContainer

from farm.errors import InputError
from farm.media.damage import DamageWatch

_USUAL_RATE = Fraction(25)
_CLOCK_RATE = 1000  # A recording with no frame rate gives that of its clock, which is this or more.
_MOST_THREADS = 16  # FFmpeg advises against more.
_THREAD_BYTES = 120_000_000  # Each thread holds frames of its own, so large frames get few threads.
_SEEKABLE = ("mov", "matroska")  # Without an index, a seek may land anywhere.
_UNORDERED = ("avi", "asf")  # These store only the order of decoding, and FFmpeg guesses the rest.
_LONGEST_GAP = 10  # In seconds. In a broadcast format, FFmpeg takes a longer one for a clock jump.
_OPTIONS = {
    "protocol_whitelist": "file",  # A playlist may name only files.
    "merge_pmt_versions": "1",  # Joined MPEG-TS files may number their streams differently.
}


class Decoded(NamedTuple):
    start: Fraction
    end: Fraction
    frame: av.VideoFrame


class VideoFile:
    """An open file and its main video stream."""

    def __init__(self, file: BinaryIO, container: InputContainer) -> None:
        path = file.name
        self._path, self._file, self._container = path, file, container
        self.family = container.format.name.split(",")[0]
        stream = container.streams.best("video")
        cover = av.stream.Disposition.attached_pic
        text = self.family == "tty"  # FFmpeg would film a text file scrolling.
        if text or not isinstance(stream, av.VideoStream) or stream.disposition & cover:
            raise InputError(f"{path} has no video")
        if stream.codec_context is None:
            raise InputError(f"cannot read {path}: PyAV lacks its codec")
        self.stream = stream
        rates = map(fraction, (stream.guessed_rate, stream.average_rate))
        self.rate = next((rate for rate in rates if 0 < rate < _CLOCK_RATE), _USUAL_RATE)
        self._clock_may_jump = bool(container.format.flags & av.format.Flags.ts_discont.value)
        self.seconds = (container.duration or 0) / av.time_base or None
        self._unit = fraction(stream.time_base) or 1 / self.rate
        self._decoder = _decoder(stream)
        self._held_until = 0  # The time stamp up to which empty packets repeat a frame.

    def frames(self, start: Fraction, threads: int, limit: int) -> Iterator[Decoded]:
        """The frames from one that begins at or before `start`, counted from the clip's first."""
        codec = self.stream.codec_context
        bits = codec.format.padded_bits_per_pixel if codec.format else 12
        frame_bytes = max(1, codec.width * codec.height * bits // 8)
        self._decoder.thread_type = "AUTO"
        self._decoder.thread_count = max(
            1, min(threads, _MOST_THREADS, _THREAD_BYTES // frame_bytes)
        )
        self._decoder.options = {"max_pixels": str(2 * limit + 4096)}  # It counts its padding.
        frames = self._decode()
        if (shown := next(frames, None)) is None:
            raise InputError(f"{self._path} has no video frames")
        origin, began = shown.pts or 0, Fraction(0)
        if start and shown.pts is not None and self.family in _SEEKABLE:
            shown, frames = self._seek(min(origin + int(start / self._unit), 1 << 62), origin)
            began = ((shown.pts or 0) - origin) * self._unit
        offset = -origin * self._unit
        for frame in frames:
            expected = began + self._length(shown)
            now = expected if frame.pts is None else frame.pts * self._unit + offset
            went_back = now < began and frame.key_frame
            if went_back or (self._clock_may_jump and abs(now - expected) > _LONGEST_GAP):
                offset, now = offset + expected - now, expected
            elif self.family == "mpeg" and abs(now - expected) <= 1 / self.rate:
                now = expected  # Its stamps belong to packs, and may land on the wrong frame.
            elif now <= began:  # After a repeated stamp, half a step lets the clock catch up.
                now = began + 1 / self.rate / (2 if now == began else 1)
            yield Decoded(began, now, shown)
            shown, began = frame, now
        held = (self._held_until - (shown.pts or 0)) * self._unit if self._held_until else 0
        yield Decoded(began, began + max(self._length(shown), held), shown)

    def _length(self, frame: av.VideoFrame) -> Fraction:
        # An AVI's frames all claim one tick of its clock, which may be finer than its frame rate.
        stated = 0 if self.family == "avi" else frame.duration * self._unit
        return Fraction(stated) if stated * _CLOCK_RATE > 1 else 1 / self.rate

    def _seek(self, target: int, origin: int) -> tuple[av.VideoFrame, Iterator[av.VideoFrame]]:
        """A frame that begins at or before the stamp `target`, and the frames after it.

        In an open group of pictures, the frames that are shown just before a key frame are stored
        after it, and need the group before. So a seek may land late, and we then go further back.
        """
        back = 0
        while True:
            self._container.seek(target - back, stream=self.stream)
            self._decoder.flush_buffers()
            frames = self._decode()
            if (first := next(frames, None)) and (first.pts or 0) <= target:
                return first, frames
            if target - back < origin - 60 / self._unit:
                raise InputError(f"{self._path} is damaged: its index is wrong")
            back = 2 * back or max(1, int(1 / (4 * self._unit)))

    def _decode(self) -> Iterator[av.VideoFrame]:
        watch = DamageWatch(self._file, self._container, self.stream, self.rate)
        first: av.Packet | None = None
        for packet in self._container.demux():
            is_video = packet.stream is self.stream
            # A recorded broadcast begins anywhere, and shows nothing until its first key frame.
            if is_video and first is None and self._clock_may_jump and not packet.is_keyframe:
                continue
            watch.check_packet(packet)
            if not is_video:
                continue
            if not packet.size and packet.pts is not None:  # Theora repeats a frame in this way.
                self._held_until = packet.pts + (packet.duration or 0)
                continue
            first = packet if first is None else first
            for frame in self._decoder.decode(packet):
                if self.family in _UNORDERED:
                    frame.pts = frame.dts
                elif frame.is_corrupt and (frame.pts or 0) < (first.pts or 0):
                    continue  # It needs frames from before the place where we began.
                watch.check_frame(frame)
                yield frame
        watch.check_end()


@contextmanager
def open_video(path: Path) -> Iterator[VideoFile]:
    try:
        with av.open(path, options=_OPTIONS) as container, path.open("rb") as file:
            yield VideoFile(file, container)
    except av.FFmpegError as error:
        raise InputError(
            f"cannot read {path}: it is truncated, damaged or not a video ({error.strerror})"
        ) from error


def fraction(ratio: Any) -> Fraction:
    """One of PyAV's ratios, or 0 if it is not set."""
    return Fraction(ratio.numerator, ratio.denominator) if ratio else Fraction(0)


def _decoder(stream: av.VideoStream) -> av.VideoCodecContext:
    """The stream's decoder, or libvpx for WebM with alpha, which FFmpeg's own would drop."""
    name = {"vp8": "libvpx", "vp9": "libvpx-vp9"}.get(stream.codec_context.name)
    if not name or "alpha_mode" not in map(str.lower, stream.metadata):
        return stream.codec_context
    decoder: Any = av.CodecContext.create(name, "r")
    for tag in ("colorspace", "color_range", "color_primaries", "color_trc"):
        setattr(decoder, tag, getattr(stream.codec_context, tag))
    return decoder

"""Whatever PyAV decodes, as a player shows it."""

import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import ColorPrimaries, ColorTrc, Interpolation, VideoReformatter

from farm.errors import InputError
from farm.media.stored import check_size
from farm.media.timing import TimedFrame

_USUAL_RATE = 25
_MOST_THREADS = 16  # FFmpeg advises against more.
_HDR_CURVES = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)
# The other containers only estimate their length, so a shortfall proves nothing.
_STATE_THEIR_LENGTH = ("mov", "matroska", "avi", "flv")
# Pixels this close to square are left so: stretching would blur more than it mends.
_NEARLY_SQUARE = Fraction(1, 10)


class Movie:
    """The main video stream of a file, scaled to `width` if that is given."""

    plays = 0

    def __init__(self, path: Path, width: int | None, threads: int) -> None:
        self._path, self._width, self._threads = path, width, threads
        self._reformatter, self._lock = VideoReformatter(), threading.Lock()
        with self._opened() as (container, stream):
            self._rate = stream.guessed_rate or stream.average_rate or Fraction(_USUAL_RATE)
            self._aspect = stream.sample_aspect_ratio or Fraction(1)
            self.seconds = (container.duration or 0) / av.time_base or None

    def shots(self, start: Fraction) -> Iterator[TimedFrame]:
        """The frames, from the last key frame before `start`."""
        with self._opened() as (container, stream):
            stream.codec_context.thread_type = "AUTO"
            stream.codec_context.thread_count = min(self._threads, _MOST_THREADS)
            frames = self._decode(container, stream)
            if (first := next(frames, None)) is None:
                raise InputError(f"{self._path} has no video frames")
            origin, unit = first.pts or 0, stream.time_base or 1 / self._rate
            # Without an index, a seek may land after `start`.
            if start and first.pts is not None and _family(container) in ("mov", "matroska"):
                container.seek(origin + int(start / unit), stream=stream)
                frames = self._decode(container, stream)
                if (first := next(frames, None)) is None:
                    return
            shown, began = first, ((first.pts or 0) - origin) * unit
            for frame in frames:
                if (frame.width, frame.height) != (first.width, first.height):
                    raise InputError(
                        f"{self._path} has frames of unequal size: {first.width}x{first.height},"
                        f" then {frame.width}x{frame.height}"
                    )
                now = ((frame.pts or 0) - origin) * unit
                if now <= began:  # Raw streams have no stamps, and AVI may have them out of order.
                    now = began + 1 / self._rate
                yield TimedFrame(began, now, partial(self._pixels, shown))
                shown, began = frame, now
            end = began + (shown.duration * unit or 1 / self._rate)
            yield TimedFrame(began, end, partial(self._pixels, shown))

    @contextmanager
    def _opened(self) -> Iterator[tuple[InputContainer, av.VideoStream]]:
        try:
            # An absolute path is never taken for a protocol, and a playlist may name only files.
            options = {"protocol_whitelist": "file"}
            with av.open(str(self._path.absolute()), "r", None, options) as container:
                stream = container.streams.best("video")
                cover = av.stream.Disposition.attached_pic
                text = _family(container) == "tty"  # FFmpeg would film a text file scrolling.
                if text or not isinstance(stream, av.VideoStream) or stream.disposition & cover:
                    raise InputError(f"{self._path} has no video")
                if stream.codec_context is None:
                    raise InputError(f"cannot read {self._path}: PyAV lacks its codec")
                yield container, stream
        except av.FFmpegError as error:
            raise InputError(
                f"cannot read {self._path}: it is truncated, damaged or not a video"
                f" ({error.strerror})"
            ) from error

    def _decode(self, container: InputContainer, stream: av.VideoStream) -> Iterator[av.VideoFrame]:
        decoder = _decoder(stream)
        reached = 0.0
        # The length that a container states is that of its longest stream, which may be the sound.
        for packet in container.demux():
            if packet.size and packet.time_base:
                stamp = max(packet.pts or 0, packet.dts or 0) + (packet.duration or 0)
                reached = max(reached, float(stamp * packet.time_base))
            if packet.stream is stream:
                if packet.is_corrupt:
                    raise InputError(f"{self._path} is truncated or damaged at {reached:.2f} s")
                yield from decoder.decode(packet)
        stated = self.seconds or 0
        if _family(container) == "avi":  # FFmpeg shortens the duration of a truncated one.
            stated = float(stream.frames * (stream.time_base or 0))
        if _family(container) in _STATE_THEIR_LENGTH and stated - reached > 2 / self._rate + 0.05:
            raise InputError(
                f"{self._path} is truncated: it ends at {reached:.2f} of {stated:.2f} s"
            )

    def _pixels(self, frame: av.VideoFrame) -> np.ndarray:
        across, down, sideways = _orientation(frame)
        width, height = self._shown_size(frame, sideways)
        has_alpha = frame.format.has_palette or any(c.is_alpha for c in frame.format.components)
        hdr = frame.color_trc in _HDR_CURVES
        with self._lock:
            pixels = self._reformatter.reformat(
                frame,
                width,
                height,
                "rgba" if has_alpha else "rgb24",
                interpolation=Interpolation.BICUBIC if width != frame.width else None,
                src_color_range=frame.color_range,
                dst_color_trc=ColorTrc.BT709 if hdr else None,
                dst_color_primaries=ColorPrimaries.BT709 if hdr else None,
                threads=1,
            ).to_ndarray()
        if sideways:
            pixels = pixels.transpose(1, 0, 2)
        return pixels[::down, ::across]

    def _shown_size(self, frame: av.VideoFrame, sideways: bool) -> tuple[int, int]:
        """The size to scale a frame to before it is turned upright."""
        width, height = frame.width * self._aspect, Fraction(frame.height)
        if self._width:
            scale = self._width / (height if sideways else width)
            width, height = width * scale, height * scale
        elif abs(self._aspect - 1) < _NEARLY_SQUARE:
            width = Fraction(frame.width)
        size = max(1, round(width)), max(1, round(height))
        check_size(*size)
        return size


def _family(container: InputContainer) -> str:
    return container.format.name.split(",")[0]


def _decoder(stream: av.VideoStream) -> Any:
    """The stream's decoder, or libvpx for WebM with alpha, which FFmpeg's own would drop."""
    name = {"vp8": "libvpx", "vp9": "libvpx-vp9"}.get(stream.codec_context.name)
    if name and "alpha_mode" in map(str.lower, stream.metadata):
        return av.VideoCodecContext.create(name, "r")
    return stream.codec_context


def _orientation(frame: av.VideoFrame) -> tuple[int, int, bool]:
    """The steps across and down, 1 or -1, and whether rows become columns first."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return 1, 1, False
    a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
    sideways = abs(b) > abs(a)
    across, down = (c, b) if sideways else (a, d)
    return -1 if across < 0 else 1, -1 if down < 0 else 1, sideways

"""Whatever FFmpeg decodes, as a player shows it."""

import struct
from collections import deque
from collections.abc import Iterator
from fractions import Fraction
from functools import partial
from itertools import chain, groupby
from pathlib import Path

import av
import numpy as np
from av.filter import Graph

from farm.errors import InputError
from farm.media.decoding import Decoded, fraction, open_video
from farm.media.framing import Framing, Shape
from farm.media.image import upright
from farm.media.profile import Metadata
from farm.media.scaling import frame_pixels
from farm.media.spaces import UNSPECIFIED, coded_conversion, knows_codes
from farm.media.stored import TooManyPixelsError, check_size
from farm.media.timing import TimedFrame

# Matrices from YUV to RGB, by their codes in ITU-T H.273.
_BT709, _BT601 = 1, 5
_MATRICES = (_BT709, 4, _BT601, 6, 7, 9)
_UNTAGGED = (0, UNSPECIFIED, 3)
_MATRIX_NAMES = {8: "YCgCo", 10: "BT.2020 constant luminance", 14: "ICtCp", 15: "Dolby's IPT"}
# Encoders write the primaries and the curve of SD television by habit, and FFmpeg ignores them.
_SD_PRIMARIES, _SD_TRANSFER = (5, 6, 7), 5
_NARROW_RANGE = 1


class Movie:
    """The main video stream of a file. Later frames are scaled to the size of the first."""

    plays = 0

    def __init__(self, path: Path, limit: int, threads: int) -> None:
        self._path, self._limit, self._threads = path, limit, threads
        with open_video(path) as video:
            codec = video.stream.codec_context
            try:
                check_size(max(1, codec.width), max(1, codec.height), limit)
            except TooManyPixelsError as error:
                raise TooManyPixelsError(f"cannot read {path}: {error}") from error
            self.format, self.seconds = video.family, video.seconds
            aspect = fraction(video.stream.sample_aspect_ratio) or Fraction(1)
            # The container's own crop, such as QuickTime's clean aperture.
            margins = struct.unpack("<4I", codec.coded_side_data.get("frame_cropping", bytes(16)))
            first = next(video.frames(Fraction(0), 1, limit)).frame
        top, bottom, left, right = margins
        width, height = first.width - left - right, first.height - top - bottom
        if min(width, height) < 1:
            margins, width, height = (0, 0, 0, 0), first.width, first.height
        self._margins, self._stored_size = margins, (first.width, first.height)
        self._orientation, icc = _orientation(first), first.side_data.get("ICC_PROFILE")
        self._profile = Metadata(icc=None if icc is None else bytes(icc)).checked(b"RGB")
        self.shape = Shape(width, height, aspect, sideways=self._orientation > 4)

    def frames(self, start: Fraction, framing: Framing) -> Iterator[TimedFrame]:
        with open_video(self._path) as video:
            decoded = video.frames(start, self._threads, self._limit)
            for begin, end, frame in _deinterlaced(decoded):
                metadata = self._take_colors(frame)
                yield TimedFrame(begin, end, partial(self._pixels, frame, metadata, framing))

    def _take_colors(self, frame: av.VideoFrame) -> Metadata:
        """Leave FFmpeg only the step from YUV to RGB, and return the tags that remain."""
        if frame.format.is_rgb or frame.format.has_palette:
            frame.colorspace = 0
        elif frame.colorspace in _UNTAGGED:
            is_hd = frame.width >= 1280 or frame.height > 576
            frame.colorspace = 9 if frame.color_primaries == 9 else _BT709 if is_hd else _BT601
        elif frame.colorspace not in _MATRICES:
            name = _MATRIX_NAMES.get(frame.colorspace, f"number {frame.colorspace} of H.273")
            raise InputError(f"cannot read {self._path}: its colour matrix, {name}, is unsupported")
        primaries, transfer = frame.color_primaries, frame.color_trc
        frame.color_primaries = frame.color_trc = UNSPECIFIED
        primaries = 1 if primaries in (*_UNTAGGED, *_SD_PRIMARIES) else primaries
        transfer = 1 if transfer in (*_UNTAGGED, _SD_TRANSFER) else transfer
        # FFmpeg widens the range of YUV, but not that of plain grey.
        narrow = frame.color_range == _NARROW_RANGE and frame.format.name.startswith(("gray", "ya"))
        cicp = bytes([primaries & 255, min(transfer, 255), 0, not narrow])
        if knows_codes(cicp) and not coded_conversion(cicp):
            return self._profile
        return Metadata(cicp=cicp)

    def _pixels(self, frame: av.VideoFrame, metadata: Metadata, framing: Framing) -> np.ndarray:
        parts = frame.format.components
        has_alpha = frame.format.has_palette or any(part.is_alpha for part in parts)
        # A conversion magnifies rounding errors, so it starts from 16 bits.
        deep = metadata.cicp and len(parts) == 3 and not frame.format.is_rgb
        layout = "rgba" if has_alpha else "rgb48le" if deep else "rgb24"
        if framing.plain_filter and not has_alpha and not any(self._margins):
            size = framing.size[::-1] if self.shape.sideways else framing.size
            samples = frame_pixels(frame, layout, size, framing.plain_filter)
        else:
            samples = frame_pixels(frame, layout)
            if (frame.width, frame.height) == self._stored_size:
                top, bottom, left, right = self._margins
                samples = samples[top : frame.height - bottom, left : frame.width - right]
        return framing(upright(samples, self._orientation), metadata)


def _deinterlaced(decoded: Iterator[Decoded]) -> Iterator[Decoded]:
    """The frames, with one whole picture in the place of each that is marked as interlaced."""

    def kind(item: Decoded) -> tuple[int, int, str] | None:
        frame = item.frame
        interlaced = frame.interlaced_frame and min(frame.width, frame.height) >= 16
        return (frame.width, frame.height, frame.format.name) if interlaced else None

    for interlaced, run in groupby(decoded, kind):
        yield from (_filtered if interlaced else iter)(run)


def _filtered(run: Iterator[Decoded]) -> Iterator[Decoded]:
    first, graph = next(run), Graph()
    graph.threads = 1
    source = graph.add_buffer(first.frame, time_base=Fraction(1))
    graph.link_nodes(source, graph.add("bwdif", "send_frame"), graph.add("buffersink")).configure()
    waiting: deque[Decoded] = deque()
    for item in chain([first], run, [None]):
        graph.vpush(item and item.frame)
        waiting.extend([item] if item else [])
        # The filter looks one frame ahead.
        while len(waiting) > bool(item):
            yield waiting.popleft()._replace(frame=graph.vpull())


def _orientation(frame: av.VideoFrame) -> int:
    """The frame's display matrix as an EXIF orientation."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return 1
    a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
    if abs(b) > abs(a):
        return ((5, 8), (6, 7))[c < 0][b < 0]
    return ((1, 4), (2, 3))[a < 0][d < 0]

"""A clip of any kind as a stream of frames, cut, resampled and scaled as asked."""

from collections.abc import Iterator
from fractions import Fraction
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from farm.errors import InputError, missing_extra
from farm.media.animation import SIGNATURE, Animation, Folder
from farm.media.scanlines import Mapper
from farm.media.timing import Spacer, TimedFrame, resample, trim

FOLDER_RATE = Fraction(25)
# Several segments of frames are in memory at once. This is 8K.
MAX_FRAME_PIXELS = 8192 * 4320


class Frame(NamedTuple):
    """H x W x 3 pixels, or x 4 if any is not opaque, and their time on screen in seconds."""

    pixels: np.ndarray
    start: Fraction
    end: Fraction


class _Source(Protocol):
    plays: int  # 0 means for ever.
    seconds: float | None

    def shots(self, start: Fraction) -> Iterator[TimedFrame]:
        """The frames in order. Those that end before `start` may be left out."""


class Clip:
    """A video, an animation or a folder of frames. It can be read more than once.

    For a folder `rate` is that of its frames, and otherwise one to resample to. A video is
    decoded on `threads`.
    """

    def __init__(
        self,
        path: Path,
        rate: Fraction | None = None,
        width: int | None = None,
        start: Fraction = Fraction(0),
        duration: Fraction | None = None,
        threads: int = 1,
    ) -> None:
        self.path, self._start, self._duration = path, start, duration
        self._rate = None if path.is_dir() else rate
        self._source = _open(path, rate, width, threads)
        self.plays = self._source.plays
        self.dropped = 0

    @property
    def seconds(self) -> float | None:
        """The length that the file leads one to expect."""
        left = self._source.seconds and self._source.seconds - self._start
        return min((float(length) for length in (left, self._duration) if length), default=None)

    def frames(
        self, shortest: Fraction = Fraction(0), binary_alpha: bool = False, mapper: Mapper = map
    ) -> Iterator[Frame]:
        """The frames, without those that would leave one less than `shortest` on screen.

        `mapper` may decode several at a time, in this process.
        """

        def load(shot: TimedFrame) -> Frame:
            return Frame(plain_pixels(shot.load(), binary_alpha), shot.start, shot.end)

        shots = trim(self._source.shots(self._start), self._start, self._duration)
        spacer, size = Spacer(shortest), None
        for frame in mapper(load, spacer(resample(shots, self._rate) if self._rate else shots)):
            size = check_frame(frame.pixels, size, str(self.path))
            yield frame
        if size is None:
            raise InputError(f"{self.path} ends before the start, {float(self._start):g} s")
        self.dropped = spacer.dropped


def plain_pixels(pixels: np.ndarray, binary_alpha: bool = False) -> np.ndarray:
    """Contiguous pixels, with alpha only if it is needed, and nothing hidden under it."""
    if pixels.shape[2] == 3:
        return np.ascontiguousarray(pixels)
    packed = np.ascontiguousarray(pixels).view("<u4")
    least_opaque, least_visible = (128 << 24, 128 << 24) if binary_alpha else (255 << 24, 1 << 24)
    if packed.min() >= least_opaque:
        opaque = np.empty((*pixels.shape[:2], 3), np.uint8)
        for channel in range(3):  # Several times faster than one copy of short rows.
            opaque[..., channel] = pixels[..., channel]
        return opaque
    shown = packed | 255 << 24 if binary_alpha else packed
    return (shown * (packed >= least_visible)).view(np.uint8)


def check_frame(pixels: np.ndarray, size: tuple[int, int] | None, clip: str) -> tuple[int, int]:
    """Return a frame's size, or refuse it if it is too large or unlike the last frame's `size`."""
    height, width = pixels.shape[:2]
    if width * height > MAX_FRAME_PIXELS:
        raise InputError(
            f"{clip} has frames of {width}x{height}, above the limit of {MAX_FRAME_PIXELS:,}"
            " pixels; give a smaller width"
        )
    if size not in (None, (width, height)):
        raise InputError(
            f"{clip} has frames of unequal size: {size[0]}x{size[1]}, then {width}x{height}"
        )
    return width, height


def _open(path: Path, rate: Fraction | None, width: int | None, threads: int) -> _Source:
    if path.is_dir():
        return Folder(path, rate or FOLDER_RATE, width)
    if path.exists() and not path.is_file():
        raise InputError(f"cannot read {path}: a clip must be a file or a folder, not a pipe")
    try:
        with path.open("rb") as stream:
            start = stream.read(16)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if SIGNATURE.match(start):
        return Animation(path, width)
    if not find_spec("av"):
        raise missing_extra(f"{path} is no GIF, APNG or WebP, so it needs PyAV", "video")
    from farm.media.movie import Movie

    return Movie(path, width, threads)

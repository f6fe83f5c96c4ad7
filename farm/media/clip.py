"""A clip of any kind as a stream of frames, cut, resampled and scaled as asked."""

import copy
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from farm.errors import InputError
from farm.media.animation import LayeredAnimation, PillowAnimation
from farm.media.edits import Edits
from farm.media.formats import IMAGE_NAME, animation_format
from farm.media.frame_files import FrameFiles, check_is_file, folder_images
from farm.media.framing import MAX_FRAME_PIXELS, Framing, Shape, check_frame_size, plain_pixels
from farm.media.scanlines import Mapper
from farm.media.stored import TooManyPixelsError, decoding_limit
from farm.media.timing import FrameDropper, TimedFrame, at_speed, resample, trim
lazy from farm.media.movie import Movie

FOLDER_RATE = Fraction(25)
# The pixels of the frames that are being loaded at one time. Each takes up to about 12 bytes.
_LOADING_PIXELS = 40_000_000


class Frame(NamedTuple):
    """H x W x 3 pixels, or x 4 if any is not opaque, and their time on screen in seconds."""

    pixels: np.ndarray
    start: Fraction
    end: Fraction


class _Source(Protocol):
    format: str
    shape: Shape
    plays: int  # 0 means forever.
    seconds: float | None

    def frames(self, start: Fraction, framing: Framing) -> Iterator[TimedFrame]:
        """The frames in order. Those that end before `start` may be left out."""


class Clip:
    """A video, an animation, or a folder or list of frame files. It can be read more than once.

    For frame files `rate` is that of the frames, and otherwise one to resample to. The keywords
    are the other fields of `Edits`. A video is decoded on `threads`. A folder's animation that is
    the file `output` is taken for an earlier result, and not for a frame.
    """

    def __init__(
        self,
        source: Path | Sequence[Path],
        rate: Fraction | None = None,
        width: int | None = None,
        start: Fraction = Fraction(0),
        duration: Fraction | None = None,
        threads: int = 1,
        *,
        output: Path | None = None,
        **edits: Any,
    ) -> None:
        paths = [source] if isinstance(source, Path) else list(source)
        self.path, self._threads, self.dropped = paths[0], threads, 0
        self.name = str(self.path) if len(paths) == 1 else f"{self.path} and the other frames"
        self._edits = Edits(start=start, duration=duration, rate=rate, width=width, **edits)
        is_folder = len(paths) == 1 and self.path.is_dir()
        self.files = folder_images(self.path, output) if is_folder else paths
        # A larger source is refused before it is decoded, unless its frames are to be made smaller.
        limit = decoding_limit(None if self._edits.changes_size else MAX_FRAME_PIXELS)
        try:
            self._source: _Source
            if is_folder or len(paths) > 1:
                self._source = FrameFiles(self.files, rate or FOLDER_RATE, limit)
                self._edits = dataclasses.replace(self._edits, rate=None)
            else:
                self._source = _open(self.path, limit, threads)
        except TooManyPixelsError as error:
            if limit != MAX_FRAME_PIXELS:
                raise
            raise InputError(f"{error} for a frame (8K); give a smaller width") from error
        self._framing = Framing(self._source.shape, self._edits, self.name)
        self.format, self.plays = self._source.format, self._source.plays

    def replace(self, **edits: Any) -> Clip:
        """The same clip with some edits changed. Here `rate` resamples frame files too."""
        clip = copy.copy(self)
        if edits.get("width"):  # Or an earlier height would still bound the size.
            edits.setdefault("height", None)
        clip._edits, clip.dropped = dataclasses.replace(self._edits, **edits), 0
        clip._framing = Framing(self._source.shape, clip._edits, self.name)
        return clip

    @property
    def size(self) -> tuple[int, int]:
        """The width and height of the frames."""
        return self._framing.size

    @property
    def seconds(self) -> float | None:
        """The length after the edits, going by the file's header."""
        edits = self._edits
        left = self._source.seconds and self._source.seconds - edits.start
        lengths = (float(length / edits.speed) for length in (left, edits.duration) if length)
        return min(lengths, default=None)

    @property
    def edited(self) -> bool:
        return self._edits != Edits(filter=self._edits.filter)

    def frames(
        self, shortest: Fraction = Fraction(0), binary_alpha: bool = False, mapper: Mapper = map
    ) -> Iterator[Frame]:
        """The frames, without those that would leave one less than `shortest` on screen.

        `mapper` may load several at a time, in this process.
        """

        def load(timed: TimedFrame) -> Frame:
            return Frame(plain_pixels(timed.load(), binary_alpha), timed.start, timed.end)

        edits, dropper = self._edits, FrameDropper(shortest)
        timed = trim(self._source.frames(edits.start, self._framing), edits.start, edits.duration)
        timed = at_speed(timed, edits.speed)
        timed = dropper(resample(timed, edits.rate) if edits.rate else timed)
        empty = True
        for frame in self._bounded_map(mapper, load, timed):
            empty = False
            yield frame
        if empty:
            raise InputError(f"{self.name} ends before the start, {float(edits.start):g} s")
        self.dropped = dropper.dropped

    def _bounded_map(
        self, mapper: Mapper, load: Callable[[TimedFrame], Frame], timed: Iterator[TimedFrame]
    ) -> Iterator[Frame]:
        """A pool reads two frames ahead per thread, so large frames go to it a few at a time."""
        shape = self._source.shape
        at_once = _LOADING_PIXELS // max(shape.width * shape.height, self.size[0] * self.size[1])
        if at_once >= 2 * self._threads:
            yield from mapper(load, timed)
        elif at_once < 2:
            yield from map(load, timed)
        else:
            for first in timed:
                yield from mapper(load, chain([first], islice(timed, at_once - 1)))


def check_frame(pixels: np.ndarray, size: tuple[int, int] | None, clip: str) -> tuple[int, int]:
    """Return a frame's size, or refuse it if it is too large or unlike the last frame's `size`."""
    height, width = pixels.shape[:2]
    check_frame_size(width, height, clip)
    if size not in (None, (width, height)):
        raise InputError(
            f"{clip} has frames of unequal size: {size[0]}x{size[1]}, then {width}x{height}"
        )
    return width, height


def _open(path: Path, limit: int, threads: int) -> _Source:
    check_is_file(path)
    try:
        with path.open("rb") as stream:
            kind = animation_format(stream.read(16))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if kind:
        return (LayeredAnimation if kind in ("GIF", "PNG") else PillowAnimation)(path, kind, limit)
    # A video saved under the name of an animation, as websites do, is still a video.
    if IMAGE_NAME.fullmatch(path.name) and path.suffix.lower() not in (".gif", ".webp"):
        return FrameFiles([path], FOLDER_RATE, limit)

    return Movie(path, limit, threads)

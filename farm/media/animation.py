"""Clips that need no PyAV: GIF, APNG and WebP animations, and folders of frames."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from farm.errors import InputError
from farm.media.image import read_image
from farm.media.names import IMAGE_NAME
from farm.media.stored import check_size
from farm.media.timing import TimedFrame

if TYPE_CHECKING:
    from PIL import Image

SIGNATURE = re.compile(rb"GIF8[79]a|\x89PNG|RIFF....WEBP", re.DOTALL)
_NO_DELAY = Fraction(1, 10)  # How long browsers show a frame that names no usable delay.


class Folder:
    """The images of a folder, in natural order: frame2 comes before frame10."""

    plays = 0

    def __init__(self, path: Path, rate: Fraction, width: int | None) -> None:
        self._path, self._rate, self._width = path, rate, width
        try:
            names = [entry.name for entry in os.scandir(path) if not entry.is_dir()]
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from error
        self._names = sorted(filter(IMAGE_NAME.fullmatch, names), key=_natural)
        if not self._names:
            raise InputError(f"{path} holds no images")
        self.seconds: float | None = float(len(self._names) / rate)
        self._size: tuple[int, ...] = ()

    def shots(self, start: Fraction) -> Iterator[TimedFrame]:
        self._size = read_image(self._path / self._names[0]).pixels.shape[1::-1]
        for number, name in enumerate(self._names):
            yield TimedFrame(
                number / self._rate, (number + 1) / self._rate, partial(self._load, name)
            )

    def _load(self, name: str) -> np.ndarray:
        pixels = read_image(self._path / name, srgb=True).pixels
        if (size := pixels.shape[1::-1]) != self._size:
            raise InputError(
                f"{self._path} has frames of unequal size: {self._names[0]} is"
                f" {self._size[0]}x{self._size[1]}, but {name} is {size[0]}x{size[1]}"
            )
        return _scaled(pixels, self._width)


class Animation:
    """A GIF, an APNG or a WebP, composed as a browser shows it."""

    seconds: float | None = None

    def __init__(self, path: Path, width: int | None) -> None:
        self._path, self._width = path, width
        with self._opened() as image:
            loop = image.info.get("loop")
            # A GIF counts the repeats after the first play; the others count plays.
            repeats = image.format == "GIF" and bool(loop)
            self.plays: int = 1 if loop is None else loop + repeats
            if image.format == "GIF" and not _has_trailer(path):
                raise EOFError("it has no end mark")

    def shots(self, start: Fraction) -> Iterator[TimedFrame]:
        now = Fraction(0)
        with self._opened() as image:
            # An APNG's default image is only for viewers that cannot animate.
            first = int(image.info.get("default_image", False))
            for number in range(first, getattr(image, "n_frames", 1)):
                image.seek(number)
                check_size(*image.size)
                frame = image.copy()
                delay = (Fraction(image.info.get("duration") or 0) / 1000).limit_denominator(0xFFFF)
                if delay <= (Fraction(1, 100) if image.format == "GIF" else 0):
                    delay = _NO_DELAY
                yield TimedFrame(now, now + delay, partial(self._load, frame))
                now += delay

    def _load(self, frame: "Image.Image") -> np.ndarray:
        return _scaled(read_image(frame, srgb=True, name=str(self._path)).pixels, self._width)

    @contextmanager
    def _opened(self) -> Iterator["Image.Image"]:
        from PIL import Image

        from farm.media.pillow import DAMAGE

        try:
            with Image.open(self._path, formats=["GIF", "PNG", "WEBP"]) as image:
                yield image
        except InputError:
            raise
        except DAMAGE as error:
            raise InputError(f"{self._path} is truncated or damaged ({error})") from error


def _has_trailer(path: Path) -> bool:
    """Pillow takes a GIF that is cut between two frames for a shorter one."""
    with path.open("rb") as stream:
        stream.seek(max(0, path.stat().st_size - 256))  # Some writers pad the end.
        return b"\0;" in stream.read()


def _natural(name: str) -> tuple[list[str | int], str]:
    parts = re.split(r"(\d+)", Path(name).stem.casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], name


def _scaled(pixels: np.ndarray, width: int | None) -> np.ndarray:
    if width in (None, pixels.shape[1]):
        return pixels
    from PIL import Image

    size = width, max(1, round(pixels.shape[0] * width / pixels.shape[1]))
    check_size(*size)
    return np.array(Image.fromarray(pixels).resize(size, Image.Resampling.LANCZOS))

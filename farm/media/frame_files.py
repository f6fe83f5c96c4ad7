"""A clip whose frames are image files: those of a folder, or a list."""

import os
import re
import statistics
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import partial
from pathlib import Path

import numpy as np

from farm.errors import InputError
from farm.media.formats import IMAGE_NAME
from farm.media.framing import Framing, Shape
from farm.media.image import Picture, read_image
from farm.media.stored import SeveralFramesError
from farm.media.timing import TimedFrame

_RESULTS = {".gif", ".apng", ".png"}  # The extensions of the animations that we write.


class FrameFiles:
    format = "frames"
    plays = 0

    def __init__(self, files: Sequence[Path], rate: Fraction, limit: int) -> None:
        for file in files:
            check_is_file(file)
        self._files, self._limit, self._rate = files, limit, rate
        self.seconds: float | None = float(len(files) / rate)
        self.shape = Shape(*self._read(files[0]).pixels.shape[1::-1])

    def frames(self, start: Fraction, framing: Framing) -> Iterator[TimedFrame]:
        for number, file in enumerate(self._files):
            load = partial(self._load, file, framing)
            yield TimedFrame(number / self._rate, (number + 1) / self._rate, load)

    def _read(self, file: Path) -> Picture:
        try:
            return read_image(file, max_pixels=self._limit)
        except SeveralFramesError as error:
            raise InputError(f"{file} cannot be one frame of a clip: it has several") from error

    def _load(self, file: Path, framing: Framing) -> np.ndarray:
        picture = self._read(file)
        height, width = picture.pixels.shape[:2]
        if Shape(width, height) != self.shape:
            raise InputError(
                f"the frames are of unequal size: {self._files[0]} is"
                f" {self.shape.width}x{self.shape.height}, but {file} is {width}x{height}"
            )
        return framing(picture.pixels, picture.metadata)


def folder_images(folder: Path, output: Path | None) -> list[Path]:
    """The images of a folder, in natural order: frame2 comes before frame10.

    An animation is taken for an earlier run's result, and left out, if it is the file `output` or
    its extension is not that of the frames.
    """
    try:
        names = [entry.name for entry in os.scandir(folder) if not entry.is_dir()]
    except OSError as error:
        raise InputError(f"cannot read {folder}: {error.strerror}") from error
    files = [folder / name for name in sorted(filter(IMAGE_NAME.fullmatch, names), key=_natural)]
    usual = statistics.mode([file.suffix.lower() for file in files] or [""])
    suspects = {file for file in files if file.suffix.lower() in _RESULTS - {usual}}
    if output and output.is_file() and output.parent.samefile(folder):
        suspects.add(folder / output.name)
    files = [file for file in files if file not in suspects or not _is_animation(file)]
    if not files:
        raise InputError(f"{folder} holds no images")
    return files


def check_is_file(path: Path) -> None:
    """Refuse what cannot be read twice, without opening it: a named pipe would never answer."""
    try:
        path.stat()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if not path.is_file():
        kind = "a folder" if path.is_dir() else "a pipe or a device"
        raise InputError(f"cannot read {path}: it must be a file, not {kind}")


def _is_animation(path: Path) -> bool:
    try:
        check_is_file(path)
        read_image(path)
    except InputError as error:
        return isinstance(error, SeveralFramesError)
    return False


def _natural(name: str) -> tuple[list[str | int], str]:
    parts = re.split(r"(\d+)", Path(name).stem.casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], name

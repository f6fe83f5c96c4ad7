"""GIF, APNG, WebP and AVIF animations, timed as a browser shows them."""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from fractions import Fraction
from functools import partial
from pathlib import Path

import numpy as np
lazy from PIL import Image

from farm.errors import InputError
from farm.media.apng_reader import ApngLayers
from farm.media.framing import Framing, Shape
from farm.media.gif_reader import GifLayers
from farm.media.image import read_image, upright
from farm.media.layers import stack
from farm.media.timing import TimedFrame
lazy from farm.media.pillow import decoding

# Browsers show a frame for a tenth of a second if its delay is below 11 ms.
_LEAST_DELAY, _DEFAULT_DELAY = Fraction(11, 1000), Fraction(1, 10)


class LayeredAnimation:
    """A GIF or a PNG."""

    def __init__(self, path: Path, kind: str, limit: int) -> None:
        self._path, self.format = path, kind.lower()
        with _naming(path):
            self._layers = layers = (GifLayers if kind == "GIF" else ApngLayers)(path, limit)
        self.shape = Shape(*layers.size, sideways=layers.orientation in range(5, 9))
        self.plays = layers.plays
        self.seconds: float | None = float(sum(map(_shown_for, layers.delays)))

    def frames(self, start: Fraction, framing: Framing) -> Iterator[TimedFrame]:
        layers, now = self._layers, Fraction(0)

        def load(screen: np.ndarray) -> np.ndarray:
            return framing(upright(screen, layers.orientation), layers.metadata)

        with _naming(self._path):
            for delay, screen in zip(layers.delays, stack(layers, layers.size), strict=True):
                yield TimedFrame(now, now := now + _shown_for(delay), partial(load, screen))


class PillowAnimation:
    """A WebP or an AVIF. Pillow has libwebp or libavif compose its frames."""

    seconds: float | None = None

    def __init__(self, path: Path, kind: str, limit: int) -> None:
        self._path, self.format, self._limit = path, kind.lower(), limit
        with closing(self._images()) as images:
            _, first = next(images)
        self.shape = Shape(*read_image(first, name=str(path)).pixels.shape[1::-1])
        self.plays: int = first.info.get("loop", 0)

    def frames(self, start: Fraction, framing: Framing) -> Iterator[TimedFrame]:
        def load(image: Image.Image) -> np.ndarray:
            picture = read_image(image, name=str(self._path))
            return framing(picture.pixels, picture.metadata)

        now = Fraction(0)
        for delay, image in self._images():
            yield TimedFrame(now, now := now + delay, partial(load, image))

    def _images(self) -> Generator[tuple[Fraction, Image.Image]]:
        with (
            _naming(self._path),
            self._path.open("rb") as file,
            decoding(file, self._limit) as image,
        ):
            elapsed = 0
            for number in range(getattr(image, "n_frames", 1)):
                image.seek(number)
                frame = image.copy()
                # Pillow rounds to milliseconds. Going by the stamps keeps that from adding up.
                end = frame.info.get("timestamp", elapsed) + frame.info.get("duration", 0)
                yield _shown_for(Fraction(end - elapsed, 1000)), frame
                elapsed = end


def _shown_for(delay: Fraction) -> Fraction:
    return delay if delay >= _LEAST_DELAY else _DEFAULT_DELAY


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise type(error)(f"cannot read {path}: {error}") from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error

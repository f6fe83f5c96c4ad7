"""The GIFs that take more than one run: one that must fit a size, and one made from a GIF."""

import io
import math
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from farm.errors import InputError
from farm.media.clip import Clip
from farm.media.framing import MAX_FRAME_PIXELS
from farm.media.gif_reader import GifLayers
from farm.model.units import show_size
from farm.video.options import MIN_QUALITY, VideoOptions
from farm.video.patches import MAX_COLORS
from farm.video.planes import few_colors, pack
from farm.video.writers import SHORTEST, Tally, Write

_LEAST_SHARE, _AIMED_SHARE = 0.8, 0.91  # Of the size that is allowed.
_RUNS = 4  # The search may cost as much as this many plain runs.
_READING = 0.3  # The share of a plain run that fewer and smaller frames do not save.
# Below these, a smaller picture looks better than a worse or a jerkier one.
_FAIR_QUALITY, _FAIR_RATE = 30, 10
_LEAST_RATE, _LEAST_WIDTH = Fraction(1), 16
# How the size usually falls, fitted to footage. Each run corrects the forecast for its own clip.
_QUALITIES = 1, 10, 20, 30, 40, 50, 60, 70, 80, 90, 100
_LOG_SIZES = np.log([0.22, 0.26, 0.32, 0.4, 0.52, 0.68, 0.75, 0.85, 1, 1.25, 1.5])
_RATE_POWER, _WIDTH_POWER = 0.75, 1.8


class Made(NamedTuple):
    """An output: from what it was made, how it came out, and its bytes."""

    clip: Clip
    options: VideoOptions
    tally: Tally
    size: int


Encode = Callable[[Clip, VideoOptions, Write], Made]


class Attempt(NamedTuple):
    """A finished GIF, in a file that is open."""

    made: Made
    file: BinaryIO
    copied: bool = False  # It is the input itself.

    @property
    def size(self) -> int:
        return self.made.size


class Settings(NamedTuple):
    quality: int
    rate: Fraction
    width: int


class Attempts(ExitStack):
    """Makes GIFs in temporary files, which last as long as this context."""

    def __init__(self, encode: Encode, folder: Path | None) -> None:
        super().__init__()
        self._encode, self._folder = encode, folder

    def plain(self, clip: Clip, options: VideoOptions, same_plays: bool) -> Attempt:
        """The GIF that was asked for. Of an unedited GIF, it is never larger than the input."""
        best = self._make(clip, options)
        if not (is_unedited_gif(clip, options) and _has_few_colors(clip, options.colors)):
            return best
        exact = self._make(clip, replace(options, lossless=True))
        best = min(exact, best, key=lambda attempt: attempt.size)
        size = clip.path.stat().st_size
        if same_plays and size < best.size:
            layers = GifLayers(clip.path, MAX_FRAME_PIXELS)
            best.made.tally.make_exact(layers.sizes)
            return Attempt(best.made._replace(size=size), io.BytesIO(layers.copy()), True)
        return best

    def fit(self, plain: Attempt, most: int, fixed_rate: bool, fixed_width: bool) -> Attempt:
        """The best GIF of at most `most` bytes. It searches along the settings of `_lowered`."""
        if plain.size <= most:
            return plain
        clip, options, tally, _ = plain.made
        start = Settings(
            options.quality, Fraction(tally.rate).limit_denominator(1001), clip.size[0]
        )
        aim, spent, best = math.log(most * _AIMED_SHARE), 1.0, None
        sizes, tried = {0.0: math.log(plain.size)}, {start: plain.size}
        while True:
            cut = _next_cut(sizes, aim)
            settings = _lowered(start, cut, fixed_rate, fixed_width)
            cost = _READING + (1 - _READING) * (
                settings.rate / start.rate * (settings.width / start.width) ** 2
            )
            if best and (spent + cost > _RUNS or settings in tried):
                return best
            if settings not in tried:
                attempt = self._make_lowered(plain.made, start, settings)
                spent, tried[settings] = spent + cost, attempt.size
                if attempt.size <= most and not (best and best.size > attempt.size):
                    best = attempt
                else:
                    attempt.file.close()
            sizes[cut] = math.log(tried[settings])
            if best and best.size >= _LEAST_SHARE * most:
                return best
            if not best and settings == _lowered(start, math.inf, fixed_rate, fixed_width):
                raise InputError(_too_large(most, min(tried.values()), fixed_rate, fixed_width))

    def _make_lowered(self, plain: Made, start: Settings, settings: Settings) -> Attempt:
        clip = plain.clip
        if settings.rate != start.rate:
            clip = clip.replace(rate=settings.rate)
        if settings.width != start.width:
            clip = clip.replace(width=settings.width)
        return self._make(clip, replace(plain.options, quality=settings.quality, lossless=False))

    def _make(self, clip: Clip, options: VideoOptions) -> Attempt:
        file = self.enter_context(tempfile.TemporaryFile(dir=self._folder))  # noqa: SIM115
        return Attempt(self._encode(clip, options, file.write), file)


def is_unedited_gif(clip: Clip, options: VideoOptions) -> bool:
    return clip.format == "gif" and not clip.edited and not options.maps_frames


def _has_few_colors(clip: Clip, colors: int) -> bool:
    frames = clip.frames(SHORTEST["gif"], binary_alpha=True)
    return colors >= MAX_COLORS or all(
        few_colors(pack(frame.pixels), colors) is not None for frame in frames
    )


def _next_cut(sizes: dict[float, float], aim: float) -> float:
    """The cut that should give the log size `aim`, from the log sizes that others gave."""
    over = max(cut for cut in sizes if sizes[cut] > aim)
    if under := [cut for cut in sizes if cut > over]:
        share = (sizes[over] - aim) / (sizes[over] - sizes[min(under)])
        return over + share * (min(under) - over)
    # Graphics hardly shrink at first, so a shallow slope is not trusted to go on.
    slope = min(max((sizes[0.0] - sizes[over]) / over, 0.6), 2) if over else 1
    return over + (sizes[over] - aim) / slope


def _lowered(start: Settings, cut: float, fixed_rate: bool, fixed_width: bool) -> Settings:
    """Settings that are forecast to lower the log of the size by `cut`.

    Quality goes first, to a fair one. Then go frame rate and width, and last all that is left.
    """
    quality, cut = _lowered_quality(start.quality, cut, _FAIR_QUALITY)
    rate, width = start.rate, start.width
    if not (fixed_rate or fixed_width):  # Every second or third frame moves evenly.
        share = math.exp(min(cut, 20) / 2 / _RATE_POWER)
        divisor = max(min(round(share), int(rate / _FAIR_RATE)), 1)
        divisor -= _RATE_POWER * math.log(divisor) > cut
        rate, cut = rate / divisor, cut - _RATE_POWER * math.log(divisor)
    if not fixed_width:
        share, cut = _lowered_share(cut, _WIDTH_POWER, _LEAST_WIDTH / width)
        width = round(width * share)
    for least_rate, least_quality in (_FAIR_RATE / 2, MIN_QUALITY), (_LEAST_RATE, MIN_QUALITY):
        if not fixed_rate:
            share, cut = _lowered_share(cut, _RATE_POWER, float(least_rate / rate))
            rate = rate if share == 1 else Fraction(round(100 * rate * share), 100)
        quality, cut = _lowered_quality(quality, cut, least_quality)
    return Settings(quality, rate, width)


def _lowered_quality(quality: int, cut: float, least: int) -> tuple[int, float]:
    """A quality, and the part of the cut that is left for other settings."""
    now, lowest = np.interp([quality, min(least, quality)], _QUALITIES, _LOG_SIZES)
    lowered = np.interp(max(now - cut, lowest), _LOG_SIZES, _QUALITIES)
    return round(lowered), max(float(cut - (now - lowest)), 0.0)


def _lowered_share(cut: float, power: float, least: float) -> tuple[float, float]:
    """The share of a setting to keep, and the part of the cut that is left for other settings."""
    taken = min(cut, -power * math.log(min(least, 1)))
    return math.exp(-taken / power), cut - taken


def _too_large(most: int, least: int, fixed_rate: bool, fixed_width: bool) -> str:
    remedies = ["a shorter --duration", "fewer --colors"]
    remedies += ["a lower --fps"] * fixed_rate + ["a smaller --width"] * fixed_width
    return (
        f"no GIF of this clip fits in {show_size(most)}; the smallest is {show_size(least)}."
        f" Try {', '.join(remedies[:-1])} or {remedies[-1]}"
    )

"""When frames are shown. Times are exact fractions of a second, so no error builds up."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

# Matroska and WebP round times to milliseconds.
_STAMP_ERROR = Fraction(1, 1000)


@dataclass(frozen=True)
class TimedFrame:
    """A frame's time on screen, and how to get its pixels should it be kept."""

    start: Fraction
    end: Fraction
    load: Callable[[], np.ndarray]


def trim(
    frames: Iterable[TimedFrame], start: Fraction, duration: Fraction | None
) -> Iterator[TimedFrame]:
    """The part of a clip that begins at `start`, with times counted from there."""
    for frame in frames:
        begin, end = max(frame.start - start, Fraction(0)), frame.end - start
        if duration is not None and end >= duration:
            yield replace(frame, start=begin, end=duration)
            return
        if end > 0:
            yield replace(frame, start=begin, end=end)


def at_speed(frames: Iterable[TimedFrame], speed: Fraction) -> Iterator[TimedFrame]:
    return (replace(frame, start=frame.start / speed, end=frame.end / speed) for frame in frames)


def resample(frames: Iterable[TimedFrame], rate: Fraction) -> Iterator[TimedFrame]:
    """What is on screen `rate` times per second. The length is kept."""
    slack = min(_STAMP_ERROR, 1 / (2 * rate))
    number, waiting = 0, None
    for frame in frames:
        while (start := number / rate) + slack < frame.end or waiting is None:
            if waiting:
                yield replace(waiting, end=start)
            number, waiting = number + 1, replace(frame, start=start)
    if waiting:
        yield replace(waiting, end=frame.end)


class FrameDropper:
    """Drops frames until none is shown for less than `shortest`, keeping the clip's length."""

    def __init__(self, shortest: Fraction) -> None:
        self.shortest = shortest
        self.dropped = 0

    def __call__(self, frames: Iterable[TimedFrame]) -> Iterator[TimedFrame]:
        kept: list[TimedFrame] = []  # Two wait, since the last may yet prove too short.
        for frame in frames:
            start = max(frame.start, kept[-1].start + self.shortest) if kept else frame.start
            if kept and start >= frame.end:
                self.dropped += 1
                kept[-1] = replace(kept[-1], end=frame.end)
                continue
            if kept:
                kept[-1] = replace(kept[-1], end=start)
            kept.append(replace(frame, start=start))
            if len(kept) > 2:
                yield kept.pop(0)
        if kept and kept[-1].end - kept[-1].start < self.shortest:
            # The final picture is the one to keep: it stays up when the clip does not loop.
            self.dropped += len(kept) - 1
            start = kept[0].start
            kept = [replace(kept[-1], start=start, end=max(kept[-1].end, start + self.shortest))]
        yield from kept


def ticks(start: Fraction, end: Fraction, rate: int) -> int:
    """The ticks of a clock between two times. Over a clip they add up to its length."""
    half = Fraction(1, 2)
    return math.floor(end * rate + half) - math.floor(start * rate + half)

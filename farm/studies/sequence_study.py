"""The second paper's figures: the error of each frame, for the SOM and its two references."""

from dataclasses import asdict
from functools import partial
from itertools import islice, product
from pathlib import Path
from statistics import fmean
from typing import Any, get_args

import numpy as np

from farm.color.mapping import map_image
from farm.errors import InputError
from farm.media.clip import Clip
from farm.papers.baselines import minvar_palette
from farm.papers.settings import SomSettings, SomStart
from farm.papers.som import SomTracker
from farm.pools import Pool

COLORS = 16
PAPER_WIDTH = 640
SAMPLE_SIZES = (25_600, 6400, 1600)
NEIGHBOURHOODS = ((1, 2.0), (8, 4.0))  # first radius, shrink


def pan(photo: np.ndarray, width: int = 200, height: int = 150) -> list[np.ndarray]:
    """A window that snakes over `photo`, each frame overlapping the last by half."""
    lefts = range(0, photo.shape[1] - width + 1, width // 2)
    return [
        np.ascontiguousarray(photo[top : top + height, left : left + width])
        for row, top in enumerate(range(0, photo.shape[0] - height + 1, height // 2))
        for left in (lefts[::-1] if row % 2 else lefts)
    ]


def read_sequence(path: Path, count: int) -> list[np.ndarray]:
    """The first `count` frames of a clip, no wider than the paper's."""
    too_wide = next(Clip(path).frames()).pixels.shape[1] > PAPER_WIDTH
    frames = Clip(path, width=PAPER_WIDTH if too_wide else None).frames()
    shown = [frame.pixels for frame in islice(frames, count)]
    if any(pixels.shape[2] == 4 for pixels in shown):
        raise InputError(f"{path} has transparency, which the papers lack; use farm video")
    return shown


def study_sequence(frames: list[np.ndarray], seed: int, pool: Pool) -> dict[str, Any]:
    """MSE for each of `frames` (H, W, 3). `ratio` is its mean over per-frame minimum variance's."""
    palettes = [minvar_palette(frame.reshape(-1, 3), COLORS) for frame in frames]
    each = [map_image(*pair).mse for pair in zip(frames, palettes, strict=True)]
    first = [map_image(frame, palettes[0]).mse for frame in frames]
    trials = [
        SomSettings(start, samples, *neighbourhood)
        for samples, neighbourhood, start in product(
            SAMPLE_SIZES, NEIGHBOURHOODS, get_args(SomStart)
        )
    ]

    def curve(errors: list[float]) -> dict[str, Any]:
        return {"mse": errors, "ratio": fmean(errors) / fmean(each) if any(each) else None}

    followed = pool.map(partial(_follow, frames, seed), trials)
    return {
        "colors": COLORS,
        "frames": len(frames),
        "minvar_each_frame": curve(each),
        "minvar_first_frame": curve(first),
        "som": [asdict(trial) | curve(mse) for trial, mse in zip(trials, followed, strict=True)],
    }


def _follow(frames: list[np.ndarray], seed: int, settings: SomSettings) -> list[float]:
    tracker = SomTracker(COLORS, settings, seed)
    return [map_image(frame, tracker.follow(frame.reshape(-1, 3))).mse for frame in frames]

"""Palettes that follow a clip. A tracker takes each frame in turn and returns its palette."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from farm.color.clusters import ERROR, WEIGHT, WeightedColors
from farm.color.options import check_opaque
from farm.color.palette import fit_transparency, palette_from_summary
from farm.color.space import to_points, with_alpha
from farm.color.summary import Summary, summarise
from farm.color.tiles import alpha_range, read_only
from farm.papers.classic import classic_palette
from farm.papers.som import SomTracker
from farm.pools import LocalPool
from farm.video.options import VideoOptions

Tracker = Callable[[np.ndarray], np.ndarray]

EFFORT = 2
_PATIENCE = 0.08  # The share by which a palette may be worse than the next, and still stay.
_LEAST_MOVING = 0.01  # Patience grows as less of the frame moves, down to this share.
_CHANGE = 1.2  # An error that grows or falls by this factor means a new scene.
# A new colour has this many times the last frame's greatest error, and at least the second figure.
_PATCH, _LEAST_PATCH = 4.0, 40.0**2
_ENTRIES_PER_PATCH = 8


def make_tracker(options: VideoOptions) -> Tracker:
    if (fixed := options.palette) is not None:
        return lambda pixels: fit_transparency(fixed, *alpha_range(read_only(pixels)))
    if options.method == "fast":
        return SteadyTracker(options).follow
    method = "minvar" if options.method == "first" else options.method
    design: Tracker = partial(
        classic_palette, method, colors=options.colors, seed=options.seed, pool=LocalPool(1)
    )
    if method == "som":
        design = SomTracker(options.colors, options.som, options.seed).follow
    kept = None

    def follow(pixels: np.ndarray) -> np.ndarray:
        nonlocal kept
        check_opaque(pixels.shape[2] == 3, options.method)
        if kept is None or options.method != "first":
            kept = design(pixels.reshape(-1, 3))
        return kept

    return follow


class SteadyTracker:
    """The fast method, started from the last palette, which stays while it is nearly as good."""

    def __init__(self, options: VideoOptions) -> None:
        self._colors, self._metric = options.colors, options.metric
        self._looseness = options.looseness
        self._pixels = self.palette = np.empty(0)
        self._kind: tuple[bool, ...] = ()
        self._scene_error = self._worst = 0.0

    def follow(self, pixels: np.ndarray) -> np.ndarray:
        if not np.array_equal(pixels, self._pixels):
            self._pixels = pixels
            self.advance(summarise(pixels, self._metric, EFFORT))
        return self.palette

    def advance(self, summary: Summary, moving: float = 1.0) -> None:
        """Choose the next `palette`. The less of the frame is `moving`, the longer one stays."""
        design = partial(palette_from_summary, summary, self._colors, self._metric, EFFORT)
        if summary.fits(self._colors):
            self._kind, self.palette = (), design()
            return
        kind = summary.has_clear, summary.least_alpha < 255, summary.greatest_alpha < 255
        patience = 1 + _PATIENCE * self._looseness / max(moving, _LEAST_MOVING)
        judge = _Judge(summary, self._metric)
        fresh = cache(lambda: judge(design()))
        if kind == self._kind:
            old, warm = judge(self.palette), judge(design(start=self.palette))
            same_scene = 1 / _CHANGE < warm.error / (self._scene_error + 1e-9) < _CHANGE
            best = old if old.error <= patience * warm.error else judge.halfway(old, warm)
            if not same_scene or old.error > _CHANGE * warm.error:
                self._scene_error = min(warm.error, fresh().error)
                best = fresh() if fresh().error * patience < best.error else best
            best = judge.with_patches(best, _PATCH * self._worst)
        else:
            best = fresh()
            self._kind, self._scene_error = kind, best.error
        self._worst, self.palette = best.distances.max(), best.palette

    def mend(self, summary: Summary, color: np.ndarray) -> None:
        """Put an RGBA colour of this frame in the place of the entry that will be missed least."""
        if not summary.fits(self._colors):
            judge = _Judge(summary, self._metric)
            self.palette = judge.with_color(judge(self.palette), color).palette


class _Fit(NamedTuple):
    palette: np.ndarray
    points: np.ndarray
    weights: np.ndarray  # of each entry
    distances: np.ndarray  # of each cell
    error: float


class _Judge:
    """Measures palettes on one frame, and mends them with as few changes as will do."""

    def __init__(self, summary: Summary, metric: str) -> None:
        self._cells, self._metric = summary.colors, metric
        self._cloud = WeightedColors(to_points(self._cells, metric), summary.weights)

    def __call__(self, palette: np.ndarray) -> _Fit:
        points = to_points(palette, self._metric)
        _, distances, totals = self._cloud.assign(points)
        weights = totals[:, WEIGHT]
        return _Fit(palette, points, weights, distances, totals[:, ERROR].sum() / weights.sum())

    def halfway(self, old: _Fit, new: _Fit) -> _Fit:
        """Move only the entries that gain more than most, since each move makes pixels flicker."""
        shifts = np.square(new.points - old.points).sum(axis=1)
        moved = shifts * new.weights > (shifts * new.weights).mean()
        return self(np.where(moved[:, None], new.palette, old.palette))

    def with_patches(self, fit: _Fit, far: float) -> _Fit:
        """Give colours further than `far` from all entries those that will be missed least."""
        for _ in range(len(fit.palette) // _ENTRIES_PER_PATCH):
            if fit.distances.max() <= max(far, _LEAST_PATCH):
                break
            fit = self.with_color(fit, self._cells[fit.distances.argmax()].round())
        return fit

    def with_color(self, fit: _Fit, color: np.ndarray) -> _Fit:
        """Put a colour in the place of the entry that will be missed least."""
        apart = np.square(fit.points[:, None] - fit.points).sum(axis=2)
        np.fill_diagonal(apart, np.inf)
        loss = (fit.weights + 1) * apart.min(axis=1)
        loss[with_alpha(fit.palette)[:, 3] == 0] = np.inf
        palette = fit.palette.copy()
        palette[loss.argmin()] = color[: palette.shape[1]]
        return self(palette)

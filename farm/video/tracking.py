"""Palettes that follow a clip. A tracker takes each frame in turn and returns its palette."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from farm.color.clusters import ERROR, WEIGHT, WeightedColors
from farm.color.mapping import map_image
from farm.color.options import DEFAULT_DITHER, check_opaque
from farm.color.palette import fit_transparency, palette_from_summary
from farm.color.space import to_points, with_alpha
from farm.color.summary import Summary, summarise
from farm.color.tiles import alpha_range, read_only
from farm.kernels.screen import BLOCK, worst_block
from farm.papers.classic import classic_palette
from farm.papers.som import SomTracker
from farm.pools import LocalPool
from farm.video.options import VideoOptions
from farm.video.planes import pack

Tracker = Callable[[np.ndarray], np.ndarray]

EFFORT = 2
_PATIENCE = 0.08  # The share by which a palette may be worse than the next, and still stay.
_LEAST_MOVING = 0.05  # Patience grows as less of the frame moves, down to this share.
_CHANGE = 1.2  # An error that grows or falls by this factor means a new scene.
# A new colour has this many times the last frame's greatest error, and at least the second figure.
_PATCH, _LEAST_PATCH = 4.0, 40.0**2
_ENTRIES_PER_PATCH = 8
_FEW_PIXELS = 50_000  # In a larger frame, a quarter of the pixels give the local means.
_NOISE = 1.5  # In levels. A frame whose local means have moved no further keeps its palette.
# A comparison with a still image is slow, so a local error that passed one is accepted again. It
# gets a margin, in levels, which lapses by so much with each frame.
_MARGIN, _LAPSE = 2.5, 0.5
_MENDS = 2  # The entries that may be replaced, before the whole palette is.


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
    """The fast method, started from the last palette, which stays while it is nearly as good.

    If `limit` is given, nearly as good also means that no local mean is more than so many levels
    further off than the worst one is in a still image made from the frame.
    """

    def __init__(self, options: VideoOptions, limit: float | None = None) -> None:
        self._colors, self._metric, self._limit = options.colors, options.metric, limit
        self._looseness, self._patience = options.looseness, 1.0
        self._pixels = self._palette = np.empty(0)
        self._judged = np.empty(0, np.int32)  # The packed frame for which the palette was chosen.
        self._kind: tuple[bool, ...] = ()
        self._scene_error = self._worst = self._accepted = 0.0

    def follow(self, pixels: np.ndarray) -> np.ndarray:
        if not np.array_equal(pixels, self._pixels):
            moving = 1.0
            if self._limit is not None and pixels.shape == self._pixels.shape:
                # A GIF repaints every pixel of an entry that changes, even where nothing has moved.
                moving = max(np.mean(pixels[::7, ::7] != self._pixels[::7, ::7]), _LEAST_MOVING)
            self._pixels, self._patience = pixels, 1 + _PATIENCE * self._looseness / moving
            self._palette = self._next(summarise(pixels, self._metric, EFFORT))
        return self._palette

    def _next(self, summary: Summary) -> np.ndarray:
        design = partial(palette_from_summary, summary, self._colors, self._metric, EFFORT)
        if summary.fits(self._colors):
            self._kind = ()
            return design()
        kind = summary.has_clear, summary.least_alpha < 255, summary.greatest_alpha < 255
        if self._limit is not None:
            frame = pack(self._pixels)
            if kind == self._kind and worst_block(frame, self._judged, BLOCK)[0] <= _NOISE:
                return self._palette
            before, self._judged = self._judged, frame
        judge = _Judge(summary, self._metric)
        fresh = cache(lambda: judge(design()))
        if kind == self._kind:
            old, warm = judge(self._palette), judge(design(start=self._palette))
            same_scene = 1 / _CHANGE < warm.error / (self._scene_error + 1e-9) < _CHANGE
            best = old if old.error <= self._patience * warm.error else judge.halfway(old, warm)
            if not same_scene or old.error > _CHANGE * warm.error:
                self._scene_error, self._accepted = min(warm.error, fresh().error), 0.0
                best = fresh() if fresh().error * self._patience < best.error else best
            best = judge.with_patches(best, _PATCH * self._worst)
        else:
            best = fresh()
            self._kind, self._scene_error, self._accepted = kind, best.error, 0.0
        if self._limit is not None:
            # What has passed with this palette, and has not changed, need not be judged again.
            passed = frame == before if best.palette is self._palette else None
            best = self._within_limit(judge, best, design, self._limit, passed)
        self._worst = best.distances.max()
        return best.palette

    def _within_limit(
        self,
        judge: _Judge,
        best: _Fit,
        design: Callable[..., np.ndarray],
        limit: float,
        passed: np.ndarray | None,
    ) -> _Fit:
        """The palette that changes least among those that keep the local means."""
        stride = 1 if self._judged.size < _FEW_PIXELS else 2
        pixels = np.ascontiguousarray(self._pixels[::stride, ::stride])
        worst = partial(_worst_local_error, pixels, self._metric, BLOCK // stride)
        passed = None if passed is None else passed[::stride, ::stride]
        error, color = worst(best.palette, passed)
        self._accepted -= _LAPSE
        if error <= max(limit, self._accepted):
            return best
        still = judge(design(dither=DEFAULT_DITHER))
        allowed = worst(still.palette)[0] + limit
        for _ in range(_MENDS):
            if error <= allowed:
                break
            best = judge.with_color(best, color)
            error, color = worst(best.palette, passed)
        if error > allowed or best.error > _CHANGE * self._patience * still.error:
            best, error = still, allowed - limit
        self._accepted = min(error + _MARGIN, allowed)
        return best


def _worst_local_error(
    pixels: np.ndarray,
    metric: str,
    side: int,
    palette: np.ndarray,
    passed: np.ndarray | None = None,
) -> tuple[float, np.ndarray]:
    """The most that the mean of a block is off in any channel, and that block's worst colour."""
    shown = pack(palette).take(map_image(pixels, palette, metric, DEFAULT_DITHER).indices)
    source = pack(pixels)
    if passed is not None:
        shown[passed] = source[passed]
    error, y, x = worst_block(source, shown, side)
    return error, source[y, x : x + 1].view(np.uint8)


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

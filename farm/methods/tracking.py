"""Palettes that follow a clip. A tracker takes each frame's pixels in turn and returns a palette."""

from collections.abc import Callable
from functools import partial

import numpy as np

from farm.errors import InputError
from farm.methods.clusters import ERROR, WEIGHT, Cloud
from farm.methods.palette import palette_from_summary
from farm.methods.space import to_points
from farm.methods.summary import Summary, summarise
from farm.methods.video_options import VideoOptions
from farm.pools import LocalPool

Tracker = Callable[[np.ndarray], np.ndarray]

EFFORT = 2
_PATIENCE = 0.08  # The share by which a palette may be worse than the next, and still stay.
_CHANGE = 1.2  # An error that grows or falls by this factor means a new scene.
_PATCH = 4.0  # So many times the last frame's greatest error means a new colour.


def make_tracker(options: VideoOptions) -> Tracker:
    if options.method == "fast":
        return _SteadyTracker(options).follow
    from farm.methods.classic import classic_palette
    from farm.methods.som import SomTracker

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


def check_opaque(opaque: bool, method: str) -> None:
    if not opaque:
        raise InputError(f"the method {method} cannot keep transparency; use the method fast")


class _SteadyTracker:
    """The fast method, started from the last palette, which stays while it is nearly as good."""

    def __init__(self, options: VideoOptions) -> None:
        self._colors, self._metric = options.colors, options.metric
        self._patience = 1 + _PATIENCE * options.looseness
        self._pixels = self._palette = np.empty(0)
        self._kind: tuple[bool, ...] = ()
        self._scene_error = self._worst = 0.0

    def follow(self, pixels: np.ndarray) -> np.ndarray:
        if not np.array_equal(pixels, self._pixels):
            self._pixels, self._palette = (
                pixels,
                self._next(summarise(pixels, self._metric, EFFORT)),
            )
        return self._palette

    def _next(self, summary: Summary) -> np.ndarray:
        design = partial(palette_from_summary, summary, self._colors, self._metric, EFFORT)
        if summary.fits(self._colors):
            self._kind = ()
            return design()
        cloud = Cloud(to_points(summary.colors, self._metric), summary.weights)

        def judge(palette: np.ndarray) -> tuple[float, float]:
            _, distances, totals = cloud.assign(to_points(palette, self._metric))
            return totals[:, ERROR].sum() / totals[:, WEIGHT].sum(), distances.max()

        kind = summary.has_clear, summary.least_alpha < 255, summary.greatest_alpha < 255
        if kind != self._kind:
            self._kind, palette = kind, design()
            self._scene_error, self._worst = judge(palette)
            return palette
        warm = design(start=self._palette)
        (old_error, worst), (error, _) = judge(self._palette), judge(warm)
        new_color, self._worst = worst > _PATCH * self._worst, worst
        same_scene = 1 / _CHANGE < error / (self._scene_error + 1e-9) < _CHANGE
        if new_color or not same_scene or old_error > _CHANGE * error:
            fresh = design()
            fresh_error, fresh_worst = judge(fresh)
            self._scene_error = min(error, fresh_error)
            if fresh_error * self._patience < error or fresh_worst * _PATCH < worst:
                self._worst = fresh_worst
                return fresh
        return self._palette if old_error <= self._patience * error else warm

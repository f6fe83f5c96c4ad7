"""The options of `farm video` and `quantize_frames`. Light enough for `--help` to import."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from farm.color.options import DEFAULT_EFFORT, METHODS, check_options
from farm.errors import InputError, check_whole
from farm.papers.settings import SomSettings

if TYPE_CHECKING:
    import numpy as np

VIDEO_METHODS = (*METHODS, "first")
MIN_QUALITY, DEFAULT_QUALITY, MAX_QUALITY = 1, 80, 100
# So few colours are asked for as a look, so the screen of a GIF never shows more.
MOST_SCREEN_COLORS = 32


@dataclass(frozen=True)
class VideoOptions:
    colors: int
    method: str
    metric: str
    dither: float | None  # None lets the palette's error decide.
    quality: int
    seed: int
    som: SomSettings
    palette: np.ndarray | None = None  # A fixed one, K x 3|4.
    lossless: bool = False  # Show each frame of a GIF exactly, wherever 255 colours allow it.

    @property
    def looseness(self) -> float:
        """0 at the best quality, 1 at the default, and about 5 at the worst."""
        return (MAX_QUALITY - self.quality) / (MAX_QUALITY - DEFAULT_QUALITY)

    @property
    def roughness(self) -> float:
        """0 down to quality 50, and about 2.5 at the worst, where size is all that matters."""
        return max(self.looseness - 2.5, 0)

    @property
    def drift(self) -> float:
        """The levels by which a local mean may move, for each reason that the painter has."""
        return 1.5 + 2 * max(self.looseness, 0.5) + 2 * self.roughness**2

    @property
    def bound(self) -> float:
        """The levels by which the worst local mean may exceed that of a still image."""
        return 2 * self.drift + 1

    @property
    def limits_screen(self) -> bool:
        """Must the painter keep the whole screen of a GIF to `colors`?"""
        return self.colors <= MOST_SCREEN_COLORS and not (self.maps_frames or self.lossless)

    @property
    def maps_frames(self) -> bool:
        """Is each frame of a GIF mapped to a palette before it is painted?"""
        return self.method != "fast" or self.palette is not None


def video_options(
    colors: int = 256,
    method: str = "fast",
    metric: str | None = None,
    dither: float | None = None,
    seed: int = 0,
    quality: int | None = None,
    som: SomSettings | None = None,
) -> VideoOptions:
    """Refuse wrong options, and fill in the method's defaults."""
    if method not in VIDEO_METHODS:
        raise InputError(f"method must be one of {', '.join(VIDEO_METHODS)}, not {method!r}")
    still_method = "minvar" if method == "first" else method
    metric, strength = check_options(colors, still_method, metric, dither, seed, DEFAULT_EFFORT)
    if som is not None and method != "som":
        raise InputError(f"the settings of the map apply to the method som, not {method}")
    if quality is None:  # The papers' methods are left as they are published.
        quality = DEFAULT_QUALITY if method == "fast" else MAX_QUALITY
    check_whole("quality", quality, MIN_QUALITY, MAX_QUALITY)
    return VideoOptions(
        int(colors),
        method,
        metric,
        None if dither is None and method == "fast" else strength,
        int(quality),
        seed,
        som or SomSettings(),
    )

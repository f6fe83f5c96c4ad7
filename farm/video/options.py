"""The options of `farm video` and `quantize_frames`. Light enough for `--help` to import."""

from dataclasses import dataclass

from farm.color.options import DEFAULT_EFFORT, METHODS, check_options
from farm.errors import InputError, check_whole
from farm.papers.settings import SomSettings

VIDEO_METHODS = (*METHODS, "first")
MIN_QUALITY, DEFAULT_QUALITY, MAX_QUALITY = 1, 80, 100


@dataclass(frozen=True)
class VideoOptions:
    colors: int
    method: str
    metric: str
    dither: float | None  # None lets the palette's error decide.
    looseness: float  # 0 at the best quality, 1 at the default, and about 5 at the worst.
    seed: int
    som: SomSettings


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
        (MAX_QUALITY - quality) / (MAX_QUALITY - DEFAULT_QUALITY),
        seed,
        som or SomSettings(),
    )

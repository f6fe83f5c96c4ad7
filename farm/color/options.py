"""The quantizer's options and their checks. Light enough for `--help` to import."""

from numbers import Real

from farm.errors import InputError, check_whole

METHODS = ("fast", "two-layer", "lvq", "lbg", "histogram", "minvar", "som")
METRICS = ("perceptual", "rgb")
PATTERNS = ("diffuse", "ordered")
MIN_QUALITY, MAX_QUALITY = 1, 100
MIN_COLORS, MAX_COLORS = 2, 256
MIN_EFFORT, DEFAULT_EFFORT, MAX_EFFORT = 1, 4, 10
DEFAULT_DITHER = 0.8
FIXED_PALETTE_DITHER = 1.0  # Any less would tint the colours that the palette has to mix.


def check_options(
    colors: int,
    method: str,
    metric: str | None,
    dither: float | None,
    seed: int,
    effort: int,
    *,
    fixed_palette: bool = False,
    quality: int | None = None,
    pattern: str = "diffuse",
) -> tuple[str, float]:
    """Refuse wrong options, and return the metric and the dither with the method's defaults."""
    check_whole("colors", colors, MIN_COLORS, MAX_COLORS)
    check_whole("effort", effort, MIN_EFFORT, MAX_EFFORT)
    check_whole("seed", seed, 0, 2**63 - 1)
    if method not in METHODS:
        raise InputError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
    if metric is None:
        metric = "perceptual" if method == "fast" else "rgb"
    if metric not in METRICS:
        raise InputError(f"metric must be {' or '.join(METRICS)}, not {metric!r}")
    if pattern not in PATTERNS:
        raise InputError(f"pattern must be {' or '.join(PATTERNS)}, not {pattern!r}")
    if quality is not None:
        check_whole("quality", quality, MIN_QUALITY, MAX_QUALITY)
        if fixed_palette:
            raise InputError("quality chooses the number of colours, so it cannot have a palette")
        if method != "fast":
            raise InputError(f"quality needs the method fast, not {method}")
    if dither is None and method != "fast" and pattern == "diffuse":
        dither = 0.0
    elif dither is None:
        dither = FIXED_PALETTE_DITHER if fixed_palette else DEFAULT_DITHER
    if not (isinstance(dither, Real) and 0 <= dither <= 1):
        raise InputError(f"dither must be a number from 0 to 1, not {dither!r}")
    return metric, float(dither)


def check_opaque(opaque: bool, method: str) -> None:
    if not opaque:
        raise InputError(f"the method {method} cannot keep transparency; use the method fast")

"""What `--quality` means to the painter.

The constants were fitted to the clips named in docs/benchmarks/video.md, at the default quality
and for a palette of the usual error. A coarser one needs more dither, and hides more flicker.
"""

import math

import numpy as np

from farm.kernels.lzw import MAX_COST
from farm.kernels.paint import Costs
from farm.kernels.shortlists import LEAST_CELL_SIDE
from farm.video.options import VideoOptions
from farm.video.patches import MAX_COLORS

_LEVEL_SQUARED = 36  # On the painter's axes.
_USUAL_ERROR, _USUAL_PIXELS = 12.0, 150_000
_TOLERANCE = 320.0  # The squared error in fine detail, for one frame, that saving a code is worth.
_SMOOTH = 0.1  # The share of that in a smooth area.
_NEARLY_EXACT = 0.15  # Graphics that the palette holds better than this would only be speckled.
_CALM = 1.2  # What changing a still pixel costs, against the same error for one frame.
_GAIN = 2.1  # A resting pixel is refined if that gains this many times the palette's error.
_STEADY = 2.0  # With few colours, a still pixel changes if that gains so many times their error.
_DITHER = 0.38  # The share of a small error that is passed on.
_CELL = 4.0  # Pixels this many typical errors apart choose among the same eight colours.
# Diffusion that only goes downwards makes stripes once the error is above this many levels.
_STRIPED = 10.0
_MOST_FAVOUR = MAX_COST // 2  # More for holding a pixel would overflow the encoder's keys.


def palette_size(options: VideoOptions) -> int:
    """The most colours of a patch. At low quality, fewer make for longer strings."""
    return min(options.colors, round(MAX_COLORS / 3.6**options.roughness))


def patch_costs(options: VideoOptions, error: float, pixels: int) -> Costs:
    """The costs for frames of so many pixels, and a palette with this mean squared error."""
    looseness, roughness, dither = options.looseness, options.roughness, options.dither
    coarseness = min(max(error / _USUAL_ERROR, 0.1), 4)
    # An exact palette gets no tolerance, except below the default quality.
    spared = min(looseness, 1) ** 2 * max(1 - error / _NEARLY_EXACT, 0)
    tolerance = _TOLERANCE * (looseness**2 - spared) / coarseness**0.175
    # Small frames are shown enlarged, and their bytes matter less.
    tolerance *= math.sqrt(min(pixels / _USUAL_PIXELS, 1))
    if dither is None:
        dither = _DITHER * coarseness**0.175 / (1 + roughness)
    # Refining takes a second palette, which must not undo the saving of a smaller one.
    gain = _GAIN * (MAX_COLORS / palette_size(options)) ** 0.6
    costs = {
        "tolerance": tolerance * _LEVEL_SQUARED,
        "smooth": _SMOOTH + roughness / 4,
        "calm": _CALM * min(looseness, 1) / math.sqrt(coarseness),
        "steady": _STEADY * error * _LEVEL_SQUARED * min(looseness, 1) * options.limits_screen,
        "gain": gain * error * _LEVEL_SQUARED + tolerance,
        "limit": options.drift,
        "dither": dither,
        "dropped": options.drift if options.dither is None else math.inf,
        "max_error": max(16, 2 * math.sqrt(error)),
        "pattern": 1.5 * dither * max(math.sqrt(error) - _STRIPED, 0) / (1 + 2 * roughness),
        "cell": max(_CELL * math.sqrt(error * _LEVEL_SQUARED), LEAST_CELL_SIDE),
    }
    for name in ("steady", "gain"):
        costs[name] = min(costs[name], _MOST_FAVOUR)
    return Costs(**{name: np.float32(value) for name, value in costs.items()})

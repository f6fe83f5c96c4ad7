"""The papers' methods and baselines by name, at the papers' settings."""

import numpy as np

from farm.papers import baselines
from farm.papers.lvq import single_layer_palette, to_palette
from farm.papers.settings import SomSettings, TwoLayerSettings
from farm.papers.som import SomTracker
from farm.papers.two_layer import two_layer_palette
from farm.pools import Pool


def classic_palette(
    method: str, pixels: np.ndarray, colors: int, seed: int, pool: Pool
) -> np.ndarray:
    """At most `colors` distinct colours (K, 3) for `pixels` (N, 3)."""
    settings = TwoLayerSettings(colors=colors, seed=seed)
    match method:
        case "two-layer":
            return two_layer_palette(pixels, settings, pool)[0]
        case "lvq":
            return single_layer_palette(pixels, settings)
        case "som":
            return to_palette(SomTracker(colors, SomSettings(), seed).follow(pixels))
        case "lbg":
            return baselines.lbg_palette(pixels, colors)
        case "histogram":
            return baselines.histogram_palette(pixels, colors)
        case "minvar":
            return baselines.minvar_palette(pixels, colors)
    raise ValueError(f"{method} is not one of the papers' methods")

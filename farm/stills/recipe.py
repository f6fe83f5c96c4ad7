"""The settings that shape an output, and their digest, which its stamp holds."""

import hashlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from farm.color.options import DEFAULT_EFFORT, MAX_COLORS, check_options
from farm.media.stamp import DIGEST_BYTES

if TYPE_CHECKING:
    import numpy as np


@dataclass(frozen=True, eq=False, kw_only=True)
class Recipe:
    """The settings as the user gave them. None stands for the method's own."""

    kind: str = "png"  # or gif
    colors: int = MAX_COLORS
    method: str = "fast"
    metric: str | None = None
    dither: float | None = None
    effort: int = DEFAULT_EFFORT
    seed: int = 0
    quality: int | None = None
    pattern: str = "diffuse"
    shared: bool = False  # whether `palette` is, or will be, made from all the inputs
    palette: np.ndarray | None = None

    @property
    def srgb(self) -> bool:
        """Whether a colour profile is converted rather than kept."""
        return self.kind == "gif" or self.shared or self.palette is not None

    def metric_and_dither(self) -> tuple[str, float]:
        """These two with their defaults filled in. Refuses settings that are wrong."""
        return check_options(
            *(self.colors, self.method, self.metric, self.dither, self.seed, self.effort),
            fixed_palette=self.palette is not None and not self.shared,
            quality=self.quality,
            pattern=self.pattern,
        )

    def digest(self) -> bytes:
        """Version 2. It leaves defaults out, so a new setting or default outdates no output."""
        plain = Recipe(method=self.method, shared=self.shared, palette=self.palette)
        defaults = plain._values() | {"method": "fast", "shared": False, "palette": None}
        changed = {key: value for key, value in self._values().items() if value != defaults[key]}
        return _digest({"version": 2, **changed})

    def first_digest(self) -> bytes | None:
        """Version 1, which release 0.1.0 wrote, with that release's fields and defaults."""
        if self.quality is not None or self.pattern != "diffuse":
            return None
        metric, dither = ("perceptual", 0.8) if self.method == "fast" else ("rgb", 0.0)
        same = ("kind", "colors", "method", "effort", "seed", "srgb")
        return _digest(
            {key: getattr(self, key) for key in same}
            | {"metric": self.metric or metric}
            | {"dither": dither if self.dither is None else float(self.dither)}
            | {"palette": self.palette is None or self.palette.tolist()}
        )

    def _values(self) -> dict[str, Any]:
        metric, dither = self.metric_and_dither()
        palette = None if self.palette is None else self.palette.tolist()
        return vars(self) | {"metric": metric, "dither": dither, "palette": palette}


def _digest(settings: dict[str, Any]) -> bytes:
    return hashlib.sha256(repr(sorted(settings.items())).encode()).digest()[:DIGEST_BYTES]

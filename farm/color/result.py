"""What every method returns."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np
    from PIL import Image

    from farm.media.profile import Metadata


@dataclass(frozen=True, eq=False)
class Quantized:
    """A palette image.

    `indices` is H x W uint8. `palette` is K x 3 uint8, or K x 4 when there is transparency. `mse`
    is the squared error per pixel, summed over R, G and B; with transparency it is the mean of the
    errors over black and over white. `metadata` holds the source's colour profile, if it had one.
    """

    indices: "np.ndarray" = field(repr=False)
    palette: "np.ndarray" = field(repr=False)
    mse: float
    metadata: "Metadata | None" = field(default=None, repr=False)

    def to_pil(self) -> "Image.Image":
        """A Pillow image of mode P."""
        from farm.media.indexed import to_pil

        return to_pil(self.indices, self.palette, self.metadata)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a PNG or a GIF, by the name's suffix. An existing file is replaced atomically."""
        from farm.media.indexed import save_indexed

        save_indexed(Path(path), self.indices, self.palette, self.metadata)

"""What every method returns."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import numpy as np
lazy from PIL import Image

from farm.color.options import DEFAULT_EFFORT, MAX_EFFORT, MIN_EFFORT
from farm.errors import InputError, check_whole
from farm.files import write_file
from farm.media import indexed
from farm.media.names import output_format
from farm.media.profile import Metadata
from farm.pools import Pool

# libdeflate's level at each effort. From 10 it searches for the best parse, which is far slower.
_DEFLATE_LEVELS = (2, 4, 5, 6, 6, 7, 7, 10, 11, 12)


@dataclass(frozen=True, eq=False)
class Quantized:
    """A palette image.

    `indices` is H x W uint8. `palette` is K x 3 uint8, or K x 4 when there is transparency. `mse`
    is the squared error per pixel, summed over R, G and B; with transparency it is the mean of the
    errors over black and over white. `metadata` holds the source's colour profile, if it had one.
    `quality` is the quality that was reached, if one was asked for. `keep_order` says that a file
    must hold the palette as it is, because the user chose it.
    """

    indices: np.ndarray = field(repr=False)
    palette: np.ndarray = field(repr=False)
    mse: float
    metadata: Metadata | None = field(default=None, repr=False)
    quality: float | None = None
    keep_order: bool = field(default=False, repr=False)

    def to_pil(self) -> Image.Image:
        """A Pillow image of mode P."""
        return indexed.to_pil(self.indices, self.palette, self.metadata)

    def to_bytes(
        self, format: str = "png", *, effort: int = DEFAULT_EFFORT, pool: Pool | None = None
    ) -> bytes:
        """A PNG or a GIF file. More `effort` makes a PNG smaller; a large one can use a `pool`."""
        level = _DEFLATE_LEVELS[check_whole("effort", effort, MIN_EFFORT, MAX_EFFORT) - 1]
        kind = str(format).lower()
        if kind == "gif":
            return indexed.encode_gif(self.indices, self.palette, self.metadata)
        if kind != "png":
            raise InputError(f"format must be png or gif, not {format!r}")
        mapper = pool.map if pool else map
        return indexed.encode_png(
            self.indices, self.palette, self.metadata, level, mapper, self.keep_order
        )

    def save(self, path: str | os.PathLike[str] | BinaryIO, format: str | None = None) -> None:
        """Write to a path, atomically, or to a binary file object, which is left open.

        Without a `format`, the name's suffix decides; a file object with no such name gets a PNG.
        """
        if isinstance(path, str | os.PathLike):
            write_file(Path(path), self.to_bytes(format or output_format(Path(path))))
        elif hasattr(path, "write"):
            named_gif = str(getattr(path, "name", "")).lower().endswith(".gif")
            path.write(self.to_bytes(format or ("gif" if named_gif else "png")))
        else:
            raise InputError(f"save needs a path or a binary file, not {type(path).__name__}")

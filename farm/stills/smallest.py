"""The smallest PNG of a result, for asset folders: a file is shrunk once and served many times."""

import deflate
import numpy as np

from farm.color.options import DEFAULT_EFFORT, MAX_EFFORT
from farm.color.result import Quantized
from farm.media.chunks import png_head
from farm.media.indexed import metadata_chunks, still_png
from farm.media.profile import Metadata
from farm.pools import Pool

_MOST_THOROUGH_PIXELS = 1 << 22  # The best compression takes about a second for these.
_MOST_DIRECT_PIXELS = 128 * 128  # In a larger image the palette is a small share of the bytes.
_COLOR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}  # by the number of channels


def smallest_png(result: Quantized, effort: int, pool: Pool) -> bytes:
    if effort >= DEFAULT_EFFORT and result.indices.size <= _MOST_THOROUGH_PIXELS:
        effort = MAX_EFFORT
    indexed = result.to_bytes("png", effort=effort, pool=pool)
    if result.keep_order or result.indices.size > _MOST_DIRECT_PIXELS:
        return indexed
    return min(indexed, _without_palette(result), key=len)


def _without_palette(result: Quantized) -> bytes:
    """The same pixels as grey or RGB. A palette is not compressed, and can be most of an icon."""
    palette, shape = result.palette, result.indices.shape
    metadata = result.metadata or Metadata()
    if (palette[:, :3] == palette[:, :1]).all() and not metadata.icc:  # an RGB profile
        palette = palette[:, ::3]
    rows = palette[result.indices].reshape(shape[0], -1)
    # No filter: with so few colours, whole pixels repeat more often than their differences do.
    data = deflate.zlib_compress(np.pad(rows, ((0, 0), (1, 0))), 12)
    chunks = metadata_chunks(metadata, result.indices.size)
    return still_png(png_head(shape, 8, _COLOR_TYPES[palette.shape[1]], chunks), data)

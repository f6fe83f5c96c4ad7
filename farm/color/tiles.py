"""Images cut into tiles of whole rows. The cuts depend on the image alone, never on the pool."""

from collections.abc import Callable, Iterator

import numpy as np

from farm.pools.base import Pool


def tile_rows(
    pixels: np.ndarray, tile_pixels: int, multiple: int = 1, less: int = 0
) -> list[slice]:
    """Runs of rows of about `tile_pixels`, each `less` rows short of a multiple of `multiple`."""
    height, width = pixels.shape[:2]
    rows = -(-tile_pixels // (width * multiple)) * multiple - less
    return [slice(top, min(top + rows, height)) for top in range(0, height, rows)]


def map_tiles[Item, Result](
    task: Callable[[Item], Result], tiles: list[Item], pool: Pool | None
) -> Iterator[Result]:
    """Run a task on each tile. A lone tile is not worth sending to the pool."""
    return pool.map(task, tiles) if pool and len(tiles) > 1 else map(task, tiles)


def kernel_pixels(tile: np.ndarray) -> np.ndarray:
    """A tile as kernels take it: contiguous, read-only and of at least four bytes."""
    if tile.size == 3:
        tile = np.append(tile, np.uint8(255)).reshape(1, 1, 4)
    return read_only(np.ascontiguousarray(tile))


def read_only(array: np.ndarray) -> np.ndarray:
    """A view for a kernel. Writable and read-only arrays would each compile one of their own."""
    view = array.view()
    view.flags.writeable = False
    return view


def alpha_range(pixels: np.ndarray) -> tuple[int, int]:
    """The least and the greatest alpha."""
    if pixels.shape[2] == 3:
        return 255, 255
    if pixels.strides[2] != 1:
        return int(pixels[..., 3].min()), int(pixels[..., 3].max())
    packed = pixels.view("<u4")  # Several times faster than every fourth byte.
    return int(packed.min()) >> 24, int(packed.max()) >> 24

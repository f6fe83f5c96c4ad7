"""What moves between frames, what will last, and what the screen then shows.

Frames are rows of R, G, B bytes, H x 3W. A screen is H x W packed colours, red in the lowest byte.
"""

import numpy as np

from kernels.jit import helper, kernel

RUN = 32  # Pixels are left alone in runs of this many, since scattered holes cost bytes.
LIFE_UNIT = 32  # A life is counted in this many parts of a frame.
MAX_LIFE = 5 * LIFE_UNIT
_SURVIVAL = np.float32(1 - LIFE_UNIT / MAX_LIFE)
_HALF_LIFE_MOTION = np.float32(3.0)  # The squared motion that a painted colour half survives.
_STALE = np.float32(60.0)  # The squared error at which a pixel is as likely as not to be repainted.
_MASKING = 0.05  # How much each level of contrast with its neighbour hides a pixel's error.
_COARSE_CELLS = 1 << 12
SPARE_SAMPLES = _COARSE_CELLS + 4


@helper
def levels(row: np.ndarray, x: np.uint64) -> tuple[np.int32, np.int32, np.int32]:
    at = np.uint64(3) * x
    return np.int32(row[at]), np.int32(row[at + np.uint64(1)]), np.int32(row[at + np.uint64(2)])


@helper
def unpack(color: np.int32) -> tuple[np.int32, np.int32, np.int32]:
    return np.int32(color & 255), np.int32(color >> 8 & 255), np.int32(color >> 16 & 255)


@helper
def _error(row: np.ndarray, x: np.uint64, color: np.int32) -> np.int32:
    (red, green, blue), (r, g, b) = levels(row, x), unpack(color)
    dr, dg, db = np.int32(red - r), np.int32(green - g), np.int32(blue - b)
    return np.int32(dr * dr + dg * dg + db * db)


@kernel
def measure_motion(before: np.ndarray, after: np.ndarray, motion: np.ndarray) -> None:
    """Fill H x W `motion` with the largest change of any channel."""
    steps = np.empty(before.shape[1], np.uint8)
    for y in range(len(motion)):
        old, new, moved = before[y], after[y], motion[y]
        for at in range(np.uint64(len(steps))):
            steps[at] = max(old[at], new[at]) - min(old[at], new[at])
        for x in range(np.uint64(len(moved))):
            red, green, blue = levels(steps, x)
            moved[x] = max(red, green, blue)


@kernel
def expect_life(motion: np.ndarray, later: np.ndarray, life: np.ndarray) -> None:
    """How long a colour painted now would stay right, from the next frame's motion and life."""
    for y in range(len(life)):
        moved, then, now = motion[y], later[y], life[y]
        for x in range(np.uint64(len(now))):
            step = np.float32(moved[x])
            survival = _SURVIVAL * _HALF_LIFE_MOTION / (_HALF_LIFE_MOTION + step * step)
            now[x] = np.int32(np.float32(then[x]) * survival + np.float32(LIFE_UNIT + 0.5))


@kernel
def find_active(motion: np.ndarray, active: np.ndarray) -> tuple[int, int, int, int]:
    """Mark the runs in which anything moved; return their top, bottom, left and right in pixels."""
    height, width = motion.shape
    top, bottom, left, right = height, 0, width, 0
    for y in range(height):
        for run in range(active.shape[1]):
            start, stop = run * RUN, min(run * RUN + RUN, width)
            moved = np.uint8(0)
            if stop - start == RUN:  # A fixed count becomes one vector.
                for x in range(RUN):
                    moved |= motion[y, np.uint64(start + x)]
            else:
                for x in range(start, stop):
                    moved |= motion[y, x]
            active[y, run] = moved != 0
            if moved:
                top, bottom, left, right = min(top, y), y + 1, min(left, start), max(right, stop)
    return top, bottom, left, right


@kernel
def sample_stale(
    frame: np.ndarray,
    screen: np.ndarray,
    life: np.ndarray,
    active: np.ndarray,
    period: int,
    samples: np.ndarray,
) -> int:
    """Fill N x 4 `samples` with colours that may be repainted and their weights; return how many.

    One active pixel in `period` is taken, and one from each cell of a coarse grid of colours that
    those missed, so that a small patch of a distinct colour is not.
    """
    height, width = screen.shape
    cells = np.empty(RUN, np.uint32)
    example, taken = np.full(_COARSE_CELLS, -1, np.int32), np.zeros(_COARSE_CELLS, np.bool_)
    count = skip = 0
    for y in range(height):
        row = frame[y]
        for run in range(active.shape[1]):
            if not active[y, run]:
                continue
            start, size = run * RUN, min(RUN, width - run * RUN)
            for x in range(np.uint64(size)):
                red, green, blue = levels(row, np.uint64(start) + x)
                cells[x] = (red & 240) << 4 | green & 240 | blue >> 4
            for x in range(np.uint64(size)):
                example[cells[x]] = y * width + start + np.int64(x)
            while skip < size:
                _take(row, screen[y], life[y], np.uint64(start + skip), period, samples[count])
                taken[cells[skip]] = True
                # Uneven steps do not fall into step with a pattern in the picture.
                count, skip = count + 1, skip + period + (count * 7 % 3 - 1) * (period > 1)
            skip -= size
    for cell in range(_COARSE_CELLS):
        if example[cell] >= 0 and not taken[cell]:
            y, x = divmod(example[cell], width)
            _take(frame[y], screen[y], life[y], np.uint64(x), (period + 1) // 2, samples[count])
            count += 1
    return count


@helper
def _take(
    row: np.ndarray, shown: np.ndarray, life: np.ndarray, x: np.uint64, area: int, out: np.ndarray
) -> None:
    error = np.float32(_error(row, x, shown[x]) + 1)
    out[0], out[1], out[2] = levels(row, x)
    out[3] = area * life[x] * (error / (error + _STALE) if shown[x] else 1.0)
    r, g, b = levels(row, np.uint64(max(np.int64(x) - 1, 0)))
    out[3] /= 1 + _MASKING * min(abs(r - out[0]) + abs(g - out[1]) + abs(b - out[2]), 60)


@helper
def show_row(
    indices: np.ndarray, colors: np.ndarray, painted: np.ndarray, shown: np.ndarray
) -> None:
    """Two loops through the scratch row `painted`, since one would branch on every pixel."""
    for x in range(np.uint64(len(indices))):
        painted[x] = colors[indices[x]]
    for x in range(np.uint64(len(indices))):
        shown[x] = painted[x] | shown[x] & ~(painted[x] >> 31)


@kernel
def show_patch(
    indices: np.ndarray, top: int, left: int, colors: np.ndarray, screen: np.ndarray
) -> None:
    """Paint H x W indices on the screen. A colour of 0 leaves the pixel as it is."""
    height, width = indices.shape
    painted = np.empty(width, np.int32)
    for y in range(height):
        show_row(indices[y], colors, painted, screen[top + y, left : left + width])


@helper
def pack_row(row: np.ndarray, packed: np.ndarray) -> None:
    for x in range(np.uint64(len(packed))):
        red, green, blue = levels(row, x)
        packed[x] = red | green << 8 | blue << 16 | -1 << 24


@kernel
def show_frame(frame: np.ndarray, screen: np.ndarray) -> None:
    for y in range(len(screen)):
        pack_row(frame[y], screen[y])


@kernel
def screen_error(frame: np.ndarray, screen: np.ndarray) -> int:
    """The summed squared difference between a frame and the screen."""
    total = 0
    for y in range(len(screen)):
        row, shown = frame[y], screen[y]
        for x in range(np.uint64(len(shown))):
            total += _error(row, x, shown[x])
    return total

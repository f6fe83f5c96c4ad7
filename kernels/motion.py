"""What moves between frames, what will last, and what the screen then shows.

Frames are rows of R, G, B bytes, H x 3W. A screen is H x W packed colours, red in the lowest byte.
"""

from typing import Any

import numpy as np

from farm.kernels.jit import helper, kernel

Column = Any  # An np.uint64: an unsigned index spares the test for a negative one.

RUN = 32  # Pixels are left alone in runs of this many, since scattered holes cost bytes.
LIFE_UNIT = 32  # A life is counted in this many parts of a frame.
RESTING = 255  # The life of a pixel whose whole run has come to rest.
REST_FRAMES = 16  # How long it is taken to last.
_SURVIVAL = np.float32(5 / 6)  # Except at rest, no life is longer than 6 frames.
_HALF_LIFE = np.float32(24)  # The squared change of the source that a painted colour half survives.
_HALF = np.float32(0.5)
_STALE = np.float32(60.0)  # The squared error at which a pixel is as likely as not to be repainted.
_MASKING = 0.05  # How much each level of contrast with its neighbour hides a pixel's error.
_COARSE_CELLS = 1 << 12
SPARE_SAMPLES = _COARSE_CELLS + 4


@helper
def _levels(row: np.ndarray, x: Column) -> tuple[np.int32, np.int32, np.int32]:
    at = np.uint64(3) * x
    return np.int32(row[at]), np.int32(row[at + np.uint64(1)]), np.int32(row[at + np.uint64(2)])


@helper
def _float_levels(row: np.ndarray, x: Column) -> tuple[np.float32, np.float32, np.float32]:
    red, green, blue = _levels(row, x)
    return np.float32(red), np.float32(green), np.float32(blue)


@helper
def _error(row: np.ndarray, x: Column, color: np.int32) -> Any:
    red, green, blue = _levels(row, x)
    r, g, b = color & 255, color >> 8 & 255, color >> 16 & 255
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
            red, green, blue = _levels(steps, x)
            moved[x] = max(red, green, blue)


@kernel
def look_ahead(
    frame: np.ndarray,
    motion: np.ndarray,
    noise: int,
    next_aim: np.ndarray,
    next_life: np.ndarray,
    aim: np.ndarray,
    life: np.ndarray,
) -> None:
    """Find how long a colour painted now would stay right, and the best colour for that time.

    That `aim` is a mean over the frames to come, so it lacks their noise and leads their drift.
    `motion` is that from this frame to the next, and more than `noise` of it is never averaged.
    """
    for y in range(len(life)):
        row, moved, later, out = frame[y], motion[y], next_aim[y], aim[y]
        then, now = next_life[y], life[y]
        for x in range(np.uint64(len(now))):
            (red, green, blue), (r, g, b) = _float_levels(row, x), _float_levels(later, x)
            dr, dg, db = r - red, g - green, b - blue
            survival = _SURVIVAL * _HALF_LIFE / (_HALF_LIFE + dr * dr + dg * dg + db * db)
            rest = np.float32(then[x]) * survival
            whole = rest + np.float32(LIFE_UNIT)
            now[x] = np.int32(whole + _HALF)
            # A pixel that stands quite still has no noise, and must not hint at what comes later.
            share = rest / whole if (moved[x] > 0) & (moved[x] <= noise) else np.float32(0)
            at = np.uint64(3) * x
            out[at] = np.int32(red + dr * share + _HALF)
            out[at + np.uint64(1)] = np.int32(green + dg * share + _HALF)
            out[at + np.uint64(2)] = np.int32(blue + db * share + _HALF)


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
                red, green, blue = _levels(row, np.uint64(start) + x)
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
    row: np.ndarray, shown: np.ndarray, life: np.ndarray, x: Column, area: int, out: np.ndarray
) -> None:
    error = np.float32(_error(row, x, shown[x]) + 1)
    out[0], out[1], out[2] = _levels(row, x)
    lasts = REST_FRAMES * LIFE_UNIT if life[x] == RESTING else life[x]
    out[3] = area * lasts * (error / (error + _STALE) if shown[x] else 1.0)
    r, g, b = _levels(row, x - np.uint64(x > 0))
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
        red, green, blue = _levels(row, x)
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

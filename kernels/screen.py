"""The screen of a GIF: what it shows, and where that has to change.

It is packed like the frames of `kernels.motion`. A pixel that has been cleared loses its alpha and
keeps its colour, so that it can be painted much as it was.
"""

import numpy as np

from farm.kernels.jit import helper, kernel
from farm.kernels.motion import (
    LIFE_UNIT,
    OPAQUE,
    REST_FRAMES,
    RESTING,
    RUN,
    differences,
)

STILL = 2  # A source that moves by no more than this hides no change of the output.
BLOCK = 8  # The side of the squares over which a local mean is taken.
# Flags in a map of motion: the local mean on screen is off; a resting pixel may be refined.
DRIFTED, REFINED = 128, 64
_STALE = np.float32(60.0)  # The squared error at which a pixel is as likely as not to be repainted.
_MASKING = 0.05  # How much each level of contrast with its neighbour hides a pixel's error.
_COARSE_CELLS = 1 << 12
SPARE_SAMPLES = _COARSE_CELLS + 4
_SLOT_BITS, _SCRAMBLE = 12, 0x9E3779B1


@helper
def _error(a: np.int32, b: np.int32) -> np.int32:
    dr, dg, db = differences(a, b)
    return np.int32(dr * dr + dg * dg + db * db)


@kernel
def mark_stale(
    frame: np.ndarray, screen: np.ndarray, limit: float, watched: np.ndarray, motion: np.ndarray
) -> None:
    """Add to `motion` what is wrong on screen, though the source may hardly have moved.

    That is each pixel that is missing, and each `watched` one in a block whose still pixels put
    its mean off by more than `limit` levels in some channel.
    """
    height, width = screen.shape
    # Red and blue are summed side by side, in 16 bits each.
    outer, green = np.empty(width, np.int32), np.empty(width, np.int32)
    flags = np.empty(width, np.uint8)
    for top in range(0, height, BLOCK):
        bottom = min(top + BLOCK, height)
        outer[:], green[:] = 0, 0
        for y in range(top, bottom):
            row, shown, moved = frame[y], screen[y], motion[y]
            for x in range(np.uint64(width)):
                still = np.int32(-np.int32(moved[x] <= STILL) & row[x] >> 31)
                outer[x] += (row[x] & still & 0xFF00FF) - (shown[x] & still & 0xFF00FF)
                green[x] += (row[x] & still & 0xFF00) - (shown[x] & still & 0xFF00)
        for left in range(0, width, BLOCK):
            right, outers, greens = min(left + BLOCK, width), 0, 0
            for x in range(np.uint64(left), np.uint64(right)):
                outers, greens = outers + outer[x], greens + green[x]
            reds = np.int64(np.int16(outers))
            drift = max(abs(int(reds)), abs(greens >> 8), abs(outers - int(reds) >> 16))
            flag = DRIFTED * (drift > limit * (bottom - top) * (right - left))
            for x in range(np.uint64(left), np.uint64(right)):
                flags[x] = flag
        for y in range(top, bottom):
            row, shown, watch, moved = frame[y], screen[y], watched[y], motion[y]
            for x in range(np.uint64(width)):
                missing = np.uint8((row[x] & ~shown[x]) < 0)
                moved[x] = max(moved[x], missing) | flags[x] * np.uint8(watch[x] > 0)


@kernel
def worst_window(frame: np.ndarray, screen: np.ndarray) -> tuple[float, int, int]:
    """The greatest error of a local mean in any channel, and the top and left of its window.

    A window is a block at any place, cut to a frame that is smaller. Clear pixels have no error.
    """
    height, width = screen.shape
    rows, columns = min(BLOCK, height), min(BLOCK, width)
    sums = np.zeros((3, width + BLOCK), np.int32)  # Down each column of the windows.
    errors = np.empty(width - columns + 1, np.int32)
    worst = top = left = 0
    for y in range(height):
        _add_errors(frame[y], screen[y], np.int32(1), sums)
        if y >= rows:
            _add_errors(frame[y - rows], screen[y - rows], np.int32(-1), sums)
        if y < rows - 1:
            continue
        errors[:] = 0
        largest = np.int32(0)
        for channel in sums:
            for x in range(np.uint64(len(errors))):
                total = np.int32(0)
                for step in range(BLOCK):
                    total = np.int32(total + channel[x + np.uint64(step)])
                errors[x] = max(errors[x], np.int32(abs(total)))
                largest = max(largest, errors[x])
        if largest > worst:
            worst, top, left = int(largest), y + 1 - rows, int(errors.argmax())
    return worst / (rows * columns), top, left


@helper
def _add_errors(row: np.ndarray, shown: np.ndarray, sign: np.int32, sums: np.ndarray) -> None:
    for channel in range(3):
        shift, totals = np.int32(8 * channel), sums[channel]
        for x in range(np.uint64(len(row))):
            error = np.int32((row[x] >> shift & 255) - (shown[x] >> shift & 255))
            totals[x] += np.int32(error * sign) & row[x] >> 31


@kernel
def sample_stale(
    frame: np.ndarray,
    screen: np.ndarray,
    life: np.ndarray,
    active: np.ndarray,
    period: int,
    colors: np.ndarray,
    weights: np.ndarray,
) -> int:
    """Fill `colors` with some that may be repainted, and `weights` with theirs; return how many.

    One active pixel in `period` is taken, and one from each cell of a coarse grid of colours that
    those missed, so that a small patch of a distinct colour is not missed.
    """
    height, width = screen.shape
    cells = np.empty(RUN, np.uint32)
    example, taken = np.full(_COARSE_CELLS + 1, -1, np.int32), np.zeros(_COARSE_CELLS, np.bool_)
    count = skip = 0
    for y in range(height):
        row = frame[y]
        for run in range(active.shape[1]):
            if not active[y, run]:
                continue
            start, size = run * RUN, min(RUN, width - run * RUN)
            for x in range(np.uint64(size)):
                color = row[np.uint64(start) + x]
                cell = (color & 240) << 4 | color >> 8 & 240 | color >> 20 & 15
                cells[x] = cell if color else _COARSE_CELLS
            for x in range(np.uint64(size)):
                example[cells[x]] = y * width + start + np.int64(x)
            while skip < size:
                if row[start + skip]:
                    colors[count] = row[start + skip]
                    weights[count] = period * _weight(frame, screen, life, y, start + skip)
                    taken[cells[skip]] = True
                    count += 1
                # Uneven steps do not fall into step with a pattern in the picture.
                skip += period + (count % 3 - 1) * (period > 1)
            skip -= size
    for cell in range(_COARSE_CELLS):
        if example[cell] >= 0 and not taken[cell]:
            y, x = divmod(example[cell], width)
            colors[count] = frame[y, x]
            weights[count] = (period + 1) // 2 * _weight(frame, screen, life, y, x)
            count += 1
    return count


@helper
def _weight(frame: np.ndarray, screen: np.ndarray, life: np.ndarray, y: int, x: int) -> np.float32:
    error = np.float32(_error(frame[y, x], screen[y, x]) + 1)
    frames = REST_FRAMES if life[y, x] == RESTING else life[y, x] / LIFE_UNIT
    dr, dg, db = differences(frame[y, x], frame[y, max(x - 1, 0)])
    masking = 1 + _MASKING * min(int(abs(dr) + abs(dg) + abs(db)), 60)
    return np.float32(frames * (error / (error + _STALE) if screen[y, x] < 0 else 1.0) / masking)


@helper
def _slot(slots: np.ndarray, color: np.int32) -> np.uint64:
    """Where a hash table has a colour, or the empty place for it."""
    slot = np.uint64(np.uint32(color * _SCRAMBLE) >> 32 - _SLOT_BITS)
    while slots[slot] != color and slots[slot] != 0:
        slot = (slot + np.uint64(1)) & np.uint64(len(slots) - 1)
    return slot


@kernel
def list_colors(pixels: np.ndarray, colors: np.ndarray) -> int:
    """Put the colours of N opaque or clear `pixels` into `colors`, in the order of first use.

    Returns how many are opaque, or -1 as soon as they do not fit.
    """
    slots, count, last = np.zeros(1 << _SLOT_BITS, np.int32), 0, np.int32(0)
    for color in pixels:
        if color == last:
            continue
        slot, last = _slot(slots, color), color
        if slots[slot] != color:
            if count == len(colors):
                return -1
            slots[slot] = colors[count] = color
            count += 1
    return count


@kernel
def look_up(pixels: np.ndarray, colors: np.ndarray, indices: np.ndarray) -> None:
    """Find N `pixels` in up to 255 opaque `colors`. The others get the index after the last."""
    slots = np.zeros(1 << _SLOT_BITS, np.int32)
    found = np.full(1 << _SLOT_BITS, len(colors), np.uint8)
    for index in range(len(colors)):
        slot = _slot(slots, colors[index])
        slots[slot], found[slot] = colors[index], index
    for at in range(np.uint64(len(pixels))):
        indices[at] = found[_slot(slots, pixels[at])]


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


@kernel
def retire(colors: np.ndarray, screen: np.ndarray) -> None:
    """Take each pixel that shows one of these few colours for missing."""
    for y in range(len(screen)):
        shown = screen[y]
        for color in colors:
            for x in range(np.uint64(len(shown))):
                shown[x] &= ~OPAQUE if shown[x] == color else np.int32(-1)


@kernel
def screen_error(frame: np.ndarray, screen: np.ndarray) -> int:
    """The squared difference from a frame, summed over its opaque pixels."""
    total = 0
    for y in range(len(screen)):
        row, shown = frame[y], screen[y]
        for x in range(np.uint64(len(shown))):
            total += _error(row[x], shown[x]) & row[x] >> 31
    return total

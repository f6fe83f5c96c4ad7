"""What moves between frames, and how long a colour will last.

A frame is H x W packed colours: red in the lowest byte and alpha, 0 or 255, in the highest. An
opaque pixel is thus negative, and a clear one is 0. Indices are unsigned, which spares the test
for a negative one.
"""

import numpy as np

from farm.kernels.jit import helper, kernel

OPAQUE = np.int32(-1 << 24)
RUN = 32  # Pixels are left alone in runs of this many, since scattered holes cost bytes.
MAX_MOTION = 63  # The two bits above are flags; see `kernels.screen`.
LIFE_UNIT = 32  # A life is counted in this many parts of a frame.
RESTING = 255  # The life of a pixel whose whole run has come to rest.
REST_FRAMES = 16  # How long such a pixel is taken to last.
_SURVIVAL = np.float32(5 / 6)  # Except at rest, no life is longer than 6 frames.
_HALF_LIFE = np.float32(24)  # The squared change of the source that a painted colour half survives.
_HALF = np.float32(0.5)


@helper
def levels(color: np.int32) -> tuple[np.int32, np.int32, np.int32]:
    return np.int32(color & 255), np.int32(color >> 8 & 255), np.int32(color >> 16 & 255)


@helper
def differences(a: np.int32, b: np.int32) -> tuple[np.int32, np.int32, np.int32]:
    (red, green, blue), (r, g, b) = levels(a), levels(b)
    return np.int32(red - r), np.int32(green - g), np.int32(blue - b)


@kernel
def pack_rgb(rgb: np.ndarray, packed: np.ndarray) -> None:
    """3N bytes as N opaque colours."""
    for pixel in range(np.uint64(len(packed))):
        at = np.uint64(3) * pixel
        red, green, blue = rgb[at], rgb[at + np.uint64(1)], rgb[at + np.uint64(2)]
        packed[pixel] = np.int32(red) | np.int32(green) << 8 | np.int32(blue) << 16 | OPAQUE


@kernel
def measure_motion(before: np.ndarray, after: np.ndarray, motion: np.ndarray) -> None:
    """Fill H x W `motion` with the largest change of any channel, up to MAX_MOTION."""
    steps = np.empty(before.shape[1], np.int32)
    step_bytes = steps.view(np.uint8)
    for y in range(len(motion)):
        old, new, moved = before[y].view(np.uint8), after[y].view(np.uint8), motion[y]
        for at in range(np.uint64(len(step_bytes))):
            step_bytes[at] = max(old[at], new[at]) - min(old[at], new[at])
        for x in range(np.uint64(len(moved))):
            red, green, blue = levels(steps[x])
            largest = max(np.uint8(red), np.uint8(green), np.uint8(blue), np.uint8(steps[x] >> 24))
            moved[x] = min(largest, np.uint8(MAX_MOTION))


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
            red, green, blue = levels(row[x])
            steps = differences(later[x], row[x])
            dr, dg, db = np.float32(steps[0]), np.float32(steps[1]), np.float32(steps[2])
            survival = _SURVIVAL * _HALF_LIFE / (_HALF_LIFE + dr * dr + dg * dg + db * db)
            rest = np.float32(then[x]) * survival
            whole = rest + np.float32(LIFE_UNIT)
            now[x] = np.int32(whole + _HALF)
            # A pixel that stands quite still has no noise, and must not hint at what comes later.
            share = rest / whole if (moved[x] > 0) & (moved[x] <= noise) else np.float32(0)
            red = np.int32(np.float32(red) + dr * share + _HALF)
            green = np.int32(np.float32(green) + dg * share + _HALF)
            blue = np.int32(np.float32(blue) + db * share + _HALF)
            out[x] = red | green << 8 | blue << 16 | row[x] & OPAQUE


@kernel
def find_active(motion: np.ndarray, active: np.ndarray) -> None:
    """Mark the runs in which anything moved."""
    height, width = motion.shape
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


@kernel
def mark_runs(runs: np.ndarray, bits: int, plane: np.ndarray) -> None:
    """Set `bits` in each byte of an H x W plane that lies in one of the marked `runs`."""
    for y in range(len(plane)):
        row = plane[y]
        for run in range(runs.shape[1]):
            if runs[y, run]:
                for x in range(np.uint64(run * RUN), np.uint64(min(run * RUN + RUN, len(row)))):
                    row[x] |= bits

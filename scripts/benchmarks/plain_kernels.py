"""The two hottest kernels in plain numba, to show what explicit vectors gain.

They take opaque points and the perceptual metric only. The dither has the same cache as the real
one, but leaves out its repeats and exact colours, which favours it.
"""

import numpy as np
from numba import njit

from farm.kernels import color, dither
from farm.kernels.lloyd import RELAXATION

plain = njit(error_model="numpy", fastmath=True)


@plain
def nearest(codebook, x, y, z):
    """The distance above the index in one integer: the form of argmin that LLVM vectorises."""
    best = np.int32(0x7FFFFFFF)
    for entry in range(np.uint64(codebook.shape[1])):
        dx, dy, dz = codebook[0, entry] - x, codebook[1, entry] - y, codebook[2, entry] - z
        bits = np.float32(dx * dx + dy * dy + dz * dz).view(np.int32)
        best = min(best, np.int32(bits & -1024 | np.int32(entry)))
    return best & 1023, np.int32(best).view(np.float32)


@plain
def lloyd_steps(planes, codebook, with_alpha, steps, labels, distances, totals):
    for step in range(steps):
        totals[:] = 0
        for at in range(planes.shape[1]):
            label, distance = nearest(codebook, planes[0, at], planes[1, at], planes[2, at])
            labels[at], distances[at], weight = label, distance, planes[4, at]
            for axis in range(4):
                totals[label, axis] += weight * planes[axis, at]
            totals[label, 4] += weight
            totals[label, 5] += weight * distance
        length = RELAXATION if step < steps - 1 else 1.0
        for centre in range(len(totals)):
            for axis in range(4 if totals[centre, 4] else 0):
                mean = totals[centre, axis] / totals[centre, 4]
                codebook[axis, centre] += length * (mean - codebook[axis, centre])


_LINEAR = np.polyval([*color.LINEAR_LIGHT, 0], np.arange(256))
_ROOTS = np.cbrt(np.arange(4200) / 4096 + color.CONE_BIAS) - color.MID_GREY


@plain
def to_point(red, green, blue):
    red, green, blue = _LINEAR[red] * 4096, _LINEAR[green] * 4096, _LINEAR[blue] * 4096
    cones, axes = color.CONES, color.CONE_AXES
    a = _ROOTS[np.uint32(cones[0, 0] * red + cones[0, 1] * green + cones[0, 2] * blue)]
    b = _ROOTS[np.uint32(cones[1, 0] * red + cones[1, 1] * green + cones[1, 2] * blue)]
    c = _ROOTS[np.uint32(cones[2, 0] * red + cones[2, 1] * green + cones[2, 2] * blue)]
    return axes[0, 0] * (a + b), axes[1, 0] * (a - b), axes[2, 0] * (a + b) + axes[2, 2] * c


@plain
def diffuse(pixels, codebook, slot_bits, settings, spaced, indices):
    keys, answers = np.full(1 << slot_bits, -1, np.int32), np.zeros(1 << slot_bits, np.uint8)
    below = np.zeros((2, pixels.shape[1] + 2, 3), np.float32)
    cell, aim, strength = settings[dither.CELL], settings[dither.AIM], settings[dither.STRENGTH]
    for row in range(pixels.shape[0]):
        here, under = below[row & 1], below[~row & 1]
        under[:] = 0
        for at in range(pixels.shape[1]):
            point = to_point(pixels[row, at, 0], pixels[row, at, 1], pixels[row, at, 2])
            x = point[0] + aim * here[at + 1, 0]
            y = point[1] + aim * here[at + 1, 1]
            z = point[2] + aim * here[at + 1, 2]
            key = int(x / cell + 512) | int(y / cell + 512) << 10 | int(z / cell + 512) << 20
            slot = np.uint32((key * 0x1E3779B1 & 0xFFFFFFFF) >> 32 - slot_bits)
            if keys[slot] != key:
                found = nearest(codebook, np.float32(x), np.float32(y), np.float32(z))[0]
                keys[slot], answers[slot] = key, found
            entry = indices[row, at] = answers[slot]
            limit = spaced[entry, 3] * settings[dither.LIMIT]
            for axis in range(3):
                error = point[axis] + here[at + 1, axis] - spaced[entry, axis]
                error = min(max(error, -limit), limit) * strength / 16
                here[at + 2, axis] += 7 * error
                under[at, axis] += 3 * error
                under[at + 1, axis] += 5 * error
                under[at + 2, axis] += error


def map_dithered(pixels, codebook, perceptual, with_alpha, slot_bits, settings, spaced, *rest):
    diffuse(pixels, codebook, slot_bits, settings, spaced, rest[-1])

"""Packed pixels, and the spaces in which a colour is a point and error is squared distance.

A packed pixel has red in its lowest byte and alpha in its highest. A point is (x, y, z, alpha):
x runs from dark to light, and the three are measured from mid-grey and multiplied by the opacity.
Squared distance is then the mean of the errors seen over a black and over a white background.
"""

import numpy as np

from farm.kernels.jit import kernel
from farm.kernels.lanes import (
    LANES,
    Lanes,
    float_bits,
    fma,
    from_float_bits,
    gather,
    lane_helper,
    lane_numbers,
    load,
    load_quads,
    load_triples,
    maximum,
    minimum,
    spread,
    store,
    to_float,
    to_int,
    where,
)

# RGB is turned so that x lies near the grey axis, which makes boxes round photographs' colours
# tight. The rows are orthogonal and 11 long, and an eighth of a whole number is exact in a float.
RGB_AXES = np.array([[6, 7, 6], [9, -6, -2], [2, 6, -9]]) / 8
RGB_UNIT = 11 / 8  # The length of one level of a channel.
OPAQUE = float(
    np.float32(127.5 * 3**0.5 * RGB_UNIT)
)  # The alpha of an opaque point: half the distance from black to white.

# The perceptual space is JPEG XL's XYB: cube roots of three cone responses, then opponent axes.
CONES = np.array([[0.30, 0.622, 0.078], [0.23, 0.692, 0.078], [0.2434, 0.2048, 0.5518]])
CONE_BIAS = 0.0038
MID_GREY = 0.5787  # Half way between the cube roots of black and of white.
_LIGHT, _RED_GREEN, _BLUE_YELLOW = 720.0, 5600.0, 500.0
CONE_AXES = np.array(
    [
        [_LIGHT / 2, _LIGHT / 2, 0],
        [_RED_GREEN / 2, -_RED_GREEN / 2, 0],
        [-_BLUE_YELLOW / 2, -_BLUE_YELLOW / 2, _BLUE_YELLOW],
    ]
)
# sRGB's curve as a polynomial without a constant, highest power first: a table would need gathers.
LINEAR_LIGHT = np.array([-0.19893, 0.69035, 0.45936, 0.04922]) / 255.0 ** np.arange(4, 0, -1)


@lane_helper
def visible(packed: Lanes) -> Lanes:
    """Packed pixels with 0 for all that are fully transparent, whatever colour they hide."""
    return where(packed >> 24 == 0, 0, packed)


@lane_helper
def read_pixels(pixels: np.ndarray, rows: Lanes, columns: Lanes) -> Lanes:
    """Packed pixels of a contiguous H x W x 3|4 image of four bytes or more."""
    at = (rows * pixels.shape[1] + columns) * pixels.shape[2]
    if pixels.shape[2] == 4:
        return visible(gather(pixels, at))
    # The spare byte is the one before the pixel, so that the last pixel reads nothing past the end.
    packed = gather(pixels, maximum(at - 1, 0))
    return where(at == 0, packed, packed >> 8) | (255 << 24)


@lane_helper
def read_run(pixels: np.ndarray, first: int) -> Lanes:
    """Packed pixels in reading order from the `first` on. Past the end, the last one repeats."""
    last = pixels.shape[0] * pixels.shape[1] - 1
    if first + LANES > last:
        return read_pixels(pixels, spread(0), minimum(lane_numbers() + first, last))
    if pixels.shape[2] == 4:
        return visible(load_quads(pixels, 4 * first))
    return load_triples(pixels, 3 * first) | (255 << 24)


@lane_helper
def channel(packed: Lanes, number: int) -> Lanes:
    return to_float((packed >> 8 * number) & 255)


@lane_helper
def _mix(row: np.ndarray, a: Lanes, b: Lanes, c: Lanes, offset: float) -> Lanes:
    return fma(a, row[0], fma(b, row[1], fma(c, row[2], offset)))


@lane_helper
def _linear(level: Lanes) -> Lanes:
    curve = fma(level, LINEAR_LIGHT[0], LINEAR_LIGHT[1])
    return fma(fma(curve, level, LINEAR_LIGHT[2]), level, LINEAR_LIGHT[3]) * level


@lane_helper
def _cube_root(value: Lanes) -> Lanes:
    """Newton's steps towards value ** (-1/3), from a guess made by dividing the exponent."""
    inverse = from_float_bits(to_int(fma(to_float(float_bits(value)), -1 / 3, 0x54A21D2A)))
    third = value * (-1 / 3)
    for _ in range(3):
        inverse *= fma(third * inverse, inverse * inverse, 4 / 3)
    return value * inverse * inverse


@lane_helper
def to_point(red: Lanes, green: Lanes, blue: Lanes, perceptual: bool) -> tuple[Lanes, Lanes, Lanes]:
    """The x, y and z of opaque colours, from levels of 0 to 255."""
    if not perceptual:
        a, b, c = red - 127.5, green - 127.5, blue - 127.5
        axes = RGB_AXES
    else:
        red, green, blue = _linear(red), _linear(green), _linear(blue)
        a = _cube_root(_mix(CONES[0], red, green, blue, CONE_BIAS)) - MID_GREY
        b = _cube_root(_mix(CONES[1], red, green, blue, CONE_BIAS)) - MID_GREY
        c = _cube_root(_mix(CONES[2], red, green, blue, CONE_BIAS)) - MID_GREY
        axes = CONE_AXES
    return _mix(axes[0], a, b, c, 0.0), _mix(axes[1], a, b, c, 0.0), _mix(axes[2], a, b, c, 0.0)


@lane_helper
def _faded(x: Lanes, y: Lanes, z: Lanes, alpha: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    opacity = alpha / 255
    return x * opacity, y * opacity, z * opacity, opacity * OPAQUE


@lane_helper
def packed_to_point(
    packed: Lanes, perceptual: bool, with_alpha: bool
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    x, y, z = to_point(channel(packed, 0), channel(packed, 1), channel(packed, 2), perceptual)
    return _faded(x, y, z, channel(packed, 3)) if with_alpha else (x, y, z, spread(OPAQUE))


@lane_helper
def rgb_error(source: Lanes, output: Lanes, with_alpha: bool) -> Lanes:
    """The squared RGB error of packed pixels: with alpha, its mean over black and white."""
    error = spread(0.0)
    if with_alpha:
        before, after = channel(source, 3) / 255, channel(output, 3) / 255
        for number in range(3):
            step = (channel(source, number) - 127.5) * before
            step -= (channel(output, number) - 127.5) * after
            error = fma(step, step, error)
        error = fma(before - after, (before - after) * (3 * 127.5**2), error)
    else:
        for number in range(3):
            step = channel(source, number) - channel(output, number)
            error = fma(step, step, error)
    return error


@kernel
def convert_planes(planes: np.ndarray, perceptual: bool) -> None:
    """Turn 4 x N levels of red, green, blue and alpha into points. N is a multiple of LANES."""
    size = planes.shape[1]
    for at in range(0, size, LANES):
        red, green, blue = load(planes, at), load(planes, size + at), load(planes, 2 * size + at)
        x, y, z = to_point(red, green, blue, perceptual)
        x, y, z, alpha = _faded(x, y, z, load(planes, 3 * size + at))
        store(planes, at, x)
        store(planes, size + at, y)
        store(planes, 2 * size + at, z)
        store(planes, 3 * size + at, alpha)

"""Colours from another colour space to the screen's, by way of linear light."""

import numpy as np

from farm.kernels.jit import kernel

# The share of the screen's white up to which HDR light is shown as it is.
KNEE = 0.5
# The luminance of BT.2020's red, green and blue.
LUMINANCE = (0.2627, 0.678, 0.0593)


@kernel
def convert_colors(
    samples: np.ndarray,
    light: np.ndarray,
    gains: np.ndarray,
    matrix: np.ndarray,
    peak: float,
    levels: np.ndarray,
    colors: np.ndarray,
) -> None:
    """Fill `colors` (N x 3 uint8) from `samples` (N x 3 uint16).

    `light` gives each sample's linear light. If there are `gains`, a pixel is multiplied by the
    one for its luminance. `matrix` (3 x 3) changes the primaries. Light from KNEE to `peak` is
    then compressed to end at 1, and `levels` encodes it. `gains` and `levels` are indexed by the
    square root of a value from 0 to 1, which keeps dark steps fine.
    """
    zero, one, half, knee = np.float32(0), np.float32(1), np.float32(0.5), np.float32(KNEE)
    last_gain, last_level = np.float32(len(gains) - 1), np.float32(len(levels) - 1)
    for_red, for_green = np.float32(LUMINANCE[0]), np.float32(LUMINANCE[1])
    for_blue = np.float32(LUMINANCE[2])
    lift = np.float32(((1 - KNEE) / (peak - KNEE)) ** 2)
    # Blocks of pixels go through the steps one at a time, so that the arithmetic is vectorised.
    block = np.empty((3, 256), np.float32)
    places = np.empty((3, 256), np.uint32)
    reds, greens, blues = block[0], block[1], block[2]
    for first in range(0, len(samples), 256):
        given, made = samples[first : first + 256], colors[first : first + 256]
        count = len(given)
        for at in range(count):
            reds[at] = light[given[at, 0]]
            greens[at] = light[given[at, 1]]
            blues[at] = light[given[at, 2]]
        if len(gains):
            for at in range(count):
                luminance = for_red * reds[at] + for_green * greens[at] + for_blue * blues[at]
                gain = gains[np.uint32(np.sqrt(min(luminance, one)) * last_gain + half)]
                reds[at] *= gain
                greens[at] *= gain
                blues[at] *= gain
        m00, m01, m02 = matrix[0, 0], matrix[0, 1], matrix[0, 2]
        m10, m11, m12 = matrix[1, 0], matrix[1, 1], matrix[1, 2]
        m20, m21, m22 = matrix[2, 0], matrix[2, 1], matrix[2, 2]
        for at in range(count):
            red, green, blue = reds[at], greens[at], blues[at]
            reds[at] = m00 * red + m01 * green + m02 * blue
            greens[at] = m10 * red + m11 * green + m12 * blue
            blues[at] = m20 * red + m21 * green + m22 * blue
        if peak > 1:
            for at in range(count):
                # Reinhard's curve on the brightest channel. One factor for all three keeps the hue.
                brightest = max(max(reds[at], greens[at]), max(blues[at], knee))
                over = (brightest - knee) / (one - knee)
                shown = knee + (one - knee) * over * (one + over * lift) / (one + over)
                factor = shown / brightest
                reds[at] *= factor
                greens[at] *= factor
                blues[at] *= factor
        for channel in range(3):
            values, row = block[channel], places[channel]
            for at in range(count):
                root = np.sqrt(min(max(values[at], zero), one))
                row[at] = np.int32(root * last_level + half)
        for at in range(count):
            for channel in range(3):
                made[at, channel] = levels[places[channel, at]]

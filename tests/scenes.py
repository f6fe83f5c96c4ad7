"""Small made-up images for the quantizer's tests."""

import numpy as np
from PIL import Image


def noise(height, width, channels=3, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, channels), np.uint8)


def photograph(height, width, seed=0):
    """Smooth, muted colours with grain."""
    coarse = noise(9, 12, seed=seed) // 3 + noise(9, 12, 1, seed + 1) // 2 + 15
    smooth = np.asarray(Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC))
    return smooth + noise(height, width, seed=seed) // 40


def gradient(height, width):
    rows, columns = np.mgrid[:height, :width]
    planes = columns * 255 / width, 60 + rows * 100 / height, 200 - columns * 80 / width
    return np.dstack(planes).astype(np.uint8)


def with_alpha(image, alpha=255):
    if image.shape[2] == 4:
        return image
    return np.dstack([image, np.broadcast_to(alpha, image.shape[:2])]).astype(np.uint8)


def shown(result):
    return result.palette[result.indices]

"""How much an image differs from its source, by three measures of what the eye sees."""

import subprocess
import tempfile

import flip_evaluator
import numpy as np
from PIL import Image
from ssimulacra2 import compute_ssimulacra2


def butteraugli(source, result):
    """The 3-norm, for two RGB arrays. Lower is better."""
    with tempfile.TemporaryDirectory() as folder:
        words = ["butteraugli_main", *_saved(folder, source, result), "--pnorm", "3"]
        return float(subprocess.run(words, capture_output=True, check=True).stdout.split()[-1])


def flip(source, result):
    """The mean error in LDR mode. Lower is better."""
    images = (image / np.float32(255) for image in (source, result))
    return flip_evaluator.evaluate(*images, "LDR", applyMagma=False)[1]


def ssimulacra2(source, result):
    """Higher is better."""
    with tempfile.TemporaryDirectory() as folder:
        return compute_ssimulacra2(*_saved(folder, source, result))


def _saved(folder, *images):
    paths = [f"{folder}/{number}.ppm" for number in range(len(images))]
    for path, image in zip(paths, images, strict=True):
        Image.fromarray(image).save(path)
    return paths

"""The fast method's speed and squared error, beside imagequant."""

from functools import partial
from unittest.mock import patch

import imagequant
import numpy as np
import plain_kernels
from harness import best_times, geometric_mean, table
from PIL import Image
from scipy.cluster.vq import vq
from stills import image_groups, read_rgb

import farm
from farm.color.mapping import map_image
from farm.pools import LocalPool

ours = partial(farm.quantize, pool=LocalPool(1))
ours_rgb = partial(ours, metric="rgb", dither=0)


class Peer:
    """imagequant on one image, with the conversion to RGBA done beforehand."""

    def __init__(self, pixels):
        self.pixels = pixels
        self.job = Image.fromarray(pixels).convert("RGBA").tobytes(), *pixels.shape[1::-1]

    def quantize(self, dither, colors=256):
        self.result = imagequant.quantize_raw_rgba_bytes(*self.job, dither, colors)

    def relative_mse(self, result):
        """A result's error over that of the last call."""
        indices, palette = (
            np.frombuffer(self.result[0], np.uint8),
            np.reshape(self.result[1], (-1, 4)),
        )
        mse = ((palette[indices, :3] - self.pixels.reshape(-1, 3)) ** 2).sum(axis=1).mean()
        return result.mse / mse if mse or result.mse else 1.0


def api_figures(path):
    pixels = read_rgb(path)
    peer = Peer(pixels)
    rgb_s, default_s = best_times(partial(ours_rgb, pixels), partial(ours, pixels))
    dithered_s, plain_s = best_times(
        partial(peer.quantize, 1.0), partial(peer.quantize, 0.0), repeats=2
    )
    errors = [peer.relative_mse(ours_rgb(pixels))]
    peer.quantize(0.0, 32)
    errors.append(peer.relative_mse(ours_rgb(pixels, 32)))
    return rgb_s, plain_s / rgb_s, default_s, dithered_s / default_s, *errors


def spread(values, worst, digits):
    return f"{geometric_mean(values):.{digits}f} ({worst(values):.{digits}f})"


def api(groups):
    rows = []
    for name, paths in groups.items():
        rgb_s, rgb, default_s, default, *errors = zip(*map(api_figures, paths), strict=True)
        row = {"images": f"{name} ({len(paths)})", "rgb ms": 1e3 * geometric_mean(rgb_s)}
        row |= {"rgb speed": spread(rgb, min, 1), "default ms": 1e3 * geometric_mean(default_s)}
        row["default speed"] = spread(default, min, 1)
        for colors, ratios in zip((256, 32), errors, strict=True):
            row[f"MSE at {colors}"] = spread(ratios, max, 3)
        rows.append(row)
    table("One core, relative to imagequant: geometric mean (worst)", rows)


def features(groups):
    images = [read_rgb(path) for path in groups["other photos"][:6]]
    ramp = np.linspace(-60, 315, 768).clip(0, 255).astype(np.uint8)
    faded = [
        np.dstack([image, np.resize(ramp[: image.shape[1]], image.shape[:2])]) for image in images
    ]
    web = np.stack(np.meshgrid(*[np.arange(0, 256, 51)] * 3), axis=-1).reshape(-1, 3)
    cases = {f"rgb, effort {n}": (images, partial(ours_rgb, effort=n)) for n in (1, 2, 4, 7, 10)}
    cases |= {f"defaults, {n} colours": (images, partial(ours, colors=n)) for n in (256, 32, 2)}
    cases["perceptual, no dither"] = images, partial(ours, dither=0)
    cases["defaults, with alpha"] = faded, ours
    cases["defaults, fixed palette of 216"] = images, partial(ours, palette=web)
    cases["defaults, ordered pattern"] = images, partial(ours, pattern="ordered")
    cases["defaults, quality 70"] = images, partial(ours, quality=70)
    rows = []
    for name, (inputs, call) in cases.items():
        seconds = best_times(*(partial(call, image) for image in inputs), repeats=3)
        mse = geometric_mean([call(image).mse for image in inputs])
        rows.append({"case": name, "ms": 1e3 * geometric_mean(seconds), "MSE": f"{mse:.1f}"})
    table("Options, on one core and photos of 0.4 MP", rows)

    small = np.asarray(Image.fromarray(images[0]).resize((256, 256)))
    palette = ours_rgb(small).palette
    floats = small.reshape(-1, 3).astype(np.float32), palette.astype(np.float32)
    mine, scipy_s = best_times(partial(map_image, small, palette), partial(vq, *floats))
    row = {"ms": 1e3 * mine, "scipy vq, float32, ms": 1e3 * scipy_s, "speed": scipy_s / mine}
    table("Exact mapping of 256 x 256 pixels to 256 colours", [row])


def vectors(paths):
    """A whole file, from reading to its PNG, with each hot kernel replaced by a plain one."""

    def convert():
        return geometric_mean([len(ours(path).to_bytes()) for path in paths])

    def replaced(module, name):
        with patch(f"farm.color.{module}.{name}", getattr(plain_kernels, name)):
            return convert()

    cases = {
        "as shipped": convert,
        "plain Lloyd steps": partial(replaced, "clusters", "lloyd_steps"),
        "plain dither": partial(replaced, "mapping", "map_dithered"),
    }
    sizes = [call() for call in cases.values()]
    rows = [
        {"kernels": name, "ms per file": 1e3 * seconds / len(paths), "kB": size / 1000}
        for name, seconds, size in zip(cases, best_times(*cases.values()), sizes, strict=True)
    ]
    table("Explicit vectors beside plain numba", rows)


def run(options):
    groups = image_groups(options)
    api(groups)
    features(groups)
    vectors(sorted((options.data / "photos").glob("*.png"))[::6])

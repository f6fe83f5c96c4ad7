"""The fast method's speed, squared error and memory, beside imagequant and pngquant."""

import shutil
from functools import partial
from itertools import cycle, islice

import imagequant
import numpy as np
from harness import FARM, best_times, geometric_mean, run_command, table
from PIL import Image
from scipy.cluster.vq import vq
from stills import PNGQUANT, image_groups, read_rgb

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
    for colors in 64, 16:
        peer.quantize(0.0, colors)
        errors.append(peer.relative_mse(ours_rgb(pixels, colors)))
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
        for colors, ratios in zip((256, 64, 16), errors, strict=True):
            row[f"MSE at {colors}"] = spread(ratios, max, 3)
        rows.append(row)
    table("One core, relative to imagequant: geometric mean (worst)", rows)


def command(options):
    photos = sorted((options.data / "photos").glob("*.png"))
    inputs, mine, theirs = (options.scratch / name for name in ("inputs", "ours", "theirs"))
    inputs.mkdir()
    for number, path in enumerate(islice(cycle(photos), 10 if options.quick else 90)):
        shutil.copy(path, inputs / f"{number}.png")
    theirs.mkdir()
    script = f'ls | xargs -P2 -I@ "{PNGQUANT}" --force --output "{theirs}/@" @'
    commands = [*FARM, "quantize", inputs, "-o", mine, "--force"], ["sh", "-c", script]
    seconds = best_times(*(partial(run_command, words, inputs) for words in commands), repeats=2)
    sizes = [sum(path.stat().st_size for path in folder.iterdir()) for folder in (mine, theirs)]
    rows = zip(("farm quantize", "pngquant under xargs -P2"), seconds, sizes, strict=True)
    table(
        f"{len(list(inputs.iterdir()))} files of 0.4 MP, start-up included",
        ({"command": name, "s": time, "MB": size / 1e6} for name, time, size in rows),
    )


def scale(options):
    largest = max((options.data / "large").iterdir(), key=lambda path: path.stat().st_size)
    pixels, tiny = read_rgb(largest), options.scratch / "tiny.jpg"
    Image.fromarray(pixels[::50, ::50]).save(tiny)
    quantize = [*FARM, "quantize", "--force", "-o", options.scratch / "large.png"]
    idle = run_command([*quantize, tiny])
    rows = []
    for down, across in [(1, 1)] if options.quick else [(1, 1), (5, 2)]:
        image, path = np.tile(pixels, (down, across, 1)), options.scratch / "large.jpg"
        Image.fromarray(image).save(path, quality=90)
        count, usage = image.size // 3, run_command([*quantize, path])
        rgb_s, default_s = best_times(partial(ours_rgb, image), partial(ours, image), repeats=2)
        rows.append(
            {
                "MP": count / 1e6,
                "API rgb, ns a pixel": 1e9 * rgb_s / count,
                "API default, ns a pixel": 1e9 * default_s / count,
                "command s": usage.seconds,
                "command, ns a pixel": 1e9 * (usage.seconds - idle.seconds) / count,
                "command, bytes a pixel": (usage.peak_bytes - idle.peak_bytes) / count,
            }
        )
    table("Large images: the API on one core, and the command above its start-up", rows)


def features(groups):
    images = [read_rgb(path) for path in groups["other CQ100"][:6]]
    ramp = np.linspace(-60, 315, 768).clip(0, 255).astype(np.uint8)
    faded = [
        np.dstack([image, np.resize(ramp[: image.shape[1]], image.shape[:2])]) for image in images
    ]
    web = np.stack(np.meshgrid(*[np.arange(0, 256, 51)] * 3), axis=-1).reshape(-1, 3)
    cases = {f"rgb, effort {n}": (images, partial(ours_rgb, effort=n)) for n in (1, 2, 4, 7, 10)}
    cases |= {f"defaults, {n} colours": (images, partial(ours, colors=n)) for n in (256, 64, 16, 2)}
    cases["perceptual, no dither"] = images, partial(ours, dither=0)
    cases["defaults, with alpha"] = faded, ours
    cases["defaults, fixed palette of 216"] = images, partial(ours, palette=web)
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


def run(options):
    groups = image_groups(options)
    api(groups)
    features(groups)
    command(options)
    scale(options)

"""Clips in which the picture changes in the ways that a painter may miss, and their GIFs."""

import io
from fractions import Fraction

import numpy as np
from PIL import Image, ImageDraw, ImageSequence
from scenes import gradient, photograph

from farm.media.clip import Frame
from farm.media.framing import plain_pixels
from farm.pools import LocalPool
from farm.video.gif_file import GifFile
from farm.video.options import video_options
from farm.video.painted import paint_clip

HEIGHT, WIDTH, COUNT = 48, 96, 60


def _flat(rng):
    return np.full((HEIGHT, WIDTH, 3), rng.integers(0, 256, 3))


def _picture(rng):
    kind = rng.integers(3)
    if kind == 2:
        return photograph(HEIGHT, WIDTH, int(rng.integers(1000)))
    return gradient(HEIGHT, WIDTH)[..., rng.permutation(3)] if kind else _flat(rng)


def _steps(rng):
    """Up to two levels per frame, in some channels."""
    return rng.permutation([rng.choice([-2, -1, 0.3, 1, 2]), *rng.choice([-1, 0, 0, 1.5], 2)])


def fade(rng):
    start, step = _picture(rng), _steps(rng)
    return [start + step * number for number in range(COUNT)]


def fade_behind_text(rng):
    text = Image.new("L", (WIDTH, HEIGHT))
    ImageDraw.Draw(text).text((4, 8), "The End", 255, font_size=22)
    cover = np.asarray(text)[..., None] / 255
    return [frame * (1 - cover) + 255 * cover for frame in fade(rng)]


def fade_beside_detail(rng):
    frames, detail = fade(rng), photograph(HEIGHT, WIDTH + COUNT)
    for number, frame in enumerate(frames):
        frame[:16] = detail[:16, number : number + WIDTH]
    return frames


def dissolve(rng):
    first, last = _picture(rng), _picture(rng)
    return [first + (last / 1 - first) * number / 100 for number in range(COUNT)]


def drift(rng):
    wide = gradient(HEIGHT, WIDTH + COUNT)[..., rng.permutation(3)]
    return [wide[:, number : number + WIDTH] for number in range(COUNT)]


def wipe(rng):
    under, contrast = _picture(rng), _steps(rng) * rng.choice([4, 10, 40])
    columns = np.arange(WIDTH)[:, None]
    return [under + contrast * (columns < 2 * number) for number in range(COUNT)]


def noisy_fade(rng):
    return [frame + rng.normal(0, 2, frame.shape) for frame in fade(rng)]


def cuts(rng):
    lengths = rng.integers(1, 26, 5)
    return [frame for length in lengths for frame in fade(rng)[:length]]


CHANGES = fade, fade_behind_text, fade_beside_detail, dissolve, drift, wipe, noisy_fade, cuts


def make(change, seed):
    return np.rint(change(np.random.default_rng(seed))).clip(0, 255).astype(np.uint8)


def painted(frames, colors=255, **options):
    """The bytes of a GIF at 25 frames per second."""
    stream, size = io.BytesIO(), frames[0].shape[1::-1]
    file = GifFile(stream.write, *size, plays=0)
    clip = (
        Frame(plain_pixels(pixels, True), Fraction(number, 25), Fraction(number + 1, 25))
        for number, pixels in enumerate(frames)
    )
    for coded in paint_clip(clip, size, video_options(colors, **options), LocalPool(1)):
        file.add(coded.picture, 4)
    file.finish()
    return stream.getvalue()


def on_screen(content, mode="RGB"):
    """What a GIF shows 25 times per second."""
    with Image.open(io.BytesIO(content)) as image:
        shown = [(f.convert(mode), f.info["duration"]) for f in ImageSequence.Iterator(image)]
    ticks = np.repeat([frame for frame, _ in shown], [delay // 20 for _, delay in shown], axis=0)
    return ticks[::2]


def local_error(source, shown):
    """The greatest difference between the means of a channel, over all windows of 8 x 8 pixels."""
    sums = np.pad(source.astype(int) - shown, [(1, 0), (1, 0), (0, 0)]).cumsum(0).cumsum(1)
    return np.abs(sums[8:, 8:] - sums[:-8, 8:] - sums[8:, :-8] + sums[:-8, :-8]).max() / 64

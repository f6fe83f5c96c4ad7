"""Folders of PNG frames for the video suite: clips, and others made from stills."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

RATE = 25


def decoded(clip: Path, count: int | None = 250) -> Iterator[Image.Image]:
    with av.open(str(clip)) as container:
        for frame in islice(container.decode(video=0), count):
            yield frame.to_image()


def pan(
    photo: Path, size: tuple[int, int], count: int, speed: float, zoom: float = 0.0
) -> Iterator[Image.Image]:
    """A window that moves `speed` pixels per frame across a photo, and shrinks by `zoom` in all."""
    image = Image.open(photo).convert("RGB")
    for number in range(count):
        scale = 1 - zoom * number / count
        left, top = number * speed, number * speed / 4
        box = (left, top, left + size[0] * scale, top + size[1] * scale)
        yield image.resize(size, Image.Resampling.BICUBIC, box)


def steady_pan(
    photo: Path, size: tuple[int, int], count: int, moving: int | None = None
) -> Iterator[Image.Image]:
    """A window that moves two whole pixels per frame, and rests after `moving` frames."""
    image = Image.open(photo).convert("RGB")
    top = (image.height - size[1]) // 2
    for number in range(count):
        left = 2 * min(number, moving or count)
        yield image.crop((left, top, left + size[0], top + size[1]))


def screen(page: Path, window: Path, size: tuple[int, int], count: int) -> Iterator[Image.Image]:
    """A page that scrolls now and then, a window that is dragged over it, and a pointer."""
    backdrop = Image.open(page).convert("RGB")
    dragged = Image.open(window).convert("RGB").resize((size[0] // 3, size[1] // 3))
    numbers = np.arange(count)
    scrolled = np.minimum(np.cumsum(numbers % 50 < 12) * 6, backdrop.height - size[1]).tolist()
    moved = (np.cumsum(numbers % 50 > 30) * 3).tolist()
    for number in range(count):
        frame = backdrop.crop((0, scrolled[number], size[0], scrolled[number] + size[1]))
        frame.paste(dragged, (20 + moved[number], 20 + moved[number] // 2))
        x, y = size[0] / 2 + 150 * np.cos(number / 17), size[1] / 2 + 100 * np.sin(number / 11)
        ImageDraw.Draw(frame).polygon([(x, y), (x, y + 16), (x + 11, y + 11)], "white", "black")
        yield frame


def slides(photos: list[Path], size: tuple[int, int], count: int) -> Iterator[Image.Image]:
    """Photographs that rest for two seconds each, with a fade and a cut in turn between them."""
    images = [ImageOps.fit(Image.open(photo).convert("RGB"), size) for photo in photos]
    for number in range(count):
        slide, step = divmod(number, 2 * RATE)
        share = min((step + 1) / 10, 1) if slide % 2 else 1
        yield Image.blend(images[slide - 1], images[slide], share)


def terminal(text: str, size: tuple[int, int], count: int) -> Iterator[Image.Image]:
    """Lines of `text` in a terminal. Every fourth is typed, and the cursor blinks in between."""
    font, lines = ImageFont.load_default(14), text.splitlines()
    inks = "#d0d0d0", "#8ae234", "#729fcf", "#fce94f"
    line = typed = 0
    for number in range(count):
        if number % 50 < 35:
            typed += 3
            if line % 4 or typed > len(lines[line]):
                line, typed = line + 1, 0
        frame = Image.new("RGB", size, "#1e1e2e")
        draw, first = ImageDraw.Draw(frame), max(0, line + 1 - size[1] // 18)
        for row, words in enumerate([*lines[first:line], lines[line][:typed]]):
            draw.text((4, 18 * row), words, inks[(first + row) % 4], font)
        if number % 12 < 6:
            left = 5 + draw.textlength(words, font)
            draw.rectangle((left, 18 * row, left + 7, 18 * row + 15), inks[0])
        yield frame


def sticker(photo: Path, side: int, count: int) -> Iterator[Image.Image]:
    """A round photograph on a clear ground, and a dot that moves over both."""
    still, mask = Image.new("RGBA", (side, side)), Image.new("L", (side, side))
    ImageDraw.Draw(mask).circle((side / 2, side / 2), side * 0.4, 255)
    still.paste(ImageOps.fit(Image.open(photo).convert("RGB"), still.size), mask=mask)
    for number in range(count):
        frame = still.copy()
        ImageDraw.Draw(frame).circle((side * (number + 1) / (count + 1), side / 4), 6, "red")
        yield frame


def save_frames(frames: Iterable[Image.Image], folder: Path) -> Path:
    folder.mkdir()
    for number, frame in enumerate(frames):
        frame.save(folder / f"{number:05}.png", compress_level=1)
    return folder


def save_8k(photo: Path, clip: Path, count: int) -> Path:
    """An H.264 clip of a pan across an enlarged photograph."""
    image = Image.open(photo).convert("RGB").resize((7680 + 8 * count, 4320))
    with av.open(str(clip), "w") as container:
        stream = container.add_stream(
            "libx264", RATE, {"preset": "ultrafast"}, width=7680, height=4320
        )
        for left in range(0, 8 * count, 8):
            frame = av.VideoFrame.from_image(image.crop((left, 0, left + 7680, 4320)))
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return clip

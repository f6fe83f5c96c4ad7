"""Pillow's limit of image size, which is below ours and can only be set for the whole process."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

from PIL import Image

_lock = Lock()
_needed: list[int] = []  # By each read under way.
_usual: int | None = None


@contextmanager
def allowing(pixels: int) -> Iterator[None]:
    """Raise the limit as far as `pixels`, and put it back when the last such block ends."""
    global _usual
    with _lock:
        if not _needed:
            _usual = Image.MAX_IMAGE_PIXELS
        _needed.append(pixels)
        _apply()
    try:
        yield
    finally:
        with _lock:
            _needed.remove(pixels)
            _apply()


def _apply() -> None:
    Image.MAX_IMAGE_PIXELS = None if _usual is None else max([_usual, *_needed])

"""Pillow's limit on image size, which can only be set for the whole process.

Its default is below our own limit, so we raise it while we read. A program that has lowered it
wants protection from large images, so then it is our limit too, and we never raise it.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock

lazy from PIL import Image

_PILLOW_DEFAULT = 89_478_485

_lock = RLock()
_needed: list[int] = []  # One entry for each read under way.
_hosts: int | None = None  # The value that the host program last gave the limit.
_ours: int | None = None  # The value that we have raised it to, if we have.


def lowered_limit() -> int | None:
    """The host program's `Image.MAX_IMAGE_PIXELS`, if that is below Pillow's default."""
    global _hosts
    with _lock:
        # A program that has not imported Pillow has not lowered its limit.
        limit = getattr(sys.modules.get("PIL.Image"), "MAX_IMAGE_PIXELS", None)
        if _ours is None or limit != _ours:
            _hosts = limit
        return int(_hosts) if _hosts is not None and _hosts < _PILLOW_DEFAULT else None


@contextmanager
def allowing(pixels: int) -> Iterator[None]:
    """Raise the limit as far as `pixels`, and put it back when the last such block ends."""
    with _lock:
        _needed.append(pixels)
        _apply()
    try:
        yield
    finally:
        with _lock:
            _needed.remove(pixels)
            _apply()


def _apply() -> None:
    global _ours

    if lowered_limit() is not None or _hosts is None:
        _ours = None
        return
    Image.MAX_IMAGE_PIXELS = limit = max([_hosts, *_needed])
    _ours = limit if limit > _hosts else None

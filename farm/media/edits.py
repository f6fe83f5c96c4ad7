"""The edits that can be made to a clip as it is read. It loads no NumPy, so help is quick."""

import re
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

lazy from PIL import ImageColor

from farm.errors import InputError

FILTERS = ("bicubic", "lanczos", "area", "nearest")
DEFAULT_FILTER = "bicubic"


class Crop(NamedTuple):
    """A box within the picture as a player shows it, in pixels."""

    width: int
    height: int
    left: int = 0
    top: int = 0

    def __str__(self) -> str:
        return f"{self.width}x{self.height}+{self.left}+{self.top}"


@dataclass(frozen=True)
class Edits:
    """`start` and `duration` are in the source's time, and `rate` is in the output's."""

    start: Fraction = Fraction(0)
    duration: Fraction | None = None
    speed: Fraction = Fraction(1)
    rate: Fraction | None = None
    crop: Crop | None = None
    width: int | None = None
    height: int | None = None
    filter: str = DEFAULT_FILTER
    background: tuple[int, int, int] | None = None

    def __post_init__(self) -> None:
        if self.filter not in FILTERS:
            raise InputError(f"the filter must be one of {', '.join(FILTERS)}, not {self.filter!r}")
        if self.speed <= 0:
            raise InputError(f"the speed must be above zero, not {self.speed}")

    @property
    def changes_size(self) -> bool:
        return bool(self.crop or self.width or self.height)


def parse_crop(text: str) -> Crop:
    found = re.fullmatch(r"(\d{1,9})[x\xd7](\d{1,9})(?:\+(\d{1,9})\+(\d{1,9}))?", text.lower())
    if not found or not int(found[1]) * int(found[2]):
        raise InputError(f"a crop is WIDTHxHEIGHT+LEFT+TOP, such as 640x360+20+0, not {text!r}")
    return Crop(*map(int, found.groups("0")))


def parse_color(text: str) -> tuple[int, int, int]:
    """An opaque colour as CSS writes it. The # may be left out, as it needs quotes."""

    try:
        red, green, blue, *alpha = ImageColor.getrgb(re.sub(r"(?i)^(0x)?(?=[\da-f]+$)", "#", text))
        if alpha in ([], [255]) and max(red, green, blue) <= 255:
            return red, green, blue
    except ValueError:
        pass
    raise InputError(
        f"the background must be an opaque colour such as white or ff8800, not {text!r}"
    )

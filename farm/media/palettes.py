"""Palette files: an image, a GIMP palette or a list of hex colours. All are in sRGB."""

import json
import os
import re
from typing import BinaryIO

import numpy as np

from farm.errors import InputError
from farm.media.image import open_input, read_image
from farm.media.indexed import encode_png
from farm.media.profile import convert_to_srgb
from farm.media.stored import strips

MAX_COLORS = 256
_MAX_TEXT_BYTES = 1 << 20
_HEX = re.compile(r"(#|0x|\$|)([0-9a-f]+)", re.IGNORECASE)
_WORD = re.compile(r"""[^\s,;"'“”‘’\[\]]+""")  # noqa: RUF001
_COMMENT = re.compile(r"^\s*;.*|//.*|#+(\s.*|$)")

Color = tuple[int, ...]


def read_palette(source: str | os.PathLike[str] | bytes) -> np.ndarray:
    """K x 3 uint8, or K x 4 if a colour is not opaque, in the order of the file."""
    name = "the palette" if isinstance(source, bytes) else os.fspath(source)
    with open_input(source) as stream:
        content = stream.read(_MAX_TEXT_BYTES + 1)
        text = content.decode(json.detect_encoding(content), errors="replace")
        if re.search(r"[\0-\x08]", text) or re.match(r"P[1-6]\s", text):
            colors = _from_image(stream, name)
        elif len(content) > _MAX_TEXT_BYTES:
            raise InputError(f"{name} is too long for a palette")
        else:
            colors = _from_text(text.splitlines(), name)
    if not 0 < len(colors) <= MAX_COLORS:
        amount = f"more than {MAX_COLORS}" if len(colors) else "no"
        raise InputError(f"{name} has {amount} colours, so it cannot serve as a palette")
    palette = np.array([(*color, 255)[:4] for color in colors], np.uint8)
    return palette if (palette[:, 3] < 255).any() else palette[:, :3].copy()


def encode_palette(palette: np.ndarray, kind: str) -> bytes:
    """The content of a palette file of a kind that `palette_format` gave."""
    if kind == "png":
        return encode_png(np.arange(len(palette), dtype=np.uint8)[None], palette)
    has_alpha = palette.shape[1] == 4
    if kind == "gpl":
        lines = ["GIMP Palette", *["Channels: RGBA"] * has_alpha, "#"]
        lines += [" ".join(f"{level:3}" for level in color) for color in palette]
    else:
        lines = ["#" * (has_alpha or kind == "txt") + color.tobytes().hex() for color in palette]
    return "".join(f"{line}\n" for line in lines).encode()


def _from_image(stream: BinaryIO, name: str) -> list[Color]:
    """An indexed image's own table, or else the colours in the order they first appear."""
    from farm.media.pillow import color_table

    picture = read_image(stream, name=name)
    table = color_table(stream)
    if table is None:
        table = _distinct(picture.pixels)
    convert_to_srgb(table[None], picture.metadata)
    return table.tolist()


def _distinct(pixels: np.ndarray) -> np.ndarray:
    """Stops once there are too many."""
    seen: dict[Color, None] = {}
    for rows in strips(*pixels.shape[:2]):
        colors = pixels[rows].reshape(-1, pixels.shape[2])
        if colors.shape[1] == 4:
            colors = colors * (colors[:, 3:] > 0)  # All clear pixels are one colour.
        _, firsts = np.unique(colors @ 256 ** np.arange(colors.shape[1]), return_index=True)
        seen |= dict.fromkeys(map(tuple, colors[np.sort(firsts)[: MAX_COLORS + 1]].tolist()))
        if len(seen) > MAX_COLORS:
            break
    return np.array(list(seen), np.uint8)


def _from_text(lines: list[str], name: str) -> list[Color]:
    words = [" ".join(line.lower().split()) for line in lines]
    is_gimp = "gimp palette" in words
    channels = 4 if "channels: rgba" in words else 3
    alpha_first = any(line.lstrip("; ").startswith("paint.net") for line in words)
    colors = []
    for number, line in enumerate(lines, 1):
        try:
            colors += _gimp_line(line, channels) if is_gimp else _hex_line(line, alpha_first)
        except ValueError as error:
            raise InputError(f"{name}, line {number}: {error}") from error
    return colors


def _gimp_line(line: str, channels: int) -> list[Color]:
    if re.match(r"\s*($|#|gimp\s+palette|(name|columns|channels)\s*:)", line, re.IGNORECASE):
        return []
    levels = line.split()[:channels]
    if len(levels) < channels or not all(v.isdecimal() and int(v) < 256 for v in levels):
        raise ValueError(f"expected {channels} numbers from 0 to 255, not {line.strip()[:40]!r}")
    return [tuple(map(int, levels))]


def _hex_line(line: str, alpha_first: bool) -> list[Color]:
    words = _WORD.findall(_COMMENT.sub("", line))
    # A name may follow a colour that is marked as one: "#ff0000 bright red".
    if words and words[0][0] == "#" and not any(map(_looks_like_color, words[1:])):
        words = words[:1]
    return [_hex_color(word, alpha_first) for word in words]


def _looks_like_color(word: str) -> bool:
    return "#" in word or (len(word) >= 5 and bool(_HEX.fullmatch(word)))


def _hex_color(word: str, alpha_first: bool) -> Color:
    match = _HEX.fullmatch(word)
    mark, digits = match.groups() if match else ("", "")
    if mark == "#" and len(digits) in (3, 4):  # Unmarked, these could be decimal numbers.
        digits = "".join(2 * digit for digit in digits)
    if len(digits) not in (6, 8):
        raise ValueError(f"expected a hex colour such as #ff8800, not {word[:40]!r}")
    if len(digits) == 8 and alpha_first:
        digits = digits[2:] + digits[:2]
    elif len(digits) == 8 and mark != "#":
        raise ValueError(f"the alpha of {word} may be first or last; write it as #rrggbbaa")
    return tuple(bytes.fromhex(digits))

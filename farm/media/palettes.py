"""Palette files: an image, a GIMP or JASC palette, or a list of hex colours. All are in sRGB."""

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from typing import BinaryIO

import numpy as np

from farm.errors import InputError
from farm.media.image import open_input, read_image
from farm.media.indexed import encode_png
from farm.media.profile import convert_to_srgb
from farm.media.stored import strips
lazy from farm.media.pillow import color_table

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


def encode_palette(palette: np.ndarray, kind: str, name: str = "") -> bytes:
    """The content of a palette file of a kind that `palette_format` gave."""
    if kind == "png":
        return encode_png(np.arange(len(palette), dtype=np.uint8)[None], palette)
    has_alpha = palette.shape[1] == 4
    if kind == "gpl":
        title = "".join(filter(str.isprintable, name)).strip() or "palette"
        lines = ["GIMP Palette", f"Name: {title}", "Columns: 16"]  # Krita needs the name here.
        lines += [*["Channels: RGBA"] * has_alpha, "#"]
        lines += [" ".join(f"{level:3}" for level in color) for color in palette]
    elif kind == "pal":
        lines = ["JASC-PAL", "0100", str(len(palette))]
        lines += [" ".join(map(str, color)) for color in palette]
    else:
        lines = ["#" * (has_alpha or kind == "txt") + color.tobytes().hex() for color in palette]
    ending = "\r\n" if kind == "pal" else "\n"  # as Paint Shop Pro writes them
    return "".join(line + ending for line in lines).encode()


def _from_image(stream: BinaryIO, name: str) -> list[Color]:
    """An indexed image's own table, or else the colours in the order they first appear."""
    try:
        picture = read_image(stream, name=name)
    except InputError as error:
        kinds = "an image, a GIMP or JASC palette, or a list of hex colours"
        raise InputError(f"{error}; a palette is {kinds}") from error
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
    plain = [" ".join(line.lower().split()) for line in lines]
    parse: Callable[[str], list[Color]]
    if "jasc-pal" in plain:
        return _from_jasc(lines, plain.index("jasc-pal") + 1, name)
    if "gimp palette" in plain:
        parse = partial(_gimp_line, channels=4 if "channels: rgba" in plain else 3)
    else:
        alpha_first = any(line.lstrip("; ").startswith("paint.net") for line in plain)
        styles = Counter(_style(word) for line in lines for word in _hex_words(line)[0])
        parse = partial(_hex_line, alpha_first=alpha_first, styles=styles)
    return _parsed(enumerate(lines, 1), parse, name)


def _parsed(
    lines: Iterable[tuple[int, str]], parse: Callable[[str], list[Color]], name: str
) -> list[Color]:
    colors = []
    for number, line in lines:
        try:
            colors += parse(line)
        except ValueError as error:
            raise InputError(f"{name}, line {number}: {error}") from error
    return colors


def _from_jasc(lines: list[str], start: int, name: str) -> list[Color]:
    """After the first line come a version, a count and the colours, which may have alpha."""
    numbered = enumerate(lines[start:], start + 1)
    rows = [
        (number, line) for number, line in numbered if line.strip()[:1] not in ("", "#", "\x1a")
    ]
    head = [line.strip() for _, line in rows[:2]]
    if len(head) < 2 or not all(re.fullmatch("[0-9]{1,9}", line) for line in head):
        raise InputError(f"{name}: JASC-PAL must be followed by 0100 and the number of colours")
    colors = _parsed(rows[2:], _jasc_line, name)
    if len(colors) != int(head[1]):
        raise InputError(f"{name} says that it has {head[1]} colours, but it has {len(colors)}")
    return colors


def _jasc_line(line: str) -> list[Color]:
    return [_levels(line, 4 if re.match(r"\s*(\d+\s+){3}\d+(\s|$)", line) else 3)]


def _gimp_line(line: str, channels: int) -> list[Color]:
    if re.match(r"\s*($|#|gimp\s+palette|(name|columns|channels)\s*:)", line, re.IGNORECASE):
        return []
    return [_levels(line, channels)]


def _levels(line: str, channels: int) -> Color:
    levels = line.split()[:channels]
    if len(levels) < channels or not all(v.isdecimal() and int(v) < 256 for v in levels):
        raise ValueError(f"expected {channels} numbers from 0 to 255, not {line.strip()[:40]!r}")
    return tuple(map(int, levels))


def _hex_line(line: str, alpha_first: bool, styles: Counter[tuple[bool, int]]) -> list[Color]:
    words, named = _hex_words(line)
    colors = [_hex_color(word, alpha_first) for word in words]
    for word in words:
        if _may_be_comment(word, named, styles):
            raise ValueError(
                f"{word} may be a colour or a comment; put a space after the # of a comment,"
                " or write the colour as the others are written"
            )
    return colors


def _hex_words(line: str) -> tuple[list[str], bool]:
    """The words that should be colours, and whether a name follows, as in "#ff0000 bright red"."""
    words = _WORD.findall(_COMMENT.sub("", line))
    named = len(words) > 1 and words[0][0] == "#" and not any(map(_looks_like_color, words[1:]))
    return words[:1] if named else words, named


def _style(word: str) -> tuple[bool, int]:
    """Whether a colour starts with #, and its number of digits, with 6 for any long form."""
    return word[0] == "#", min(len(word.lstrip("#")), 6)


def _may_be_comment(word: str, named: bool, styles: Counter[tuple[bool, int]]) -> bool:
    """Whether it reads as a number or a word, such as #2024 or #face, unlike the other colours."""
    digits = word[1:]
    if word[0] != "#" or len(set(digits)) == 1:
        return False
    reads_as_text = digits.isdecimal() or digits.isalpha()
    if styles[False, 6] >= max(1, styles[True, 6]):  # Here the colours are written without #.
        return named or (reads_as_text and len(digits) != 6)
    is_odd_one = styles[_style(word)] == 1 < styles.total()
    return reads_as_text and is_odd_one and (len(digits) == 4 or (named and len(digits) == 3))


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

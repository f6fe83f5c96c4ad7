"""One column's cells as seconds, with the decimal mark and the unit that the column uses."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from farm.errors import InputError
from farm.model import units

_MANY = 100
_GROUP_MARKS = " '\u2019\u202f\u2009"
_GROUPING = re.compile(rf"[{_GROUP_MARKS}](?<=\d.)(?=\d{{3}}(?!\d))")
_NUMBER = re.compile(r"-?(\d{1,3}([.,]\d{3})+|\d*)([.,]\d+)?|\d+:\d\d")
# What shows that a column's decimal mark is a comma, and what shows that it is a point.
_COMMA_IS_DECIMAL = re.compile(r",(\d{1,2}|\d{4,})(?!\d)|(\d{4}|(?<![\d.,])0|[.:]\d+),\d")
_POINT_IS_DECIMAL = re.compile(r"\.(\d{1,2}|\d{4,})(?!\d)|(\d{4}|(?<![\d.,])0|[,:]\d+)\.\d|,\d+,\d")
# Headings in other languages, by the first letters of the unit's name.
_FOREIGN_UNITS = {"minut": "min", "stund": "h", "heure": "h", "hora": "h", "millis": "ms"}


def looks_like_time(cell: str) -> bool:
    cell = _GROUPING.sub("", cell)
    if not cell or len(cell) > 100:
        return False
    with suppress(ValueError):
        return bool(_NUMBER.fullmatch(cell)) or units.seconds(cell.replace(",", ".")) >= 0
    with suppress(ValueError):
        return units.seconds(cell) >= 0
    return False


def unit_of(heading: str) -> str:
    """The unit that a heading names, as `time (ms)` and `runtime_min` do, or else seconds."""
    if "\N{REPLACEMENT CHARACTER}s" in heading:
        raise InputError(f"the unit in {heading!r} is not UTF-8 text; save the file as UTF-8")
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).lower())
    for place, word in reversed([*enumerate(words)]):
        word = next(
            (unit for start, unit in _FOREIGN_UNITS.items() if word.startswith(start)), word
        )
        # Before other words, `min` is more likely a minimum. A lone letter is more likely a name.
        is_last = place == len(words) - 1 and (place > 0 or len(word) > 1)
        if ":" not in heading and (is_last or len(word) > 3):
            with suppress(ValueError):
                units.seconds(f"1 {word}")
                return word
    return "s"


def with_whole_clocks(cells: list[str], heading: str) -> list[str]:
    """Alone, 12:31 is ambiguous. A heading such as `time (mm:ss)` says which part it lacks."""
    if not (clock := re.search(r"(?<![\w:])(m+:ss|h+:mm)(?![\w:])", heading.lower())):
        return cells
    whole = "0:{}" if clock[1].endswith("ss") else "{}:00"
    return [whole.format(cell) if cell.count(":") == 1 else cell for cell in cells]


def read_seconds(
    cells: Sequence[str], lines: Sequence[int], unit: str, semicolons: bool
) -> list[float]:
    """`unit` is that of bare numbers. In a file with `semicolons`, a comma is a decimal mark."""
    scale, written = units.seconds(f"1 {unit}"), cells
    column = "\n".join(cells)
    if any(mark in column for mark in f",{_GROUP_MARKS}") and column.count("\n") < len(cells):
        cells = _with_decimal_points(_GROUPING.sub("", column), lines, semicolons).split("\n")
    with suppress(ValueError):  # Bare numbers, which need checking only as a whole.
        numbers = [*map(float, cells)]
        for extreme in (min(numbers), max(numbers), sum(numbers) / len(numbers)):
            units.number(extreme)
        return numbers if scale == 1 else [number * scale for number in numbers]

    def read(cell: str) -> float:
        is_bare = not cell.strip("0123456789.eE+-")
        return units.seconds(cell) * (scale if is_bare else 1)

    seconds = np.empty(len(cells))
    for pattern, places in _by_pattern(cells).items():
        with suppress(ValueError):
            if len(places) >= _MANY and not re.search("[eE][-+]?0", pattern):
                seconds[places] = _read_alike([cells[place] for place in places], pattern, read)
                continue
        for place in places:
            try:
                seconds[place] = read(cells[place])
            except ValueError as error:
                reason = str(error).replace(cells[place], written[place])
                raise InputError(f"line {lines[place]}: {reason}") from error
    return seconds.tolist()


def _by_pattern(cells: Sequence[str]) -> dict[str, list[int]]:
    """The places of the cells that differ only in their digits, as all of 00:00:00 do."""
    patterns = "\0".join(cells).translate(str.maketrans("123456789", "0" * 9)).split("\0")
    places = defaultdict(list)
    for place, pattern in enumerate(patterns):
        places[pattern].append(place)
    return places


def _read_alike(cells: list[str], pattern: str, read: Callable[[str], float]) -> np.ndarray:
    """In one pattern, each digit is worth a fixed time. So a million need only a few parses."""
    places = [place for place, character in enumerate(pattern) if character == "0"]
    if read(pattern):
        raise ValueError("it has digits of another script")
    worth = [read(f"{pattern[:place]}1{pattern[place + 1 :]}") for place in places]
    characters = np.array(cells, f"U{len(pattern)}").view(np.uint32).reshape(len(cells), -1)
    return ((characters[:, places] - ord("0")) * worth).sum(axis=1)


def _with_decimal_points(column: str, lines: Sequence[int], semicolons: bool) -> str:
    if not (first := "," in column and re.search(r"\d+,\d+", column)):
        return column
    comma = _COMMA_IS_DECIMAL.search(column)
    point = _POINT_IS_DECIMAL.search(column) if "." in column else re.search(r",\d+,\d", column)
    if point and not comma:
        return column.replace(",", "")
    if (comma or semicolons) and not point:
        return column.replace(".", "").replace(",", ".")
    line = lines[column.count("\n", 0, (comma or first).start())]
    if comma:
        raise InputError(f"line {line} has a decimal comma, but other lines have a decimal point")
    raise InputError(
        f"line {line}: the comma in {first[0]} may mark decimals or thousands; save the times "
        "with a decimal point and no thousands separator"
    )

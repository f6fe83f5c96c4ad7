"""Quantities as people type them, and as they like to read them.

A parser takes a number or text. It raises ValueError with the reason, and the caller adds the key.
"""

import math
import re
import unicodedata
from collections.abc import Callable
from datetime import timedelta
from numbers import Real
from typing import Any

_LARGEST = 1e18
_SMALLEST = 1e-18
_LONGEST_TEXT = 100  # Far above any real quantity. It keeps the patterns below quick.
_EXACT_DIGITS = 15  # A float holds this many.
_UNLIMITED = ("unlimited", "inf", "infinite", "infinity", "none")
_QUANTITY = re.compile(r"([-+]?(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(.*)")
_DATA = re.compile(r"([kmgt]i?|kilo|mega|giga|tera|)(b|bits?|bytes?)", re.IGNORECASE)
_PER_SECOND = re.compile(r"\s*(/\s*s(ec(ond)?)?|ps|per second)$", re.IGNORECASE)
_TIME_EXPONENTS = {
    prefix + unit: exponent
    for prefixes, exponent in [("p pico", -12), ("n nano", -9), ("u μ micro", -6), ("m milli", -3)]
    for prefix in prefixes.split()
    for unit in ("s", "sec", "second")
} | {"": 0, "s": 0, "sec": 0, "second": 0}
MINUTE, HOUR, DAY = 60, 3600, 86_400
_LONG_TIMES = {
    name: length
    for names, length in [
        ("m min minute", MINUTE),
        ("h hr hour", HOUR),
        ("d day", DAY),
        ("w week", 7 * DAY),
        ("y year", 365 * DAY),
    ]
    for name in names.split()
}
# As Slurm prints times (1-02:00:00), and as Python and pandas do (1 day, 2:00:00).
_CLOCK = re.compile(r"(?:(\d+)(?:-| ?days?,? ))?(\d+):(\d\d?)(?::(\d\d?))?(\.\d+)?")
_PLAIN_TIME = re.compile(r"([0-9]{1,17}(?:\.[0-9]{1,18})?) ?([a-z]{0,12})")
_TIME_PART = re.compile(r"(\d+\.?\d*) ?([^\W\d_]+) ?")


def split(value: Any, example: str) -> tuple[float, str]:
    """A quantity's number, which is not negative, and its unit."""
    if type(value) in (int, float) and 0 <= value <= _LARGEST:  # Most of a long workload.
        return float(value), ""
    text = _cleaned(value)
    match = _QUANTITY.fullmatch(text)
    if re.search(r"\d,\d", text):
        raise ValueError(f"{text!r} has a comma; use a decimal point and no thousands separator")
    if not match or not isinstance(value, Real | str):
        raise ValueError(f"expected a value such as {example}, not {value!r}")
    amount = float(match[1].replace("_", ""))
    if amount < 0:
        raise ValueError(f"{text} is negative")
    if amount and not _SMALLEST <= amount <= _LARGEST:
        raise ValueError(f"{text} is out of range")
    return amount, match[2]


def number(value: Any) -> float:
    amount, unit = split(value, "2.5")
    if unit:
        raise ValueError(f"expected a plain number, not {value!r}")
    return amount


def whole(lowest: int, highest: int) -> Callable[[Any], int]:
    """A parser of whole numbers within a range."""

    def parse(value: Any) -> int:
        amount, unit = split(value, str(max(lowest, 4)))
        if unit or not amount.is_integer() or not lowest <= amount <= highest:
            raise ValueError(f"must be a whole number from {lowest} to {highest:,}, not {value}")
        return int(amount)

    return parse


def seconds(value: Any) -> float:
    """Seconds, from `1.2ms`, `2d`, `1h30m`, `00:12:31`, `1-02:00:00` or a timedelta."""
    if isinstance(value, str):
        plain = _PLAIN_TIME.fullmatch(value)  # Most of a long workload.
        if plain and len(plain[1]) <= _EXACT_DIGITS and plain[2] in _TIME_EXPONENTS:
            return float(f"{plain[1]}e{_TIME_EXPONENTS[plain[2]]}")
        if plain:
            return _in_seconds(float(plain[1]), plain[2])
        text = _cleaned(value)
        if clock := _CLOCK.fullmatch(text):
            return _clock_seconds(clock)
        if len(parts := _TIME_PART.findall(text)) > 1 and not _TIME_PART.sub("", text):
            return sum(_in_seconds(float(amount), unit) for amount, unit in parts)
    elif isinstance(value, timedelta):
        value = value.total_seconds()
    return _in_seconds(*split(value, "1.2ms, 1h30m or 01:30:00"))


def size(value: Any) -> float:
    """Bytes. A kB is 1000 of them and a KiB 1024."""
    amount, unit = split(value, "3kB")
    return _bytes(amount, unit, "size; use B, kB, MB, GB, KiB, MiB or bit")


def rate(value: Any) -> float:
    """Bytes per second, which may be unlimited."""
    if is_unlimited(value):
        return math.inf
    amount, unit = split(value, "1.7MB/s")
    if amount == 0:
        raise ValueError("must be above zero")
    unit = _PER_SECOND.sub("", re.sub("bps$", "bit", unit))
    return _bytes(amount, unit, "bandwidth; use kB/s, MB/s, GB/s, Mbit/s or Gbit/s")


def is_unlimited(value: Any) -> bool:
    return str(value).strip().lower() in _UNLIMITED


def show_seconds(value: float) -> str:
    """About four significant figures, as in `1.43 ms`, `133.7 s`, `2 h 05 min` or `3 d 04 h`."""
    if value < 10 * MINUTE:
        return _show(value, {"s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9})
    if round(value) < HOUR:
        count, per_unit, text = value, 60, "{} min {:02} s"
    elif round(value / MINUTE) < 48 * 60:
        count, per_unit, text = value / MINUTE, 60, "{} h {:02} min"
    else:
        count, per_unit, text = value / HOUR, 24, "{} d {:02} h"
    text = text.format(*divmod(round(count), per_unit))
    return text if count % per_unit else text.split(" 00 ")[0]  # Only an exact `2 h` is short.


def show_size(value: float) -> str:
    return _show(value, {"GB": 1e9, "MB": 1e6, "kB": 1e3, "B": 1}) if value else "0 B"


def show_rate(value: float) -> str:
    return "unlimited" if value == math.inf else f"{show_size(value)}/s"


def _cleaned(value: Any) -> str:
    text = unicodedata.normalize("NFKC", str(value)).strip()
    if len(text) > _LONGEST_TEXT:
        raise ValueError(f"{text[:20]!r}... is too long for a quantity")
    return text


def _in_seconds(amount: float, unit: str) -> float:
    if unit in _TIME_EXPONENTS:
        return _shifted(amount, _TIME_EXPONENTS[unit])
    if unit in _LONG_TIMES:
        return amount * _LONG_TIMES[unit]
    for name in (unit.lower(), unit.lower().removesuffix("s")):
        if name in _TIME_EXPONENTS or name in _LONG_TIMES:
            return _in_seconds(amount, name)
    raise ValueError(f"{unit!r} is not a unit of time; use ns, us, ms, s, min, h or d")


def _clock_seconds(clock: re.Match[str]) -> float:
    days, hours, minutes, whole_seconds, fraction = clock.groups()
    if whole_seconds is None and fraction:  # Only seconds have a fraction, as in 12:31.5.
        hours, minutes, whole_seconds = "0", hours, minutes
    elif whole_seconds is None and days is None:
        raise ValueError(
            f"{clock[0]} may mean hours or minutes; write {clock[0]}:00 or 00:{clock[0]}"
        )
    whole_minutes = (int(days or 0) * 24 + int(hours)) * 60 + int(minutes)
    return float(f"{whole_minutes * 60 + int(whole_seconds or 0)}{fraction or ''}")


def _bytes(amount: float, unit: str, kind: str) -> float:
    match = _DATA.fullmatch(unit or "B")
    if not match:
        raise ValueError(f"{unit!r} is not a unit of {kind}")
    prefix, base = match[1].lower(), match[2]
    if base == "b" and unit.islower():
        first = prefix.capitalize()
        raise ValueError(f"{unit!r} may mean bits or bytes; write {first}bit or {first}B")
    power = "kmgt".index(prefix[0]) + 1 if prefix else 0
    amount = amount * 1024**power if prefix.endswith("i") else _shifted(amount, 3 * power)
    return amount / 8 if base == "b" or base.lower().startswith("bit") else amount


def _shifted(amount: float, exponent: int) -> float:
    """Move the decimal point, so that 1.2 ms and 1200 us are the same float."""
    return float(f"{amount * 10.0**exponent:.15g}") if exponent else amount


def _show(value: float, units: dict[str, float]) -> str:
    unit = next((name for name in units if abs(value) >= units[name] or not value), [*units][-1])
    scaled = value / units[unit]
    return f"{scaled:.0f} {unit}" if scaled >= 1000 else f"{scaled:.4g} {unit}"

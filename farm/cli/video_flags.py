"""The flags of `farm video`, parsed and checked. Light enough for usage errors."""

import os
import re
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from farm.cli.common import csv_file
from farm.errors import InputError
from farm.media.edits import Edits, parse_color, parse_crop
from farm.media.numbered import DEFAULT_NAME, NUMBER
from farm.model import units
from farm.papers.settings import SomSettings
from farm.report.tables import STANDARD_OUTPUT
from farm.video.options import VideoOptions, video_options

_MAX_RATIO = 1000  # For a frame rate and a speed.
_KINDS = {".gif": "gif", ".apng": "apng", ".png": "apng"}
_PLOTS = (".png", ".svg", ".pdf")


class Request(NamedTuple):
    """What the flags ask for."""

    sources: list[Path]
    output: str  # As it was typed.
    kind: str  # gif, apng or png.
    path: Path  # The file, the pattern of numbered files, or `-`.
    options: VideoOptions
    edits: Edits
    plays: int | None
    max_size: int | None
    palette: Path | None
    csv: Path | None
    plot: Path | None
    force: bool
    json: bool


def check_flags(params: dict[str, Any]) -> Request:
    """Refuse wrong flags without reading a file. `farm submit` calls this before it queues."""

    def given(name: str, parse: Callable[[Any], Any]) -> Any:
        return None if params[name] is None else parse(params[name])

    names = {"start": "som_start", "samples": "samples", "radius": "radius", "shrink": "shrink"}
    som = {field: params[name] for field, name in names.items() if params[name] is not None}
    shared = ("colors", "method", "metric", "dither", "seed", "quality")
    options = video_options(
        **{name: params[name] for name in shared}, som=SomSettings(**som) if som else None
    )
    kind, path = _output(params["output"])
    edits = Edits(
        start=_time("--start", params["start"]),
        duration=given("duration", partial(_time, "--duration")),
        speed=_ratio("--speed", "2, 0.5 or 1/3", params["speed"].removesuffix("x")),
        rate=given("fps", partial(_ratio, "--fps", "25, 29.97 or 30000/1001")),
        crop=given("crop", parse_crop),
        background=given("background", parse_color),
        **{name: params[name] for name in ("width", "height", "filter")},
    )
    request = Request(
        list(map(Path, params["sources"])),
        params["output"],
        kind,
        path,
        options,
        edits,
        params["plays"],
        given("max_size", _size),
        **{name: given(name, Path) for name in ("palette", "csv", "plot")},
        **{name: params[name] for name in ("force", "json")},
    )
    _check_together(request)
    return request


def _check_together(request: Request) -> None:
    if request.edits.duration == 0:
        raise InputError("--duration must be above zero")
    if request.max_size and request.kind != "gif":
        raise InputError(f"--max-size makes a GIF, and {request.output} is not one")
    if request.palette and (request.options.method, request.options.colors) != ("fast", 256):
        raise InputError("--palette gives the colours, so it cannot go with --colors or --method")
    if request.path == STANDARD_OUTPUT and (request.json or request.csv == STANDARD_OUTPUT):
        raise InputError("the GIF goes to standard output, so --json and --csv - cannot")
    if request.plot and request.plot.suffix.lower() not in _PLOTS:
        raise InputError(
            f"cannot write {request.plot}: a plot's name must end in {', '.join(_PLOTS)}"
        )
    csv_file(request.csv, request.json)


def _ratio(flag: str, examples: str, text: str) -> Fraction:
    if not re.fullmatch(r"\d{0,9}\.\d{1,20}|\d{1,9}(/[1-9]\d{0,8})?", text):
        raise InputError(f"{flag} must be a number such as {examples}, not {text!r}")
    if not Fraction(1, _MAX_RATIO) <= Fraction(text) <= _MAX_RATIO:
        raise InputError(f"{flag} must be from {1 / _MAX_RATIO} to {_MAX_RATIO}, not {text}")
    return Fraction(text)


def _time(flag: str, text: str) -> Fraction:
    """Seconds, from a plain number, a quantity or hours:minutes:seconds."""
    if re.fullmatch(r"(\d{1,9}:){0,2}\d{0,9}\.?\d{1,20}", text):
        parts = enumerate(reversed(text.split(":")))
        return sum((Fraction(part) * 60**place for place, part in parts), Fraction(0))
    try:
        return Fraction(str(units.seconds(text)))
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from error


def _size(text: str) -> int:
    """Bytes. Nobody gives a file's size in bits, so 8mb, 8Mb and 8M are all 8 MB."""
    try:
        size = units.size(re.sub(r"(?i)([kmg]i?)b?$", r"\1B", text.strip()))
    except ValueError as error:
        raise InputError(f"--max-size: {error}") from error
    if not 100 <= size < 1e18:
        raise InputError(f"--max-size must be a size with a unit, such as 8MB or 256kB, not {text}")
    return int(size)


def _output(text: str) -> tuple[str, Path]:
    """The kind of output, and its path or the pattern of its paths."""
    path = Path(text)
    if text == str(STANDARD_OUTPUT):
        return "gif", path
    if text.endswith(os.sep) or (path.is_dir() and path.suffix.lower() not in _KINDS):
        return "png", path / DEFAULT_NAME
    if NUMBER.search(path.name) and path.suffix.lower() == ".png":
        return "png", path
    if path.suffix.lower() not in _KINDS:
        raise InputError(f"cannot write {text}: end it in .gif, .apng, .png, or / for a folder")
    return _KINDS[path.suffix.lower()], path

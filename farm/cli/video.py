"""`farm video`: a clip, an animation or a folder of frames to a GIF, an APNG or numbered PNGs."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import closing
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from farm.cli.common import Colors, Force, Json, Seed, Threads, csv_file, note, print_json, progress
from farm.cli.pool import job_pool, local_pool
from farm.color.options import METRICS
from farm.errors import InputError
from farm.files import atomic_write, check_outputs
from farm.media.numbered import DEFAULT_NAME, NUMBER, check_pattern
from farm.model import units
from farm.papers.settings import SomSettings, SomStart
from farm.report.tables import STANDARD_OUTPUT, write_csv
from farm.video.options import (
    DEFAULT_QUALITY,
    MAX_QUALITY,
    MIN_QUALITY,
    VIDEO_METHODS,
    video_options,
)

if TYPE_CHECKING:
    from farm.video.writers import Written

MAX_RATE = 1000
_KINDS = {".gif": "gif", ".apng": "apng", ".png": "apng"}
_PLOTS = (".png", ".svg", ".pdf")


def _som_option(text: str, default: object) -> Any:
    return typer.Option(help=f"For som: {text}.", show_default=str(default))


def command(
    context: typer.Context,
    source: Annotated[
        Path, typer.Argument(metavar="INPUT", help="A video, GIF, APNG, WebP or folder of frames.")
    ],
    output: Annotated[
        str,
        typer.Option(
            "-o",
            "--output",
            metavar="OUT",
            help="A .gif; a .png or .apng; or for numbered PNGs a folder/ or a name%04d.png.",
        ),
    ],
    colors: Colors = 256,
    method: Annotated[str, typer.Option(help=f"One of {', '.join(VIDEO_METHODS)}.")] = "fast",
    metric: Annotated[
        str | None,
        typer.Option(metavar="|".join(METRICS), help="What counts as the nearest colour."),
    ] = None,
    dither: Annotated[
        float | None, typer.Option(metavar="0..1", help="Strength of dithering; 0 turns it off.")
    ] = None,
    quality: Annotated[
        int | None,
        typer.Option(
            min=MIN_QUALITY,
            max=MAX_QUALITY,
            help="Lower makes smaller files.",
            show_default=str(DEFAULT_QUALITY),
        ),
    ] = None,
    fps: Annotated[
        str | None,
        typer.Option(metavar="RATE", help="Resample a clip; for a folder, its rate (25)."),
    ] = None,
    width: Annotated[
        int | None, typer.Option(min=1, max=65_535, help="Scale to this width, keeping the shape.")
    ] = None,
    start: Annotated[str, typer.Option(metavar="TIME", help="Skip to 2.5, 300ms or 1:30.")] = "0",
    duration: Annotated[
        str | None, typer.Option(metavar="TIME", help="Stop after this long.")
    ] = None,
    plays: Annotated[
        int | None,
        typer.Option(
            min=0, max=65_536, help="Times to play; 0 is for ever.", show_default="as the input"
        ),
    ] = None,
    som_start: Annotated[SomStart | None, _som_option("the first map", SomSettings.start)] = None,
    samples: Annotated[int | None, _som_option("pixels a frame", SomSettings.samples)] = None,
    radius: Annotated[
        int | None, _som_option("the neighbourhood's first radius", SomSettings.radius)
    ] = None,
    shrink: Annotated[
        float | None, _som_option("it is gone after 1/SHRINK of a frame", SomSettings.shrink)
    ] = None,
    csv: Annotated[Path | None, typer.Option(help="Write each frame's error and bytes.")] = None,
    plot: Annotated[
        Path | None, typer.Option(help="Plot each frame's error, as .png, .svg or .pdf.")
    ] = None,
    seed: Seed = 0,
    threads: Threads = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Make a GIF, an APNG or numbered PNGs from a clip."""
    began = time.perf_counter()
    given: dict[str, Any] = {"start": som_start, "samples": samples}
    given |= {"radius": radius, "shrink": shrink}
    given = {name: value for name, value in given.items() if value is not None}
    som = SomSettings(**given) if given else None
    options = video_options(colors, method, metric, dither, seed, quality, som)
    rate = None if fps is None else _rate(fps)
    span = _time("--start", start), None if duration is None else _time("--duration", duration)
    if span[1] == 0:
        raise InputError("--duration must be above zero")
    kind, path = _target(output)
    _check_paths(source, kind, path, csv_file(csv, json), plot, force)

    from farm.media.clip import Clip
    from farm.video.writers import SHORTEST, WRITERS

    readers = local_pool(threads)
    clip = Clip(source, rate, width, *span, threads=readers.workers)
    clip.plays = clip.plays if plays is None else plays
    tally = _Tally(keep_rows=bool(csv or plot))
    writer = WRITERS[kind](clip, path, options, job_pool(context, threads), readers)
    total = 100 if clip.seconds else None
    with closing(writer):
        for _ in progress(tally.percents(writer, clip.seconds), source.name, total):
            pass
    if clip.dropped:
        note(
            f"dropped {clip.dropped} of {clip.dropped + tally.frames} frames and kept the length:"
            f" browsers slow down more than {int(1 / SHORTEST[kind])} frames a second"
        )
    _write_errors(tally.rows, csv, plot)
    size = tally.size if kind == "png" or not path.is_file() else path.stat().st_size
    summary = {"input": str(source), "output": output, **tally.summary(), "bytes": size}
    if json:
        print_json(summary | {"dropped": clip.dropped, "wall_s": time.perf_counter() - began})
    else:
        line = (
            "{output}: {frames} frames of {width}x{height}, {duration_s:.2f} s, {}, MSE {mse:.1f}"
        )
        (note if csv == STANDARD_OUTPUT else print)(line.format(units.show_size(size), **summary))


class _Tally:
    """Totals over the frames, and if they are wanted a row for each."""

    def __init__(self, keep_rows: bool) -> None:
        self.frames, self.size, self._error = 0, 0, 0.0
        self.rows: list[dict[str, float]] = []
        self._keep_rows = keep_rows

    def percents(self, frames: Iterator["Written"], seconds: float | None) -> Iterator[None]:
        """Count the frames, and yield once for each hundredth of the expected length."""
        done = 0
        for self._last in frames:
            start, end, _, _, size, mse = self._last
            if self._keep_rows:
                times = {"start_s": float(start), "duration_s": float(end - start)}
                self.rows.append({"frame": self.frames, **times, "mse": mse, "bytes": size})
            self.frames, self.size, self._error = (
                self.frames + 1,
                self.size + size,
                self._error + mse,
            )
            while done < (min(100 * end / seconds, 100) if seconds else self.frames):
                done += 1
                yield

    def summary(self) -> dict[str, float]:
        return {
            "frames": self.frames,
            "width": self._last.width,
            "height": self._last.height,
            "duration_s": float(self._last.end),
            "mse": self._error / self.frames,
        }


def _rate(text: str) -> Fraction:
    if not re.fullmatch(r"\d{1,9}(\.\d{1,20}|/[1-9]\d{0,8})?", text):
        raise InputError(f"--fps must be a number such as 25, 29.97 or 30000/1001, not {text!r}")
    if not Fraction(1, MAX_RATE) <= Fraction(text) <= MAX_RATE:
        raise InputError(f"--fps must be from {1 / MAX_RATE} to {MAX_RATE}, not {text}")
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


def _target(output: str) -> tuple[str, Path]:
    """The kind of output, and its path or the pattern of its paths."""
    path = Path(output)
    if output.endswith(os.sep) or (path.is_dir() and path.suffix.lower() not in _KINDS):
        return "png", path / DEFAULT_NAME
    if NUMBER.search(path.name) and path.suffix.lower() == ".png":
        return "png", path
    if path.suffix.lower() not in _KINDS:
        raise InputError(f"cannot write {output}: end it in .gif, .apng, .png, or / for a folder")
    return _KINDS[path.suffix.lower()], path


def _check_paths(
    source: Path, kind: str, path: Path, csv: Path | None, plot: Path | None, force: bool
) -> None:
    if plot and plot.suffix.lower() not in _PLOTS:
        raise InputError(f"cannot write {plot}: a plot's name must end in {', '.join(_PLOTS)}")
    if kind == "png":
        if path.parent.resolve() == source.resolve():
            raise InputError(f"{source} holds the input's frames; write to another folder")
        check_pattern(path, force)
    check_outputs(None if kind == "png" else path, csv, plot, force=force)


def _write_errors(rows: list[dict[str, float]], csv: Path | None, plot: Path | None) -> None:
    if csv:
        write_csv(csv, rows)
    if plot:
        from farm.report.plots import Line, line_plot

        line = Line("", [row["frame"] for row in rows], [row["mse"] for row in rows])
        with atomic_write(plot) as stream:
            line_plot([line], "frame", "MSE").savefig(stream, format=plot.suffix[1:].lower())

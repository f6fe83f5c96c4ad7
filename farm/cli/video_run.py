"""What `farm video` does once its flags are checked: writes the outputs, and says what it made."""

import shutil
import sys
import time
from contextlib import closing, nullcontext
from dataclasses import replace
from functools import partial

from farm.cli.common import csv_file, print_json
from farm.cli.video_flags import Request
from farm.errors import InputError
from farm.files import Output, Outputs, atomic_write, write_errors
from farm.media.clip import Clip
from farm.media.numbered import NumberedPngs
from farm.media.palettes import read_palette
from farm.model.units import show_size
from farm.pools import LocalPool, Pool
from farm.report.console import note, printable, progress_bar
from farm.report.tables import STANDARD_OUTPUT, write_csv
from farm.video.fitting import Attempts, Encode, Made, is_unedited_gif
from farm.video.options import VideoOptions
from farm.video.writers import SHORTEST, WRITERS, Tally, Write
lazy from farm.report.plots import Line, line_plot


def run(request: Request, pool: Pool, readers: LocalPool, began: float) -> None:
    piped, options = request.path == STANDARD_OUTPUT, request.options
    if piped and sys.stdout.isatty():
        raise InputError("standard output is a terminal; redirect it, or give -o a file name")
    edits = vars(request.edits)
    clip = Clip(request.sources, threads=readers.workers, output=request.path, **edits)
    outputs = Outputs([*clip.files, request.palette], force=request.force)
    table = outputs.add(csv_file(request.csv, request.json)) or request.csv
    plot = outputs.add(request.plot)
    if request.palette:
        options = replace(options, palette=read_palette(request.palette))
    same_plays = request.plays in (None, clip.plays)
    clip.plays = clip.plays if request.plays is None else request.plays
    encode = partial(_encode, request, pool, readers)

    if request.kind == "png":
        made = _write_numbered(request, encode, clip, options, outputs)
    elif piped or request.max_size or (request.kind == "gif" and is_unedited_gif(clip, options)):
        target = None if piped else outputs.add(request.path)
        made = _write_best(request, encode, clip, options, target, same_plays)
    else:
        with atomic_write(outputs.add(request.path)) as stream:
            made = encode(clip, options, stream.write)
    if table:
        write_csv(table, made.tally.rows)
    if plot:
        _write_plot(plot, made.tally)
    _report(request, made, time.perf_counter() - began)


def _encode(
    request: Request,
    pool: Pool,
    readers: LocalPool,
    clip: Clip,
    options: VideoOptions,
    write: Write,
) -> Made:
    """One run over the clip, with a progress bar."""
    tally, seconds, done, size = Tally(bool(request.csv or request.plot)), clip.seconds, 0, 0

    def counted(content: bytes) -> None:
        nonlocal size
        write(content)
        size += len(content)

    frames = WRITERS[request.kind](clip, options, counted, pool, readers)
    with closing(frames), progress_bar(clip.path.name, 100 if seconds else None) as advance:
        for frame in frames:
            tally.add(frame)
            reached = min(round(100 * tally.seconds / seconds), 100) if seconds else tally.frames
            advance(reached - done)
            done = reached
    return Made(clip, options, tally, size)


def _write_numbered(
    request: Request, encode: Encode, clip: Clip, options: VideoOptions, outputs: Outputs
) -> Made:
    if request.path.parent.resolve() == clip.path.resolve():
        raise InputError(f"{clip.path} holds the input's frames; write to another folder")
    numbered = NumberedPngs(request.path, outputs)
    with numbered.writing() as write:
        made = encode(clip, options, write)
    if numbered.removed:
        note(f"removed {numbered.removed} older frame{'s' * (numbered.removed > 1)}")
    return made


def _write_best(
    request: Request,
    encode: Encode,
    clip: Clip,
    options: VideoOptions,
    target: Output | None,
    same_plays: bool,
) -> Made:
    """Write the best of some GIFs to `target`, or else to standard output."""
    # The system's folder for temporary files is often small, but a device has no folder to use.
    device = target is None or (target.path.exists() and not target.path.is_file())
    folder = target.path.resolve().parent if target and not device else None
    with write_errors(target or "a temporary file"), Attempts(encode, folder) as attempts:
        plain = best = attempts.plain(clip, options, same_plays)
        if request.max_size:
            fixed = bool(request.edits.rate), bool(request.edits.width or request.edits.height)
            best = attempts.fit(plain, request.max_size, *fixed)
        best.file.seek(0)
        with atomic_write(target) if target else nullcontext(sys.stdout.buffer) as stream:
            shutil.copyfileobj(best.file, stream)
    made = best.made
    if best.copied:
        note("copied the input, since nothing smaller could be made of it")
    if request.max_size and best is not plain:
        note(
            f"to fit {show_size(request.max_size)}, chose quality {made.options.quality},"
            f" {made.tally.rate:.3g} frames per second and width {made.clip.size[0]};"
            f" as given, the GIF took {show_size(plain.made.size)}"
        )
    return made


def _write_plot(plot: Output, tally: Tally) -> None:
    line = Line("", [row["frame"] for row in tally.rows], [row["mse"] for row in tally.rows])
    with atomic_write(plot) as stream:
        line_plot([line], "frame", "MSE").savefig(stream, format=plot.path.suffix[1:].lower())


def _report(request: Request, made: Made, seconds: float) -> None:
    clip, options, tally, size = made
    width, height = clip.size
    if clip.dropped:
        note(
            f"dropped {clip.dropped} of {clip.dropped + tally.frames} frames and kept the length:"
            f" browsers slow down more than {int(1 / SHORTEST[request.kind])} frames per second"
        )
    if request.json:
        names = {"input": str(clip.path), "output": request.output}
        shape = {"frames": tally.frames, "width": width, "height": height}
        timing = {"duration_s": tally.seconds, "fps": tally.rate, "dropped": clip.dropped}
        result = {"quality": options.quality, "mse": tally.mse, "bytes": size, "wall_s": seconds}
        print_json(names | shape | timing | result)
    else:
        (note if STANDARD_OUTPUT in (request.path, request.csv) else print)(
            f"{printable(request.output)}: {tally.frames} frames of {width}x{height},"
            f" {tally.seconds:.2f} s, {show_size(size)}, MSE {tally.mse:.1f}"
        )

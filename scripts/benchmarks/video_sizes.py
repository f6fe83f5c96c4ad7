"""The sizes of GIFs across settings, and what gifsicle can still save. Not timed."""

import inspect
import subprocess
import textwrap
from itertools import pairwise

import footage
from harness import FARM, run_command, table
from video import gifski

QUALITIES, COLORS = (100, 80, 50, 30, 1), (256, 64, 33, 32, 16, 4)
SIZE = 480, 270


def clips(data):
    photo = data / "photos" / "kodim23.png"
    return {
        "bikes": footage.decoded(data / "video" / "bikes.mp4", 40),
        "screen": footage.screen(data / "graphics" / "gui.png", photo, SIZE, 60),
        "terminal": footage.terminal(inspect.getsource(textwrap), SIZE, 100),
        "sticker": footage.sticker(photo, 256, 40),
    }


def optimised(content):
    return subprocess.run(
        ["gifsicle", "-O3"], input=content, capture_output=True, check=True
    ).stdout


def made(source, *flags):
    output = source.with_name("o.gif")
    run_command([*FARM, "video", source, "-o", output, "--force", *flags])
    return output.read_bytes()


def run(options):
    by_quality, by_colors = [], []
    for name, frames in clips(options.data).items():
        folder = footage.save_frames(frames, options.scratch / name)
        for rows, flag, values in (
            (by_quality, "--quality", QUALITIES),
            (by_colors, "--colors", COLORS),
        ):
            files = [made(folder, flag, value) for value in values]
            sizes = {str(value): len(file) / 1e3 for value, file in zip(values, files, strict=True)}
            growth = max(after / before - 1 for before, after in pairwise(sizes.values()))
            saving = max(1 - len(optimised(file)) / len(file) for file in files)
            shares = {"most growth": f"{growth:+.1%}", "gifsicle saves": f"{saving:.1%}"}
            rows.append({"clip": name, **sizes, **shares})
        peer = options.scratch / "gifski.gif"
        run_command([*gifski(folder), "--quality", 30, "-o", peer])
        by_quality[-1]["gifski at 30"] = peer.stat().st_size / 1e3
    table("kB by --quality", by_quality)
    table("kB by --colors", by_colors)

"""`farm warm`: compile every kernel now, so that no job has to."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import click
lazy from PIL import Image, PngImagePlugin

from farm.cli.common import json_flag, print_json
from farm.cli.help import Page
from farm.cluster.rank import child_environment
from farm.errors import FarmError, InputError
from farm.pools import LocalPool
from farm.report.console import printable, progress
lazy from farm.kernels.jit import cache_folder
lazy from farm.media.samples import COFFEE

# Numba compiles a kernel for the types that it is called with, so small real jobs do the calling.
# Neighbours need different kernels, or one would wait for the other.
REHEARSALS = (
    "quantize photo.png -o 1.png --colors 64 --effort 10",
    "simulate --broadcast tree --shape torus",
    "run --backend local --batches 2 --merge statistical",
    "video photo.gif -o 2.gif",
    "quantize clear.png -o 3.png --colors 16",
    "quantize wide.png -o 4.gif --pattern ordered --colors 8",
    "quantize photo.png -o 5.png --palette few.png",
    "quantize few.png -o 6.png --dither 0 --metric rgb",
    "video clear.gif -o 7.gif --colors 16",
    "video photo.gif -o 8.apng",
    "video photo.gif -o 9.gif --method som --json",
    "run --backend local --batches 2 --merge weighted",
    "quantize photo.png -o 10.png --palette few.png --pattern ordered",
)


@click.command(cls=Page, examples=["farm warm", "NUMBA_CACHE_DIR=/opt/cache farm warm"])
@json_flag
def command(json: bool) -> None:
    """Compile all the numerical code now, so that later commands start quickly.

    Without this, each command compiles what it needs on its first use. Run it on a login node, or
    when you build a container image. It uses all cores, and the compiled code works on any
    processor of the same model.
    """
    if not os.access(cache := cache_folder(), os.W_OK):
        raise InputError(f"the kernel cache {cache} is read-only; set NUMBA_CACHE_DIR")
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(Path(folder))
        finished = LocalPool().map(partial(_rehearse, Path(folder)), REHEARSALS)
        for _ in progress(finished, "Compiling", len(REHEARSALS)):
            pass
    if json:
        print_json({"cache": str(cache)})
    else:
        print(f"The kernels are compiled, in {printable(str(cache))}")


def write_inputs(folder: Path) -> None:
    """The small images and clips that the rehearsals read."""
    with Image.open(COFFEE) as source:
        photo = source.convert("RGB")
    clear = photo.copy()
    clear.putalpha(Image.linear_gradient("L").resize(photo.size))
    display_p3 = PngImagePlugin.PngInfo()
    display_p3.add(b"cICP", bytes([12, 13, 0, 1]))
    photo.save(folder / "wide.png", pnginfo=display_p3)
    photo.quantize(8).save(folder / "few.png")
    for name, image in (("photo", photo), ("clear", clear)):
        image.save(folder / f"{name}.png")
        first, *rest = (image.crop((left, 0, left + 160, 120)) for left in range(0, 40, 4))
        first.save(folder / f"{name}.gif", save_all=True, append_images=rest, duration=40)


def in_folder(folder: Path, words: str) -> list[str]:
    """The words of a rehearsal, with its files in `folder`."""
    return [str(folder / word) if Path(word).suffix else word for word in words.split()]


def _rehearse(folder: Path, words: str) -> None:
    # A process each, because numba compiles one function at a time in a process.
    command = [sys.executable, "-P", "-m", "farm", *in_folder(folder, words)]
    done = subprocess.run(command, env=child_environment(), capture_output=True, text=True)
    if done.returncode:
        error = FarmError(f"could not compile the kernels of: farm {words}")
        error.add_note(done.stderr)
        raise error

"""`farm quantize` around its algorithm: codecs, start-up, memory, and scaling over a batch."""

import io
import shutil
import sys
from functools import partial
from pathlib import Path

import numpy as np
from harness import FARM, Options, best_times, run_command, table
from PIL import ExifTags, Image
from pipelines import asset_tree, beside_pngquant

import farm
from farm.cluster.launcher import mpiexec_command
from farm.media.image import read_image
from farm.media.indexed import encode_png

BARE_NUMBA = """
import numba

@numba.njit(cache=True)
def double(x):
    return 2 * x

double(1)
"""


def run(options: Options) -> None:
    photos = sorted((options.data / "photos").glob("*.png"))
    beside_pngquant(options, photos)
    asset_tree(options, photos)
    codecs(photos)
    start_up(options, photos[0])
    scaling(options, photos)
    big_images(options)
    master_memory(options)


def quantize(*arguments: object, ranks: int = 0) -> list[object]:
    launcher = mpiexec_command(ranks) if ranks else []
    return [*launcher, *FARM, "quantize", *arguments, "--force"]


def codecs(photos: list[Path]) -> None:
    results = [farm.quantize(photo) for photo in photos]

    def our_files() -> list[bytes]:
        return [encode_png(result.indices, result.palette) for result in results]

    def pillow_files() -> list[bytes]:
        streams = [io.BytesIO() for _ in results]
        for result, stream in zip(results, streams, strict=True):
            result.to_pil().save(stream, "PNG")
        return [stream.getvalue() for stream in streams]

    seconds = best_times(
        lambda: [read_image(photo).pixels.shape for photo in photos],
        lambda: [np.asarray(Image.open(photo)).shape for photo in photos],
        our_files,
        pillow_files,
        repeats=3,
    )
    ms = [1000 * value / len(photos) for value in seconds]
    kb = [sum(map(len, files())) / 1000 / len(photos) for files in (our_files, pillow_files)]
    table(
        f"PNG, the mean of {len(photos)} photos, one thread",
        [
            {"codec": "farm", "read ms": ms[0], "write ms": ms[2], "kB": kb[0]},
            {"codec": "Pillow", "read ms": ms[1], "write ms": ms[3], "kB": kb[1]},
        ],
    )


def start_up(options: Options, photo: Path) -> None:
    bare = options.scratch / "bare.py"
    bare.write_text(BARE_NUMBA)
    commands = {"bare Python, one cached numba function": [sys.executable, bare]}
    for source, target in (("png", "png"), ("jpg", "png"), ("png", "gif")):
        small = options.scratch / f"small.{source}"
        Image.open(photo).resize((256, 256)).save(small)
        commands[f"{source} to {target}"] = quantize(small, "-o", small.with_name(f"out.{target}"))
    seconds = best_times(*(partial(run_command, words) for words in commands.values()))
    table(
        "One image of 256 x 256, start-up included",
        [
            {"command": name, "s": value, "against bare": value / seconds[0]}
            for name, value in zip(commands, seconds, strict=True)
        ],
    )


def linked_folder(folder: Path, files: list[Path], count: int) -> Path:
    folder.mkdir()
    for number in range(count):
        (folder / f"{number:05}.png").symlink_to(files[number % len(files)].resolve())
    return folder


def scaling(options: Options, photos: list[Path]) -> None:
    """Start-up is the same command on one photo per worker; the rate is of the other photos."""
    count = 96 if options.quick else 5 * len(photos)
    folder = linked_folder(options.scratch / "photos", photos, count)
    out = options.scratch / "out"
    pools = {"1 thread": (1, 0), "2 threads": (2, 0)}
    pools |= {f"{ranks} ranks": (ranks - 1, ranks) for ranks in (2, 3, 17)}
    commands, firsts = [], []
    for workers, ranks in pools.values():
        flags = ["-o", f"{out}/", *([] if ranks else ["--threads", workers])]
        firsts.append(sorted(folder.iterdir())[: max(2, workers)])
        commands += [quantize(*inputs, *flags, ranks=ranks) for inputs in ([folder], firsts[-1])]
    calls = (partial(run_command, words) for words in commands)
    seconds = best_times(*calls, repeats=1)
    rates = [
        (count - len(first)) / (whole - start)
        for first, whole, start in zip(firsts, seconds[::2], seconds[1::2], strict=True)
    ]
    table(
        f"{count} photos",
        [
            {
                "pool": name,
                "s": seconds[2 * row],
                "start-up s": seconds[2 * row + 1],
                "files/s, start-up apart": rates[row],
                "against one worker": rates[row] / rates[2 if "ranks" in name else 0],
            }
            for row, name in enumerate(pools)
        ],
    )
    shutil.rmtree(out)


_TURNED = Image.Exif()
_TURNED[ExifTags.Base.Orientation] = 6
# Only at the smaller size: a WebP is at most 16,383 pixels on a side.
_RARER_FORMATS = (
    ("JPEG, progressive, turned", "jpg", {"exif": _TURNED, "progressive": True}),
    ("WebP", "webp", {"method": 0}),
    ("AVIF", "avif", {"speed": 10}),
    ("JPEG 2000", "jp2", {"irreversible": True, "quality_layers": [20]}),
)


def big_images(options: Options) -> None:
    largest = max((options.data / "large").glob("*.jpg"), key=lambda path: path.stat().st_size)
    photo = read_image(largest).pixels
    out = options.scratch / "big-out.png"
    small = options.scratch / "tiny.png"
    Image.fromarray(photo[:64, :64]).save(small)
    start = run_command(quantize(small, "-o", out))
    rows = []
    for copies in [(1, 1)] if options.quick else [(1, 1), (5, 2)]:
        image = Image.fromarray(np.tile(photo, (*copies, 1)))
        pixels = image.width * image.height
        for kind, suffix, how in (
            ("JPEG", "jpg", {}),
            *(_RARER_FORMATS if copies == (1, 1) else ()),
            ("PNG with alpha", "png", {"compress_level": 1}),
        ):
            if suffix == "png":
                image.putalpha(Image.linear_gradient("L").resize(image.size))
            source = options.scratch / f"big.{suffix}"
            image.save(source, **how)
            usage = run_command(quantize(source, "-o", out))
            rows.append(
                {
                    "input": kind,
                    "MP": pixels / 1e6,
                    "s": usage.seconds,
                    "ns per pixel": 1e9 * (usage.seconds - start.seconds) / pixels,
                    "bytes per pixel": (usage.peak_bytes - start.peak_bytes) / pixels,
                }
            )
            source.unlink()
    table("One big image on all cores; the last two columns are above start-up", rows)


def master_memory(options: Options) -> None:
    icon = options.scratch / "icon.png"
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (20, 20, 3), np.uint8)).save(icon)
    # Each rank reports its own peak as it exits; the launcher's figure would be the largest's.
    report = (
        "import atexit, os, resource; from farm.cli.main import main; "
        "from farm.cluster.rank import current_launch; "
        "current_launch().rank or atexit.register(lambda: print('\\n', "
        "resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)); main()"
    )
    rows = []
    for count in (100, 1000) if options.quick else (1000, 10_000):
        folder = linked_folder(options.scratch / f"icons-{count}", [icon], count)
        row: dict[str, object] = {"files": count}
        for name, flags in (("own palettes", []), ("shared palette", ["--shared-palette"])):
            words = ["quantize", folder, "-o", f"{folder}-out/", "--json", "--force", *flags]
            usage = run_command([*mpiexec_command(3), sys.executable, "-c", report, *words])
            row[f"{name}, MB"] = int(usage.output.split()[-1]) * 1024 / 1e6
        rows.append(row)
    table("The master's peak memory, 3 ranks", rows)

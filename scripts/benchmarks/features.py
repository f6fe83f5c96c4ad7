"""Each feature through the API, the command and MPI, on a small and a large input.

The inputs are made here from scikit-image's photographs, and no constant was chosen on them.
"""

import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
import skimage
from ffmpeg_gif import MODES
from footage import pan, save_frames
from harness import FARM, Options, best_times, run_command, table
from PIL import Image, ImageDraw
from stills import PNGQUANT, read_rgb

import farm
from farm.cluster.launcher import mpiexec_command
from farm.color.options import METHODS

DATA = Path(skimage.data_dir)
SIZES = {"0.1 MP": (400, 256), "4 MP": (2400, 1664)}
WEB_COLORS = np.stack(np.meshgrid(*[np.arange(0, 256, 51)] * 3), axis=-1).astype(np.uint8)


def run(options: Options) -> None:
    for size in list(SIZES)[: 1 if options.quick else None]:
        stills(options.scratch, size)
    for files in (8, 200)[: 1 if options.quick else None]:
        collections(options.scratch, files)
    for size, frames in [((320, 180), 25), ((1280, 720), 100)][: 1 if options.quick else None]:
        clips(options.scratch, size, frames)
    studies(options.scratch)


def timed(words: list, api=None, on_ranks: bool = True) -> tuple[dict, object]:
    """The columns that all rows share, and the command's JSON."""

    def best(command: list):
        return min((run_command(command) for _ in range(2)), key=lambda usage: usage.seconds)

    command = [*FARM, *words, "--json", "--force"]
    usage = best(command)
    columns = {
        "API s": best_times(api, repeats=2)[0] if api else "-",
        "command s": usage.seconds,
        "3 ranks s": best([*mpiexec_command(3), *command]).seconds if on_ranks else "-",
        "peak MB": round(usage.peak_bytes / 1e6),
    }
    return columns, json.loads(usage.output)


def pictures(folder: Path, size: tuple[int, int]) -> dict[str, Path]:
    """A mosaic of photographs at their own scale, the same with alpha, a screenshot, and noise."""
    random = np.random.default_rng(0)
    names = "rocket.jpg", "motorcycle_right.png", "ihc.png", "chelsea.png", "retina.jpg"
    photo = Image.new("RGB", size)
    for number, place in enumerate(np.ndindex(size[0] // 400, -(-size[1] // 256))):
        source = Image.open(DATA / names[number % len(names)])
        left, top = (int(random.integers(n)) for n in np.subtract(source.size, (400, 256)))
        photo.paste(
            source.crop((left, top, left + 400, top + 256)), (400 * place[0], 256 * place[1])
        )
    faded = photo.convert("RGBA")
    faded.putalpha(Image.radial_gradient("L").resize(size).point(lambda level: 400 - 2 * level))
    screen = Image.new("RGB", size, "white")
    for top in range(0, size[1], 18):
        ink = tuple(random.integers(160, size=3))
        words = " ".join(map(hex, random.integers(1 << 30, size=size[0] // 90)))
        ImageDraw.Draw(screen).text((8, top), words, ink, font_size=13)
    screen.paste(photo.resize((size[0] // 4, size[1] // 4)), (size[0] // 2, size[1] // 2))
    noise = Image.fromarray(random.integers(256, size=(*size[::-1], 3), dtype=np.uint8))
    images = {"photo": photo, "alpha": faded, "screenshot": screen, "noise": noise}
    for name, image in images.items():
        image.save(folder / f"{name}.png")
    return {name: folder / f"{name}.png" for name in images}


def squared_error(source: Path, output: Path) -> float:
    """As `farm` defines it: with alpha, the mean of the errors over black and over white."""

    def over(path: Path, color: str) -> np.ndarray:
        image = Image.open(path).convert("RGBA")
        return np.asarray(Image.alpha_composite(Image.new("RGBA", image.size, color), image), "f4")

    gaps = (over(source, color) - over(output, color) for color in ("black", "white"))
    return float(np.mean([4 * np.square(gap).mean() for gap in gaps]))


def stills(folder: Path, size: str) -> None:
    inputs = pictures(folder, SIZES[size])
    Image.fromarray(WEB_COLORS.reshape(1, -1, 3)).save(web := folder / "web.png")
    plain = {"metric": "rgb", "dither": 0}
    # The input, our options, and pngquant's nearest ones.
    cases = {name: (name, {}, []) for name in inputs} | {
        "photo, rgb, no dither": ("photo", plain, ["--nofs"]),
        "screenshot, rgb, no dither": ("screenshot", plain, ["--nofs"]),
        "16 colours": ("photo", {"colors": 16}, ["16"]),
        "2 colours": ("photo", {"colors": 2}, ["2"]),
        "effort 10": ("photo", {"effort": 10}, ["--speed", "1"]),
        "fixed palette": ("photo", {"palette": web}, ["--map", web]),
    }
    cases |= {f"method {name}": ("photo", {"method": name}, ["--nofs"]) for name in METHODS[1:]}
    rows, ours, theirs = [], folder / "ours.png", folder / "theirs.png"
    for name, (kind, settings, peer_flags) in cases.items():
        source = inputs[kind]
        flags = [f"--{key}={value}" for key, value in settings.items()]

        def api(source: Path = source, settings: dict = settings) -> None:
            farm.quantize(source, **settings).save(folder / "api.png")

        columns, _ = timed(["quantize", source, "-o", ours, *flags], api)
        peer = run_command([PNGQUANT, "--force", "--output", theirs, *peer_flags, source])
        rows.append(
            {"feature": name, **columns, "MSE": squared_error(source, ours)}
            | {"kB": ours.stat().st_size / 1e3, "pngquant s": peer.seconds}
            | {"its MB": round(peer.peak_bytes / 1e6), "its MSE": squared_error(source, theirs)}
            | {"its kB": theirs.stat().st_size / 1e3}
        )
    table(f"One PNG of {size}, from file to file", rows)

    rows = []
    for merge in ("proximity", "statistical", "weighted"):
        words = ["run", inputs["photo"], "--merge", merge]
        local, answer = timed([*words, "--backend=local"], on_ranks=False)
        ranks = timed([*words, "--ranks=3"], on_ranks=False)[0]["command s"]
        rows.append({"merge": merge, **local, "3 ranks s": ranks, "MSE": answer["mse"]})
    table(f"farm run on {size}", rows)


def collections(folder: Path, files: int) -> None:
    frames = pan(DATA / "motorcycle_right.png", (400, 256), files, 300 / files)
    source = save_frames(frames, folder / f"collection-{files}")
    cases = {"PNG": [], "GIF": ["--format=gif"], "shared palette": ["--shared-palette"]}
    script = f'ls | xargs -P2 -I@ "{PNGQUANT}" --force --output "{folder}/peer-@" @'
    peer = run_command(["sh", "-c", script], source).seconds
    rows = []
    for name, flags in cases.items():
        columns, answer = timed(["quantize", source, "-o", folder / "collected", *flags])
        mse = float(np.mean([row["mse"] for row in answer]))
        rows.append({"feature": name, **columns, "MSE": mse, "pngquant, xargs -P2, s": peer})
    table(f"A folder of {files} PNGs of 0.1 MP", rows)


def clips(folder: Path, size: tuple[int, int], count: int) -> None:
    Image.open(DATA / "motorcycle_right.png").resize((1778, 1200)).save(wide := folder / "wide.png")
    source = save_frames(pan(wide, size, count, 2.5), folder / f"clip-{count}")
    frames = [read_rgb(path) for path in sorted(source.iterdir())]
    cases = {
        "GIF": ("out.gif", {}),
        "GIF, 16 colours": ("out.gif", {"colors": 16}),
        "GIF, quality 100": ("out.gif", {"quality": 100}),
        "GIF, som": ("out.gif", {"method": "som"}),
        "GIF, minvar": ("out.gif", {"method": "minvar"}),
        "APNG": ("out.apng", {}),
        "numbered PNGs": (f"out-{count}/", {}),
    }
    peer = [sys.executable, Path(__file__).with_name("ffmpeg_gif.py"), source / "%05d.png"]
    peer_s = run_command([*peer, next(iter(MODES)), folder / "peer.gif"]).seconds
    rows = []
    for name, (output, settings) in cases.items():
        flags = [f"--{key}={value}" for key, value in settings.items()]
        api = partial(lambda settings: list(farm.quantize_frames(frames, **settings)), settings)
        columns, answer = timed(["video", source, "-o", f"{folder}/{output}", *flags], api)
        figures = {"MSE": answer["mse"], "MB": answer["bytes"] / 1e6, "FFmpeg's GIF s": peer_s}
        rows.append({"feature": name, **columns, **figures})
    table(
        f"A pan of {count} PNG frames of {size[0]}x{size[1]}; the API neither reads nor writes",
        rows,
    )


def studies(folder: Path) -> None:
    report = ["--report", folder / "page.html"]
    axes = {"workers": list(range(1, 41)), "latency": [f"{n}us" for n in range(1, 26)]}
    sweep = [f"--{key}={','.join(map(str, values))}" for key, values in axes.items()]
    cases = {
        "simulate": (["simulate"], farm.simulate),
        "simulate, report": (["simulate", *report], None),
        "a sweep of 1,000 points": (["simulate", *sweep], partial(farm.sweep, **axes)),
        "the sweep, report": (["simulate", *sweep, *report], None),
        "paper": (["paper"], None),
        "paper, report": (["paper", *report], None),
    }
    table("Studies", [{"feature": name, **timed(*case)[0]} for name, case in cases.items()])

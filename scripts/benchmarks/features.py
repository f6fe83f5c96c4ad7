"""Each image and video feature through the API, the command and MPI, at three sizes.

The inputs are made here from scikit-image's photographs, and no constant was chosen on them.
"""

import json
import sys
from functools import partial
from pathlib import Path

import av
import numpy as np
import skimage
from ffmpeg_gif import MODES
from footage import pan, save_frames
from harness import FARM, Options, run_command, table
from interfaces import each_interface
from PIL import Image, ImageDraw
from stills import PNGQUANT

import farm
from farm.color.options import METHODS

DATA = Path(skimage.data_dir)
SIZES = {"0.1 MP": (400, 256), "4 MP": (2400, 1664), "40 MP": (7600, 5248)}
WEB_COLORS = np.stack(np.meshgrid(*[np.arange(0, 256, 51)] * 3), axis=-1).astype(np.uint8)
EDITS = ["--crop=300x160+10+10", "--width=240", "--speed=2"]


def run(options: Options) -> None:
    sizes = slice(1 if options.quick else None)
    for size in list(SIZES)[sizes]:
        stills(options.scratch, size)
    for files in (8, 200, 2000)[sizes]:
        collections(options.scratch, files)
    for size, frames in [((320, 180), 25), ((640, 360), 100), ((640, 360), 1000)][sizes]:
        clips(options.scratch, size, frames)


def timed(words: list, api=None, **options) -> tuple[dict, object]:
    """The columns that all rows share, and the command's JSON."""
    columns, output = each_interface([*words, "--json", "--force"], api, **options)
    return columns, json.loads(output)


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
        image.save(folder / f"{name}.png", compress_level=1)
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
        "quality 70": ("photo", {"quality": 70}, ["--quality", "0-70"]),
        "ordered pattern": ("photo", {"pattern": "ordered"}, []),
    }
    cases |= {f"method {name}": ("photo", {"method": name}, ["--nofs"]) for name in METHODS[1:]}
    if size == "40 MP":
        cases = {name: cases[name] for name in ("photo", "alpha", "screenshot")}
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


def collections(folder: Path, files: int) -> None:
    frames = pan(DATA / "motorcycle_right.png", (200, 128), files, 500 / files)
    source = save_frames(frames, folder / f"collection-{files}")
    cases = {
        "PNG": [],
        "--resume, all done": ["--resume"],
        "GIF": ["--format=gif"],
        "shared palette": ["--shared-palette"],
    }
    script = f'ls | xargs -P2 -I@ "{PNGQUANT}" --force --output "{folder}/peer-@" @'
    peer = {"pngquant, xargs -P2, s": run_command(["sh", "-c", script], source).seconds}
    words = ["quantize", source, "-o", folder / f"collected-{files}"]
    chosen = list(cases)[: 2 if files > 1000 else None]
    rows = [{"feature": name, **timed([*words, *cases[name]])[0], **peer} for name in chosen]
    # Each run of --in-place needs files that no earlier run has shrunk.
    first, again = (run_command([*FARM, "quantize", source, "--in-place"]) for _ in range(2))
    for name, usage in (("--in-place", first), ("--in-place, all done", again)):
        measured = {"command s": usage.seconds, "3 ranks s": "-"}
        peak = {"peak MB": round(usage.peak_bytes / 1e6)}
        rows.append({"feature": name, "API s": "-", **measured, **peak, **peer})
    table(f"A folder of {files:,} PNGs of 200x128", rows)


def clips(folder: Path, size: tuple[int, int], count: int) -> None:
    Image.open(DATA / "motorcycle_right.png").resize((1778, 1200)).save(wide := folder / "wide.png")
    source = folder / f"clip-{count}.mp4"
    with av.open(source, "w") as clip:
        stream = clip.add_stream("libx264", 25, {"preset": "veryfast"})
        stream.width, stream.height = size
        for frame in pan(wide, size, count, min(2.5, 1000 / count)):
            clip.mux(stream.encode(av.VideoFrame.from_image(frame)))
        clip.mux(stream.encode())
    peer = [sys.executable, Path(__file__).with_name("ffmpeg_gif.py"), source]
    peer_s = run_command([*peer, next(iter(MODES)), folder / "peer.gif"]).seconds
    # The output, the options that the API shares, and other flags.
    cases = {
        "GIF": ("out.gif", {}, []),
        "GIF, 16 colours": ("out.gif", {"colors": 16}, []),
        "GIF, quality 100": ("out.gif", {"quality": 100}, []),
        "GIF, fixed palette": ("out.gif", None, ["--palette", folder / "web.png"]),
        "GIF, cropped, scaled, faster": ("out.gif", None, EDITS),
        "GIF, 3 kB per frame": ("out.gif", None, [f"--max-size={3 * count}kB"]),
        "GIF, som": ("out.gif", {"method": "som"}, []),
        "GIF, minvar": ("out.gif", {"method": "minvar"}, []),
        "APNG": ("out.apng", {}, []),
        "numbered PNGs": (f"out-{count}/", {}, []),
    }
    rows = []
    for name, (output, settings, flags) in list(cases.items())[: 1 if count > 500 else None]:
        flags = [*flags, *(f"--{key}={value}" for key, value in (settings or {}).items())]
        api = None if settings is None else partial(count_frames, source, settings)
        columns, answer = timed(["video", source, "-o", f"{folder}/{output}", *flags], api)
        figures = {"MSE": answer["mse"], "MB": answer["bytes"] / 1e6, "FFmpeg's GIF s": peer_s}
        rows.append({"feature": name, **columns, **figures})
    table(f"A pan of {count:,} frames of {size[0]}x{size[1]} in H.264", rows)


def count_frames(source: Path, settings: dict) -> int:
    return sum(1 for _ in farm.quantize_frames(source, **settings))

"""`farm video` beside gifski and FFmpeg: speed, size, error, looks and flicker."""

import inspect
import shutil
import sys
import textwrap
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import footage
import numpy as np
from ffmpeg_gif import MODES
from harness import FARM, run_command, table
from PIL import Image, ImageSequence
from scores import butteraugli, ssimulacra2

SCORED_FRAMES = 3  # The scores take seconds per frame.
SIZE = 640, 360


def clips(options):
    """Each clip's name, its frames, and its file if it has one."""
    for path in sorted((options.data / "video").iterdir()):
        large = next(footage.decoded(path, 1)).height >= 720
        yield path.stem, footage.decoded(path, 30 if options.quick else 75 if large else 250), path
    large, photos, graphics = (options.data / name for name in ("large", "photos", "graphics"))
    count = 30 if options.quick else 200
    slides = [photos / f"{name}.png" for name in ("curler", "peacock", "shawls", "kodim21")]
    made = {
        "steady pan": footage.steady_pan(large / "Akihabara.jpg", SIZE, count),
        "pan to rest": footage.steady_pan(large / "Boothbay.jpg", SIZE, count, count // 5),
        "slides": footage.slides(slides, SIZE, count),
        "screen": footage.screen(graphics / "gui.png", photos / "kodim15.png", SIZE, count),
        "terminal": footage.terminal(inspect.getsource(textwrap), SIZE, count),
    }
    yield from ((name, frames, None) for name, frames in made.items())


def shown_frames(gif):
    """A frame for each 1/RATE of a second, since frames that are alike are merged."""
    with Image.open(gif) as image:
        for frame in ImageSequence.Iterator(image):
            pixels = np.asarray(frame.convert("RGB"))
            yield from [pixels] * max(1, round(frame.info["duration"] * footage.RATE / 1000))


def judge(folder, gif):
    """The size, MSE, scores and flicker of a GIF of the frames in a folder."""
    paths = sorted(folder.iterdir())
    scored = np.linspace(0, len(paths), 2 * SCORED_FRAMES + 1)[1::2].astype(int)
    errors, scores, change, still_pixels, last = [], [], 0, 0, None
    for number, (path, frame) in enumerate(zip(paths, shown_frames(gif), strict=False)):
        original = np.asarray(Image.open(path))
        source, shown = original.astype(np.int16), frame.astype(np.int16)
        errors.append(3 * np.square(source - shown, dtype=np.int32).mean())
        if last:
            moved = np.abs(source - last[0])
            still = np.maximum(np.maximum(moved[..., 0], moved[..., 1]), moved[..., 2]) <= 2
            change += np.square((shown - last[1]) * still[..., None], dtype=np.int32).sum()
            still_pixels += still.sum()
        last = source, shown
        if number in scored:
            scores.append([score(original, frame) for score in (ssimulacra2, butteraugli)])
    looks = dict(zip(("SSIMULACRA2", "butteraugli"), np.mean(scores, axis=0), strict=True))
    size = gif.stat().st_size / 1e6
    return {"MB": size, "MSE": np.mean(errors), **looks, "flicker": change / still_pixels}


def gifski(folder):
    """The command for a folder of frames. Without their size, gifski would shrink them."""
    paths = sorted(folder.iterdir())
    width, height = Image.open(paths[0]).size
    return [
        "gifski",
        "--quiet",
        "--fps",
        footage.RATE,
        "--width",
        width,
        "--height",
        height,
        *paths,
    ]


def compare(clip, folder, commands):
    """A row for each command, which writes the GIF whose path is put after it."""
    count = len(list(folder.iterdir()))
    outputs = [folder.with_name(f"{number}.gif") for number in range(len(commands))]
    seconds = [
        min(run_command([*command, output]).seconds for _ in range(2 if tool == "farm" else 1))
        for (tool, command), output in zip(commands.items(), outputs, strict=True)
    ]
    with ProcessPoolExecutor() as executor:
        figures = list(executor.map(judge, [folder] * len(outputs), outputs))
    for tool, taken, figure in zip(commands, seconds, figures, strict=True):
        speed = {"frames/s": count / taken, "farm's speed": f"{taken / seconds[0]:.1f}x"}
        yield {"clip": clip, "tool": tool, **speed, **figure}


def run(options):
    if not shutil.which("gifski"):
        sys.exit("this suite needs gifski on the PATH")
    from_frames, from_files = [], []
    for name, frames, path in clips(options):
        folder = footage.save_frames(frames, options.scratch / "frames")
        paths = sorted(folder.iterdir())
        width, height = Image.open(paths[0]).size
        commands = {
            "farm": [*FARM, "video", folder, "--force", "-o"],
            "gifski": [*gifski(folder), "-o"],
        }
        from_frames += compare(f"{name}, {len(paths)} of {width}x{height}", folder, commands)
        if name == "bikes" and not options.quick:
            ffmpeg = sys.executable, Path(__file__).with_name("ffmpeg_gif.py"), path
            commands = {"farm": [*FARM, "video", path, "--force", "-o"]}
            commands |= {f"FFmpeg, {mode}": [*ffmpeg, mode] for mode in MODES}
            from_files += compare(path.name, folder, commands)
        shutil.rmtree(folder)
    table("From PNG frames", from_frames)
    if from_files:
        table("From the video file", from_files)

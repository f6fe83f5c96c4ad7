"""`farm video` beside gifski and FFmpeg: speed, size, error, looks and flicker."""

import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import footage
import numpy as np
from ffmpeg_gif import MODES
from harness import FARM, run_command, table
from PIL import Image, ImageSequence
from ssimulacra2 import compute_ssimulacra2

SCORED_FRAMES = 3  # SSIMULACRA2 takes seconds a frame.


def clips(options):
    """Each clip's name, its frames, and its file if it has one."""
    for path in sorted((options.data / "video").iterdir()):
        large = next(footage.decoded(path, 1)).height >= 720
        count = 30 if options.quick else 132 if large else 250
        yield path.stem, footage.decoded(path, count), path
    photos, graphics = options.data / "large", options.data / "graphics"
    if photos.is_dir():
        count, size = 30 if options.quick else 250, (640, 360)
        yield "pan", footage.pan(photos / "Akihabara.jpg", size, count, 1.5, zoom=0.2), None
        window = options.data / "photos" / "kodim15.png"
        yield "screen", footage.screen(graphics / "gui.png", window, size, count), None
        page, window = photos / "Boothbay.jpg", graphics / "terminal.png"
        yield "scrolled photo", footage.screen(page, window, size, count), None
        stills = sorted((options.data / "photos").glob("*.png"))[-5:]
        yield "slides", footage.slides(stills, size, count), None


def shown_frames(gif):
    """A frame for each 1/RATE of a second, since gifski merges frames that are alike."""
    with Image.open(gif) as image:
        for frame in ImageSequence.Iterator(image):
            pixels = frame.convert("RGB")
            yield from [pixels] * max(1, round(frame.info["duration"] * footage.RATE / 1000))


def judge(folder, gif):
    """The size, MSE, SSIMULACRA2 and flicker of a GIF of the frames in a folder."""
    paths = sorted(folder.iterdir())
    scored = np.linspace(0, len(paths), 2 * SCORED_FRAMES + 1)[1::2].astype(int)
    errors, scores, change, still_pixels, last = [], [], 0, 0, None
    for number, (path, frame) in enumerate(zip(paths, shown_frames(gif), strict=False)):
        source, shown = np.asarray(Image.open(path), np.int16), np.asarray(frame, np.int16)
        errors.append(3 * np.square(source - shown, dtype=np.int32).mean())
        if last:
            moved = np.abs(source - last[0])
            still = np.maximum(np.maximum(moved[..., 0], moved[..., 1]), moved[..., 2]) <= 2
            change += np.square((shown - last[1]) * still[..., None], dtype=np.int32).sum()
            still_pixels += still.sum()
        last = source, shown
        if number in scored:
            frame.save(gif.with_suffix(".png"), compress_level=0)
            scores.append(compute_ssimulacra2(path, gif.with_suffix(".png")))
    quality = {"MSE": np.mean(errors), "SSIMULACRA2": np.mean(scores)}
    return {"MB": gif.stat().st_size / 1e6, **quality, "flicker": change / still_pixels}


def compare(clip, folder, commands):
    """A row for each command, which writes the GIF whose path is put after it."""
    count = len(list(folder.iterdir()))
    outputs = [folder.with_name(f"{number}.gif") for number in range(len(commands))]
    seconds = [
        min(run_command([*command, output]).seconds for _ in range(3 if tool == "farm" else 1))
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
        label = f"{name}, {len(paths)} of {width}x{height}"
        size = "--width", width, "--height", height
        commands = {
            "farm": [*FARM, "video", folder, "--force", "-o"],
            "gifski": ["gifski", "--quiet", "--fps", footage.RATE, *size, *paths, "-o"],
        }
        from_frames += compare(label, folder, commands)
        if height >= 720 and not options.quick:
            shutil.rmtree(folder)
            footage.save_frames(footage.decoded(path, None), folder)
            ffmpeg = sys.executable, Path(__file__).with_name("ffmpeg_gif.py"), path
            commands = {"farm": [*FARM, "video", path, "--force", "-o"]}
            commands |= {f"FFmpeg, {mode}": [*ffmpeg, mode] for mode in MODES}
            from_files += compare(path.name, folder, commands)
        shutil.rmtree(folder)
    table("From PNG frames", from_frames)
    if from_files:
        table("From the video file", from_files)

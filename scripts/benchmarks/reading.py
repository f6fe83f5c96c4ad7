"""What our own PNG reader gains for whole commands, beside reading PNGs with Pillow."""

import sys
from functools import partial
from itertools import islice

import av
from harness import FARM, Options, best_times, run_command, table
from PIL import Image

_WITH_PILLOW = """
import farm.media.image, farm.media.pillow
from farm.cli.main import main
farm.media.image.read_png = farm.media.pillow.read_with_pillow
main()
"""


def run(options: Options) -> None:
    photos, large = options.data / "photos", options.scratch / "large.png"
    Image.open(options.data / "large" / "Bryggen_17mp.jpg").save(large, compress_level=3)
    frames = options.scratch / "frames"
    frames.mkdir()
    with av.open(options.data / "video" / "bigbuckbunny.mp4") as clip:
        for number, frame in enumerate(islice(clip.decode(video=0), 50)):
            frame.to_image().save(frames / f"{number}.png", compress_level=3)
    inputs = {
        "one photograph": ("quantize", photos / "kodim23.png", "one.png"),
        "the folder of photographs": ("quantize", photos, "folder/"),
        "a PNG of 17 MP": ("quantize", large, "large-out.png"),
        "50 frames of 1280x720, to a GIF": ("video", frames, "clip.gif"),
    }
    rows = []
    for name, (verb, source, output) in inputs.items():
        words = [verb, source, "-o", f"{options.scratch}/{output}", "--force"]
        commands = ([*FARM, *words], [sys.executable, "-c", _WITH_PILLOW, *words])
        calls = (partial(run_command, command) for command in commands)
        ours, pillow = best_times(*calls, repeats=2 if options.quick else 5)
        rows.append({"input": name, "ours, s": ours, "Pillow, s": pillow, "ratio": pillow / ours})
    table("Whole commands with each PNG reader", rows)

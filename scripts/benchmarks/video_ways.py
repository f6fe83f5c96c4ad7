"""The outputs, methods and interfaces of `farm video`: time, size, error and memory."""

import json
import sys
import time

import footage
from harness import FARM, run_command, table
from video import judge

import farm
from farm.cluster.launcher import mpiexec_command

WAYS = [
    "o.gif",
    "o.gif --quality 100",
    "o.gif --quality 90",
    "o.gif --quality 60",
    "o.gif --quality 20",
    "o.gif --colors 64",
    "o.gif --colors 32",
    "o.gif --colors 16",
    "o.gif --colors 16 --method som",
    "o.gif --colors 16 --method minvar",
    "o.gif --colors 16 --method first",
    "o.apng",
    "out/",
]
# The command with whole frames and Pillow's encoder at any number of colours.
LIBRARY_ENCODER = """
import farm.cli.main, farm.video.writers
farm.video.writers.MOST_WHOLE_COLORS = 256
farm.cli.main.main()
"""


def measure(label, command, scratch):
    usage = run_command([*command, "--force", "--json"], scratch)
    summary = json.loads(usage.output)
    speed = {"frames": summary["frames"], "frames/s": summary["frames"] / usage.seconds}
    result = {"MB": summary["bytes"] / 1e6, "MSE": summary["mse"]}
    return {"way": label, **speed, **result, "peak MB": usage.peak_bytes / 1e6}


def run(options):
    clip, scratch = options.data / "video" / "bikes.mp4", options.scratch
    for way in ("o.gif", "o.apng"):  # Compile the kernels.
        measure(way, [*FARM, "video", clip, "--duration", 2, "-o", way], scratch)
    video = [*FARM, "video", clip, "-o"]
    rows = [measure(f"-o {way}", [*video, *way.split()], scratch) for way in WAYS]
    rows.append(measure("-o o.gif --threads 1", [*video, "o.gif", "--threads", 1], scratch))
    rows.append(measure("-o o.gif on 3 ranks", [*mpiexec_command(3), *video, "o.gif"], scratch))
    next(farm.quantize_frames(clip))
    began = time.perf_counter()
    errors = [result.mse for result in farm.quantize_frames(clip)]
    speed = {"frames": len(errors), "frames/s": len(errors) / (time.perf_counter() - began)}
    rows.append({"way": "quantize_frames", **speed, "MB": "", "MSE": sum(errors) / len(errors)})
    table("bikes.mp4", rows)

    folder, longer = (
        footage.save_frames(footage.decoded(clip), scratch / "frames"),
        scratch / "long",
    )
    longer.mkdir()
    for number, path in enumerate(sorted(folder.iterdir()) * (2 if options.quick else 10)):
        (longer / f"{number}.png").symlink_to(path)
    rows = [measure("GIF", [*FARM, "video", f, "-o", "o.gif"], scratch) for f in (folder, longer)]
    table("The same frames, repeated", rows)

    rows = []
    for quality in (80, 50, 20):
        flags = "--quality", quality, "--metric", "rgb", "--dither", 0, "-o", "o.gif", "--force"
        run_command([sys.executable, "-c", LIBRARY_ENCODER, "video", folder, *flags], scratch)
        rows.append({"quality": quality, **judge(folder, scratch / "o.gif")})
    table("With Pillow's GIF encoder", rows)

"""The outputs, methods and interfaces of `farm video`: time, size, error and memory."""

import json
import time

import footage
from harness import FARM, run_command, table

import farm
from farm.cluster.launcher import mpiexec_command
from farm.media.clip import Clip
from farm.pools import LocalPool
from farm.video.options import video_options
from farm.video.writers import write_gif

WAYS = [
    "o.gif",
    "o.gif --quality 100",
    "o.gif --quality 50",
    "o.gif --quality 1",
    "o.gif --colors 33",
    "o.gif --colors 32",
    "o.gif --colors 16",
    "o.gif --colors 16 --method som",
    "o.gif --max-size 8MB",
    "o.gif --max-size 1MB",
    "o.gif --threads 1",
    "o.apng",
    "out/",
]


class TimedPool(LocalPool):
    """Runs tasks on the caller's thread, and adds up their time."""

    def __init__(self):
        super().__init__(1)
        self.seconds = 0.0

    def map(self, task, items, ahead=None):
        for item in items:
            began = time.perf_counter()
            result = task(item)
            self.seconds += time.perf_counter() - began
            yield result


def measure(label, command, scratch):
    usage = run_command([*command, "--force", "--json"], scratch)
    summary = json.loads(usage.output)
    speed = {"frames": summary["frames"], "seconds": usage.seconds}
    result = {"MB": summary["bytes"] / 1e6, "MSE": summary["mse"]}
    return {"way": label, **speed, **result, "peak MB": usage.peak_bytes / 1e6}


def ways(clip, scratch):
    video = [*FARM, "video", clip, "-o"]
    for way in WAYS:
        yield measure(f"-o {way}", [*video, *way.split()], scratch)
    yield measure("-o o.gif on 3 ranks", [*mpiexec_command(3), *video, "o.gif"], scratch)
    next(farm.quantize_frames(clip))
    began = time.perf_counter()
    errors = [result.mse for result in farm.quantize_frames(clip)]
    speed = {"frames": len(errors), "seconds": time.perf_counter() - began}
    yield {"way": "quantize_frames", **speed, "MB": "", "MSE": sum(errors) / len(errors)}


def stages(path):
    """Milliseconds per frame on one thread, for the work of the master and of the workers."""
    options, pool, clip = video_options(), TimedPool(), Clip(path)
    list(write_gif(clip.replace(duration=0.2), options, len, LocalPool(1), LocalPool(1)))
    began = time.perf_counter()
    frames = sum(1 for _ in clip.frames())
    decoded = time.perf_counter()
    list(write_gif(clip, options, len, pool, LocalPool(1)))
    decoding, total = decoded - began, time.perf_counter() - decoded
    rest = total - decoding - pool.seconds
    times = {"decoding": decoding, "rest of the master": rest, "workers": pool.seconds}
    limits = {"most speed-up": total / (decoding + rest), "if workers decoded": total / rest}
    return {"clip": path.name} | {key: 1000 * s / frames for key, s in times.items()} | limits


def run(options):
    clip, scratch = options.data / "video" / "bikes.mp4", options.scratch
    for way in WAYS:  # Compile the kernels.
        measure(way, [*FARM, "video", clip, "--duration", 0.2, "-o", *way.split()], scratch)
    table("bikes.mp4", ways(clip, scratch))
    table("Milliseconds per frame", map(stages, (clip, clip.with_name("bigbuckbunny.mp4"))))

    folder, longer = (
        footage.save_frames(footage.decoded(clip), scratch / "frames"),
        scratch / "long",
    )
    longer.mkdir()
    for number, path in enumerate(sorted(folder.iterdir()) * (2 if options.quick else 5)):
        (longer / f"{number}.png").symlink_to(path)
    rows = [measure("GIF", [*FARM, "video", f, "-o", "o.gif"], scratch) for f in (folder, longer)]
    large = footage.save_8k(options.data / "large" / "Akihabara.jpg", scratch / "8k.mp4", 8)
    rows.append(measure("8K", [*FARM, "video", large, "-o", "o.gif"], scratch))
    table("Memory", rows)

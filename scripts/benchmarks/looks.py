"""SSIMULACRA2 and file size of `farm quantize` with its defaults, beside pngquant. Not timed."""

from concurrent.futures import ProcessPoolExecutor
from statistics import mean

from harness import FARM, run_command, table
from ssimulacra2 import compute_ssimulacra2
from stills import PNGQUANT, image_groups

PALETTE_SIZES = 256, 64, 16


def compare(path, mine, colors):
    """Our score, the peer's, and the sizes of the two files."""
    theirs = path.with_name(f"pngquant-{path.name}")
    run_command([PNGQUANT, colors, "--force", "--output", theirs, path])
    scores = [compute_ssimulacra2(path, output) for output in (mine, theirs)]
    return *scores, mine.stat().st_size, theirs.stat().st_size


def run(options):
    groups, folder = image_groups(options), options.scratch / "ours"
    everything = [path for paths in groups.values() for path in paths]
    for colors in PALETTE_SIZES:
        run_command([*FARM, "quantize", *everything, "--colors", colors, "-o", folder, "--force"])
        rows = []
        with ProcessPoolExecutor() as executor:
            jobs = {
                path: executor.submit(compare, path, folder / path.name, colors)
                for path in everything
            }
        for name, paths in groups.items():
            mine, theirs, my_bytes, their_bytes = zip(
                *(jobs[path].result() for path in paths), strict=True
            )
            gains = [a - b for a, b in zip(mine, theirs, strict=True)]
            rows.append(
                {
                    "images": f"{name} ({len(paths)})",
                    "ours": f"{mean(mine):.1f}",
                    "pngquant": f"{mean(theirs):.1f}",
                    "mean gain": f"{mean(gains):+.1f}",
                    "least gain": f"{min(gains):+.1f}",
                    "bytes, relative": f"{sum(my_bytes) / sum(their_bytes):.3f}",
                }
            )
        table(f"SSIMULACRA2 at {colors} colours", rows)

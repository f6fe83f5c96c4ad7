"""The looks and the file sizes of `farm quantize` on opaque images, beside pngquant. Not timed."""

from concurrent.futures import ProcessPoolExecutor
from statistics import mean

import numpy as np
from harness import geometric_mean, table
from PIL import Image
from scores import butteraugli, flip, ssimulacra2
from stills import image_groups, quantize_with_both, read_rgb

PALETTE_SIZES = 256, 32
QUALITIES = 10, 30, 50, 70, 90
LARGEST = 768, 512  # The scores take seconds per megapixel.


def shrink(path, crop):
    with Image.open(path) as image:
        if crop:
            image = image.crop((0, 0, *map(min, image.size, LARGEST, strict=True)))
        image.thumbnail([max(LARGEST)] * 2)
        image.load()
    image.save(path)


def compare(path, mine, theirs):
    """Ratios of butteraugli, FLIP and bytes, and the gain in SSIMULACRA2."""
    source, *results = map(read_rgb, (path, mine, theirs))
    if all((result == source).all() for result in results):
        return 1, 1, mine.stat().st_size / theirs.stat().st_size, 0
    scores = [[score(source, result) for result in results] for score in (butteraugli, flip)]
    scores.append([mine.stat().st_size, theirs.stat().st_size])
    gain = ssimulacra2(source, results[0]) - ssimulacra2(source, results[1])
    return *(ours / peer for ours, peer in scores), gain


def defaults(groups, folder, executor):
    for colors in PALETTE_SIZES:
        rows = []
        for name, paths in groups.items():
            outputs = quantize_with_both(paths, folder, ["--colors", colors], [colors])
            *ratios, gains = zip(*executor.map(compare, paths, *outputs), strict=True)
            row = {"images": f"{name} ({len(paths)})"}
            for title, values in zip(("butteraugli", "FLIP", "bytes"), ratios, strict=True):
                row[title] = f"{geometric_mean(values):.3f} ({max(values):.2f})"
            rows.append(row | {"SSIMULACRA2": f"{mean(gains):+.1f} ({min(gains):+.1f})"})
        table(f"{colors} colours, relative to pngquant: mean (worst)", rows)


def error_and_size(path, output):
    return butteraugli(read_rgb(path), read_rgb(output)), output.stat().st_size


def qualities(paths, folder, executor):
    """Our size at the peer's butteraugli is interpolated, for each image, on logarithmic axes."""
    runs = [
        [
            list(executor.map(error_and_size, paths, outputs))
            for outputs in quantize_with_both(paths, folder, ["--quality", q], ["-Q", f"0-{q}"])
        ]
        for q in QUALITIES
    ]
    mine, theirs = np.log(runs).transpose(1, 2, 3, 0)  # Each is image x (error, size) x quality.
    matched = [
        np.interp(peer[0], *ours[:, ours[0].argsort()], left=np.nan) - peer[1]
        for ours, peer in zip(mine, theirs, strict=True)
    ]
    columns = {
        "butteraugli": mine[:, 0],
        "pngquant's": theirs[:, 0],
        "bytes, relative": mine[:, 1] - theirs[:, 1],
        "at equal butteraugli": matched,
    }
    means = {title: np.exp(np.nanmean(logs, axis=0)) for title, logs in columns.items()}
    table(
        f"--quality beside pngquant -Q, on {len(paths)} photos",
        (
            {"quality": quality} | {title: values[at] for title, values in means.items()}
            for at, quality in enumerate(QUALITIES)
        ),
    )


def run(options):
    groups = image_groups(options)
    del groups["photos tuned on"], groups["noise"]
    for name, paths in groups.items():
        for path in paths:
            shrink(path, crop=name == "graphics")
    with ProcessPoolExecutor() as executor:
        defaults(groups, options.scratch, executor)
        qualities(groups["other photos"][::3], options.scratch, executor)

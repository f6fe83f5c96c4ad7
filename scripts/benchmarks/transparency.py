"""The looks and the file sizes of icons, cut-outs and cards, beside pngquant. Not timed."""

from concurrent.futures import ProcessPoolExecutor

import assets
import numpy as np
import oxipng
from harness import table
from PIL import Image
from scores import butteraugli
from stills import image_groups, quantize_with_both


def read_rgba(path):
    with Image.open(path) as image:
        return np.asarray(image.convert("RGBA"))


def over(pixels, background):
    opacity = pixels[..., 3:] / 255
    return np.rint(pixels[..., :3] * opacity + background * (1 - opacity)).astype(np.uint8)


def error(source, result, background):
    pair = over(source, background), over(result, background)
    return 0.0 if np.array_equal(*pair) else butteraugli(*pair)


def compare(path, mine, theirs):
    source, *results = map(read_rgba, (path, mine, theirs))
    solid = np.isin(source[..., 3], (0, 255))
    assert (results[0][..., 3] == source[..., 3])[solid].all(), path
    errors = [error(source, result, background) for background in (0, 255) for result in results]
    if b"gAMA" in path.read_bytes():  # pngquant converts these, which would count as its error.
        errors = [0.0] * 4
    optimised = oxipng.optimize_from_memory(theirs.read_bytes())
    return *errors, mine.stat().st_size, theirs.stat().st_size, len(optimised)


def groups(options):
    """The icons are samples of each theme, and the photos are among those not tuned on."""
    step = 10 if options.quick else 1
    tango, adwaita = map(assets.icons, assets.THEMES)
    symbolic = [path for path in adwaita if "symbolic" in path.name]
    large = [path for path in adwaita if "512x512" in path.parts]
    small = sorted(set(adwaita) - {*symbolic, *large})
    yield "Tango", tango[1 :: 4 * step]
    yield "Adwaita, in colour", small[1 :: 4 * step]
    yield "Adwaita, symbolic", symbolic[1 :: 40 * step]
    yield "Adwaita, 512 pixels", large[1 :: 3 * step]
    photos = image_groups(options)["other photos"][::2]
    for name, make in ("cut-outs", assets.cut_out), ("cards", assets.card):
        paths = [options.scratch / f"{name}{number}.png" for number in range(len(photos))]
        for number, (photo, path) in enumerate(zip(photos, paths, strict=True)):
            with Image.open(photo) as image:
                make(image, number).save(path)
        yield name, paths


def run(options):
    rows = []
    with ProcessPoolExecutor() as executor:
        for name, paths in groups(options):
            outputs = quantize_with_both(paths, options.scratch, [], [])
            columns = np.transpose(list(executor.map(compare, paths, *outputs)))
            *errors, mine, theirs, optimised = columns.sum(axis=1)
            row = {"images": f"{name} ({len(paths)})"}
            for title, (ours, peer) in ("over black", errors[:2]), ("over white", errors[2:]):
                row[title] = ours / peer if ours or peer else "both exact"
            row |= {"bytes": mine / theirs, "no larger": f"{(columns[4] <= columns[5]).mean():.0%}"}
            rows.append(row | {"bytes, after its oxipng": mine / optimised})
    table("Summed butteraugli and bytes, relative to pngquant --strip", rows)

"""The images of the quantizer's suites, and its peers."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import skimage
from harness import FARM, run_command
from PIL import Image

PNGQUANT = shutil.which("pngquant", path=Path(sys.executable).parent) or "pngquant"

# The fast method's constants were chosen on these photos, and on graphics.
TUNED = {
    *("kodim01", "kodim05", "kodim09", "kodim21", "adirondack_chairs", "chili_peppers"),
    *("cosmic_vista", "easter_eggs", "king_penguin", "maya_beach", "peacock", "umbrellas"),
}
_BUNDLED = ("astronaut.png", "chelsea.png", "coffee.png", "color.png", "hubble_deep_field.jpg",
            "ihc.png", "motorcycle_left.png", "retina.jpg", "rocket.jpg")  # fmt: skip


def read_rgb(path):
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB"))


def quantize_with_both(paths, folder, our_flags, their_flags):
    """The files that `farm quantize` makes in `folder`, and those that `pngquant --strip` makes."""
    inputs, mine, theirs = (
        [folder / f"{kind}{number}.png" for number in range(len(paths))]
        for kind in ("input", "ours/input", "theirs")
    )
    for path, copy, output in zip(paths, inputs, theirs, strict=True):
        shutil.copy(path, copy)
        flags = [*map(str, their_flags), "--strip", "--force"]
        subprocess.run([PNGQUANT, *flags, "--output", output, copy], check=True)
    run_command([*FARM, "quantize", *inputs, *our_flags, "-o", f"{folder}/ours/", "--force"])
    return mine, theirs


def image_groups(options):
    """Named lists of opaque images, each saved as a plain PNG so that no profile plays a part."""
    photos = sorted((options.data / "photos").glob("*.png"))
    sources = {
        "photos tuned on": [path for path in photos if path.stem in TUNED],
        "other photos": [path for path in photos if path.stem not in TUNED],
        "scikit-image": [Path(skimage.data_dir) / name for name in _BUNDLED],
        "Unsplash photos": [
            path for path in sorted((options.data / "large").iterdir()) if _is_small(path)
        ],
        "graphics": sorted((options.data / "graphics").glob("*.png")),
    }
    groups = {}
    for name, paths in sources.items():
        for path in paths[: 2 if options.quick else None]:
            copy = options.scratch / f"{path.stem}.png"
            Image.fromarray(read_rgb(path)).save(copy, compress_level=1)
            groups.setdefault(name, []).append(copy)
    groups["noise"] = [options.scratch / "noise.png"]
    noise = np.random.default_rng(0).integers(0, 256, (512, 768, 3), np.uint8)
    Image.fromarray(noise).save(groups["noise"][0])
    return groups


def _is_small(path):
    with Image.open(path) as image:
        return image.width * image.height < 4e6

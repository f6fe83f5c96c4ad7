"""The images of the quantizer's suites, and its peers."""

import shutil
import sys
from pathlib import Path

import numpy as np
import skimage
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


def image_groups(options):
    """Named lists of opaque images, each saved as a plain PNG so that no profile plays a part."""
    photos = sorted((options.data / "photos").glob("*.png"))
    new = [path for path in photos if path.stem not in TUNED]
    sources = {
        "photos tuned on": [path for path in photos if path.stem in TUNED],
        "other Kodak": [path for path in new if path.stem.startswith("kodim")],
        "other CQ100": [path for path in new if not path.stem.startswith("kodim")],
        "scikit-image": [Path(skimage.data_dir) / name for name in _BUNDLED],
        "2 MP photos": [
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

"""The batch suite's whole pipelines: ours beside pngquant, and beside pngquant and oxipng."""

import shutil
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import oxipng
from assets import THEMES, card, cut_out, icons
from harness import FARM, Options, best_times, run_command, table
from PIL import Image
from stills import PNGQUANT

CORES = 2


def size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*.png"))


def beside_pngquant(options: Options, photos: list[Path]) -> None:
    rows = []
    for count in [10] if options.quick else [len(photos), 3 * len(photos)]:
        inputs, ours, theirs = (options.scratch / f"{name}-{count}" for name in ("in", "a", "b"))
        inputs.mkdir()
        theirs.mkdir()
        for number, path in enumerate(islice(cycle(photos), count)):
            shutil.copy(path, inputs / f"{number}.png")
        script = f'ls | xargs -P{CORES} -I@ "{PNGQUANT}" --force --output "{theirs}/@" @'
        commands = [*FARM, "quantize", inputs, "-o", ours, "--force"], ["sh", "-c", script]
        farm, peer = best_times(*(partial(run_command, w, inputs) for w in commands), repeats=2)
        row = {"files": count, "farm s": farm, "pngquant s": peer, "times as fast": peer / farm}
        rows.append(row | {"bytes over pngquant's": size(ours) / size(theirs)})
    table(f"A folder of one or three copies of {len(photos)} photos, start-up included", rows)


def make_tree(root: Path, options: Options, photos: list[Path]) -> None:
    copied = {theme.name: icons(theme)[:: 50 if options.quick else 5] for theme in THEMES}
    copied |= {"graphics": sorted((options.data / "graphics").glob("*.png")), "photos": photos[::8]}
    for name, paths in copied.items():
        (root / name).mkdir(parents=True)
        for number, path in enumerate(paths):
            shutil.copyfile(path, root / name / f"{number}.png")
    for name, make in (("cut-outs", cut_out), ("cards", card)):
        (root / name).mkdir()
        for number, path in enumerate(photos[1::7]):
            make(Image.open(path).convert("RGB"), number).save(root / name / f"{number}.png")


def _optimise(path: Path) -> None:
    oxipng.optimize(path, strip=oxipng.StripChunks.safe())


def asset_tree(options: Options, photos: list[Path]) -> None:
    """Both work in place at their defaults, and keep a file that would not get smaller."""
    original, ours, theirs = (options.scratch / name for name in ("tree", "our-tree", "their-tree"))
    make_tree(original, options, photos)
    for copy in (ours, theirs):
        shutil.copytree(original, copy)
    farm_s = run_command([*FARM, "quantize", ours, "--in-place"]).seconds
    plain = options.scratch / "plain-tree"
    plain_s = run_command([*FARM, "quantize", original, "-o", plain]).seconds
    flags = "--strip --skip-if-larger --force --ext .png"
    # pngquant's status is not 0 when it skips a file.
    script = f'find . -name "*.png" | xargs -P{CORES} -n20 "{PNGQUANT}" {flags} || [ $? = 123 ]'
    pngquant_s = run_command(["sh", "-c", script], theirs).seconds
    start = time.perf_counter()
    with ProcessPoolExecutor(CORES) as pool:
        list(pool.map(_optimise, theirs.rglob("*.png")))
    oxipng_s = time.perf_counter() - start
    table(
        f"An asset tree: farm {farm_s:.1f} s in place and {plain_s:.1f} s with -o,"
        f" pngquant {pngquant_s:.1f} s, oxipng {oxipng_s:.1f} s",
        (
            {
                "folder": name or "all",
                "files": len(list((original / name).rglob("*.png"))),
                "original kB": size(original / name) / 1000,
                "farm kB": size(ours / name) / 1000,
                "peers kB": size(theirs / name) / 1000,
                "ratio": size(ours / name) / size(theirs / name),
                "ratio with -o": size(plain / name) / size(theirs / name),
            }
            for name in [*sorted(path.name for path in original.iterdir()), ""]
        ),
    )

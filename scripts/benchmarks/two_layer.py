"""The paper's job beside MiniSom, SciPy and scikit-learn, and its 17-rank launch."""

import sys

import numpy as np
from harness import FARM, Options, best_times, geometric_mean, run_command, table
from minisom import MiniSom
from PIL import Image
from scipy.cluster.vq import vq
from sklearn.cluster import KMeans

import farm
from farm.cluster.launcher import mpiexec_command
from farm.color.mapping import map_image
from farm.papers.experiment import run_single_layer
from farm.papers.lvq import draw_batches
from farm.papers.settings import TwoLayerSettings
from farm.papers.two_layer import run_two_layer

PAPER = TwoLayerSettings()
MERGES = ("proximity", "statistical", "weighted")
ONE_CORE = farm.LocalPool(1)

BARE = "import numpy; from mpi4py import MPI"


def run(options: Options) -> None:
    paths = sorted((options.data / "photos").glob("*.png"))[:: 8 if options.quick else 1]
    photos = [
        np.array(Image.open(path).convert("RGB").resize((256, 256), Image.Resampling.LANCZOS))
        for path in paths
    ]
    speed(photos[1])
    launch(options)
    quality(photos)


def minisom_first_layer(photo: np.ndarray) -> None:
    for number, batch in draw_batches(photo.reshape(-1, 3), PAPER):
        som = MiniSom(1, 256, 3, sigma=4, neighborhood_function="bubble", random_seed=number)
        som.random_weights_init(batch / 1)
        som.train(batch / 1, PAPER.passes * len(batch))


def speed(photo: np.ndarray) -> None:
    jobs = {
        f"whole job, {merge}": lambda merge=merge: run_two_layer(
            photo, TwoLayerSettings(merge=merge), ONE_CORE
        )
        for merge in MERGES
    } | {"farm.quantize, two threads": lambda: farm.quantize(photo, method="two-layer")}
    (peer,) = best_times(lambda: minisom_first_layer(photo), repeats=3)
    rows = [
        {"job": name, "ms": 1e3 * ours, "peer": "MiniSom's first layer", "peer ms": 1e3 * peer}
        for name, ours in zip(jobs, best_times(*jobs.values(), repeats=30), strict=True)
    ]
    palette = farm.quantize(photo, method="two-layer").palette
    points, codes = photo.reshape(-1, 3).astype(np.float32), palette.astype(np.float32)
    ours, peer = best_times(
        lambda: map_image(photo, palette), lambda: vq(points, codes), repeats=30
    )
    rows.append({"job": "mapping", "ms": 1e3 * ours, "peer": "SciPy's vq", "peer ms": 1e3 * peer})
    table("Speed at 256x256", (row | {"times faster": row["peer ms"] / row["ms"]} for row in rows))


def launch(options: Options) -> None:
    commands = {
        "17 bare ranks with NumPy": [*mpiexec_command(17), sys.executable, "-c", BARE],
        "farm run": [*FARM, "run"],
        "mpiexec -n 17 farm run": [*mpiexec_command(17), *FARM, "run"],
    }
    calls = [lambda command=command: run_command(command) for command in commands.values()]
    times = best_times(*calls, repeats=2 if options.quick else 4)
    rows = zip(commands, times, strict=True)
    table("A warm launch", ({"command": c, "s": s, "of bare": s / times[0]} for c, s in rows))


def quality(photos: list[np.ndarray]) -> None:
    def k_means(photo: np.ndarray) -> float:
        points = photo.reshape(-1, 3).astype(np.float32)
        return KMeans(256, n_init=1, random_state=0).fit(points).inertia_ / len(points)

    errors = {"converged k-means": [k_means(photo) for photo in photos]}
    errors["single-layer LVQ"] = [run_single_layer(photo, PAPER).mse for photo in photos]
    for merge in MERGES:
        settings = TwoLayerSettings(merge=merge)
        errors[f"two-layer, {merge}"] = [
            run_two_layer(p, settings, ONE_CORE)[0].mse for p in photos
        ]
    rows = []
    for method, values in errors.items():
        ratios = np.divide(values, errors["converged k-means"])
        means = {"MSE": geometric_mean(values), "of k-means": f"{geometric_mean(ratios):.3f}"}
        rows.append({"method": method, **means, "worst": ratios.max()})
    table(f"Geometric means over {len(photos)} photographs at 256x256", rows)

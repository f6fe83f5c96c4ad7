"""The first paper's Table 1, with its printed figures beside those measured here."""

from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean, stdev
from typing import Any

import numpy as np

from farm.color.result import Quantized
from farm.papers.experiment import run_single_layer, snr_db
from farm.papers.settings import TwoLayerSettings
from farm.papers.two_layer import run_two_layer
from farm.pools import LocalPool, Pool
from farm.stills.quantize import quantize


@dataclass(frozen=True)
class Entry:
    label: str
    method: str
    settings: TwoLayerSettings = TwoLayerSettings()  # noqa: RUF009
    paper: tuple[float, float] | None = None  # its MSE, and its SNR with the usual sign

    @property
    def uses_seed(self) -> bool:
        return self.method in ("two-layer", "lvq")


_PRINTED = TwoLayerSettings(as_printed=True)
_TWO_LAYER, _SINGLE_LAYER = (156.0, 25.6), (207.0, 24.3)
ENTRIES = (
    Entry("two-layer LVQ as printed, proximity", "two-layer", _PRINTED, _TWO_LAYER),
    Entry("two-layer LVQ as printed, T1-T3", "two-layer", replace(_PRINTED, merge="statistical")),
    Entry("two-layer LVQ repaired, proximity", "two-layer", paper=_TWO_LAYER),
    Entry("two-layer LVQ repaired, T1-T3", "two-layer", TwoLayerSettings(merge="statistical")),
    Entry("two-layer LVQ, weighted merge", "two-layer", TwoLayerSettings(merge="weighted")),
    Entry("single-layer LVQ as printed", "lvq", _PRINTED, _SINGLE_LAYER),
    Entry("single-layer LVQ repaired", "lvq", paper=_SINGLE_LAYER),
    Entry("equalised histograms, 7x6x6", "histogram", paper=(297.0, 22.8)),
    Entry("LBG by splitting", "lbg", paper=(3777.0, 11.7)),
    Entry("minimum variance", "minvar"),
    Entry("fast method", "fast"),
)


def run_entry(image: np.ndarray, entry: Entry, seed: int) -> Quantized:
    settings, pool = replace(entry.settings, seed=seed), LocalPool(1)
    if entry.method == "two-layer":
        return run_two_layer(image, settings, pool)[0]
    if entry.method == "lvq":
        return run_single_layer(image, settings)
    return quantize(image, settings.colors, entry.method, "rgb", 0, seed, pool=pool)


def table_one(image: np.ndarray, seeds: range, pool: Pool) -> list[dict[str, Any]]:
    """A row for each entry: the mean and standard deviation over `seeds`.

    A method that draws no random numbers runs once, and that result stands for each seed.
    """
    trials = [(e, seed) for e in ENTRIES for seed in (seeds if e.uses_seed else seeds[:1])]
    measures = dict(zip(trials, pool.map(partial(_measure, image), trials), strict=True))
    rows = []
    for entry in ENTRIES:
        runs = [measures.get((entry, seed)) or measures[entry, seeds[0]] for seed in seeds]
        errors, ratios = zip(*runs, strict=True)
        row: dict[str, Any] = {"method": entry.label}
        for name, values in (("mse", errors), ("snr_db", ratios)):
            known = None not in values  # An exact image has no SNR.
            row[name] = fmean(values) if known else None
            row[f"{name}_spread"] = stdev(values) if known and len(values) > 1 else None
        row["paper_mse"], row["paper_snr_db"] = entry.paper or (None, None)
        rows.append(row)
    return rows


def pictures(image: np.ndarray, seed: int) -> dict[str, Any]:
    """Each entry's result as a Pillow image, by caption."""
    results = ((entry.label, run_entry(image, entry, seed)) for entry in ENTRIES)
    return {f"{label}: MSE {result.mse:.1f}": result.to_pil() for label, result in results}


def fair_ranking(rows: list[dict[str, Any]]) -> dict[str, list[str]]:
    """The paper's four methods from best to worst: in its table, and here in their best form."""
    fair = [row for row in rows if row["paper_mse"] and "as printed" not in row["method"]]
    return {
        name: [row["method"] for row in sorted(fair, key=lambda row: row[key])]
        for name, key in (("paper", "paper_mse"), ("measured", "mse"))
    }


def lbg_colors_at_papers_error(image: np.ndarray) -> int:
    """The smallest LBG codebook, in powers of two, that beats the paper's figure for 256."""
    printed = next(entry.paper[0] for entry in ENTRIES if entry.method == "lbg" and entry.paper)
    sizes = (2**power for power in range(1, 9))
    return next((size for size in sizes if quantize(image, size, "lbg").mse <= printed), 256)


def _measure(image: np.ndarray, trial: tuple[Entry, int]) -> tuple[float, Any]:
    mse = run_entry(image, *trial).mse
    return mse, snr_db(image, mse)

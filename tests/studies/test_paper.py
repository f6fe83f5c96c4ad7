"""`farm paper`, and the second paper's tracker."""

import json
import os
from typing import get_args

import numpy as np
import pytest
from PIL import Image

import farm
from farm.media.samples import COFFEE
from farm.papers.settings import SomSettings, SomStart
from farm.papers.som import SomTracker
from farm.pools import LocalPool
from farm.studies import table_one
from farm.studies.sequence_study import pan


def test_both_papers_are_reproduced(cli, tmp_path):
    done = cli("paper", "--seeds", 2, "--json", "--report", "papers.html")
    study = json.loads(done.stdout)
    mse = {row["method"]: row["mse"] for row in study["table1"]}
    assert mse["two-layer LVQ repaired, proximity"] < mse["two-layer LVQ as printed, proximity"]
    assert min(mse, key=mse.get) == "fast method"
    assert study["ranking"]["paper"][-1] == study["ranking"]["measured"][0] == "LBG by splitting"

    free_links = [row["speedup"] for row in study["speedup"]["readings"][:9]]
    by_hand = [3.85, 4.80, 6.70, 1.36, 1.70, 2.37, 3.33, 4.15, 5.79]
    assert free_links == pytest.approx(by_hand, rel=0.015)

    links = {(row["merge"], row["shape"]): row for row in study["links"]["rows"]}
    for key, worse in (("bandwidth", 1), ("latency", -1)):
        limits = {name: row[f"{key}_limit"] for name, row in links.items()}
        assert worse * limits["weighted", "chain"] > worse * limits["weighted", "tree"]
        assert worse * limits["weighted", "tree"] > worse * limits["the paper's", "tree"]
        at_limit = farm.simulate(
            messages="batch", shape="ring", **{key: limits["the paper's", "ring"]}
        )
        assert at_limit.speedup == pytest.approx(
            0.95 * links["the paper's", "ring"]["free_links"], rel=0.005
        )

    sequence = study["sequence"]
    assert len(sequence["som"]) == 4 * 3 * 2
    assert all(len(row["mse"]) == sequence["frames"] for row in sequence["som"])
    assert max(row["ratio"] for row in sequence["som"] if row["samples"] == 25_600) < 1.05
    assert sequence["minvar_first_frame"]["ratio"] > 1.5
    page = (tmp_path / "papers.html").read_text()
    assert "does not hold" in page
    assert page.count("data:image/svg") == 5


def test_a_method_without_randomness_runs_once_for_all_seeds(monkeypatch):
    image, run_entry, runs = np.asarray(Image.open(COFFEE))[::9, ::9], table_one.run_entry, []
    monkeypatch.setattr(table_one, "run_entry", lambda *a: runs.append(a[1]) or run_entry(*a))
    table_one.table_one(image, range(2), LocalPool(1))
    for entry in table_one.ENTRIES:
        differs = run_entry(image, entry, 0).mse != run_entry(image, entry, 1).mse
        assert runs.count(entry) == 1 + differs


def test_ones_own_sequence_and_exact_image_on_an_ascii_terminal(launch, tmp_path):
    (tmp_path / "frames").mkdir()
    for number in range(4):
        Image.new("RGB", (9, 7), (number, 0, 0)).save(tmp_path / "frames" / f"{number}.png")
    flags = "--sequence", "frames", "--frames", 3, "--seeds", 2
    done = launch("paper", "frames/1.png", *flags, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert done.returncode == 0, done.stderr
    assert "3 frames of frames" in done.stdout
    assert "not a validation" in " ".join(done.stdout.split())
    assert r"\xb1" in done.stdout


def test_each_frame_of_the_pan_overlaps_the_last_by_half():
    numbered = np.arange(400 * 600).reshape(400, 600, 1)
    frames = pan(numbered)
    shared = [np.isin(frames[n], frames[n + 1]).mean() for n in range(len(frames) - 1)]
    assert shared == [0.5] * 19


@pytest.mark.parametrize("start", get_args(SomStart))
def test_the_tracker_starts_on_any_frame_and_follows_a_change(start):
    tracker = SomTracker(16, SomSettings(start, samples=2000))
    assert tracker.follow(np.zeros((1, 3), np.uint8)).shape == (16, 3)
    photo = np.asarray(Image.open(COFFEE)).reshape(-1, 3)
    palettes = [tracker.follow(photo) for _ in range(3)]
    assert len(np.unique(palettes[-1], axis=0)) >= 12

"""`farm run`, and the papers' methods through `farm.quantize`."""

import json
import os

import numpy as np
import pytest
from PIL import Image

import farm
from farm.color.options import METHODS
from farm.media.samples import ASTRONAUT
from farm.papers.baselines import histogram_palette

PHOTO = np.asarray(Image.open(ASTRONAUT))


@pytest.fixture
def run(cli):
    def local(*arguments):
        done = cli("run", "--backend", "local", "--json", *arguments)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return local


def test_it_starts_seventeen_ranks_and_any_count_gives_the_same_file(launch, run, tmp_path):
    local = run("-o", "local.png")
    for name, ranks, expected in (("own.png", None, 17), ("three.png", 3, 3)):
        done = launch("run", "--json", "-o", name, ranks=ranks)
        assert done.returncode == 0, done.stderr
        found = json.loads(done.stdout)
        assert found["ranks"] == expected
        assert all(found[key] == local[key] for key in ("palette", "mse", "baseline_mse", "model"))
        assert (tmp_path / name).read_bytes() == (tmp_path / "local.png").read_bytes()


def test_the_figures_are_those_of_the_written_image_and_of_the_api(run, tmp_path):
    found = run("-o", "out.png")
    written = Image.open(tmp_path / "out.png")
    assert written.mode == "P"
    error = np.square(np.asarray(written.convert("RGB"), float) - PHOTO).sum()
    assert found["mse"] == pytest.approx(error / 256**2)
    assert found["snr_db"] == pytest.approx(10 * np.log10(np.square(PHOTO / 1).sum() / error))
    api = farm.quantize(PHOTO, method="two-layer")
    assert (api.palette.tolist(), api.mse) == (found["palette"], found["mse"])
    assert farm.quantize(PHOTO, method="lvq").mse == found["baseline_mse"]
    assert run("--seed", 1)["palette"] != found["palette"]


def test_the_papers_speed_up_comes_from_the_model(run):
    def speedup(*flags):
        return run(*flags)["model"]["speedup"]

    assert 2.85 < (helios := speedup()) < 3.15
    assert speedup("--topology", "ideal") == pytest.approx(3.85, abs=0.03)
    for worse in (("--workers", 8), ("--bandwidth", "10kB/s"), ("--latency", "20ms")):
        assert speedup(*worse) < helios


def test_the_weighted_merge_is_ten_times_faster_and_better_than_both(run):
    paper, weighted = run(), run("--merge", "weighted", "--messages", "batch")
    assert weighted["model"]["speedup"] >= 10
    assert weighted["model"]["baseline_s"] == paper["model"]["baseline_s"]
    assert weighted["mse"] < min(paper["mse"], paper["baseline_mse"])


@pytest.mark.parametrize("merge", ["proximity", "statistical", "weighted"])
def test_a_saved_workload_replays_to_the_same_time(run, cli, merge):
    found = run("--merge", merge, "--save-workload", "work.json", "--batches", 5, "--colors", 40)
    (row,) = json.loads(cli("simulate", "--workload", "work.json", "--json").stdout)
    assert row["farm_s"] == found["model"]["farm_s"]


def test_a_report_and_a_trace_are_written(cli, tmp_path):
    done = cli("run", "--backend", "local", "--report", "run.html", "--trace", "trace.json")
    assert "fitted" in done.stdout
    assert "single-layer LVQ, MSE" in (tmp_path / "run.html").read_text()
    assert json.loads((tmp_path / "trace.json").read_text())["traceEvents"]


@pytest.mark.parametrize("merge", ["proximity", "statistical", "weighted"])
@pytest.mark.parametrize("shape", [(1, 1), (3, 5), (20, 30)])
@pytest.mark.parametrize("sizes", [(), ("--batches", 1, "--batch-size", 1)])
def test_tiny_images_and_batches_work(run, tmp_path, shape, merge, sizes):
    pixels = np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(tmp_path / "tiny.png")
    found = run("tiny.png", "--merge", merge, *sizes)
    assert 1 <= len(found["palette"]) <= 256
    assert (found["mse"] == 0) == (found["snr_db"] is None) == (shape != (20, 30))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.png"], "missing.png"),
        (["text.png", "--ranks", "1"], "text.png"),
        (["pipe"], "is a pipe"),
        (["clear.png", "--ranks", "1"], "transparency"),
        (["--topology", "text.png"], "text.png"),
        (["--batches", "0"], "batches"),
        (["--batch-size", "99999999"], "batch size"),
        (["--colors", "257"], "--colors"),
        (["--latency", "-1ms"], "latency"),
        (["--merge", "average"], "--merge"),
        (["-o", "text.png"], "--force"),
        (["-o", "nowhere/out.png"], "nowhere"),
        (["-o", "same.png", "--report", "same.png"], "two outputs"),
        (["clear.png", "-o", "clear.png", "--force"], "is an input"),
        (["-o", "out.jpg"], "out.jpg"),
        (["--emulate", "0.01", "--ranks", "3"], "17 in all, but the job has 3"),
        (["--emulate=1", "--topology=gigabit-ethernet", "--workers=2", "--ranks=3"], "4 in all"),
        (["--emulate", "0"], "above 0"),
        (["--emulate", "nan"], "above 0"),
        (["--emulate", "1", "--backend", "local"], "needs MPI ranks"),
    ],
)
def test_bad_input_gets_one_line_before_any_rank_starts(
    cli, tmp_path, monkeypatch, arguments, cause
):
    monkeypatch.setattr(os, "execve", lambda *_: pytest.fail("ranks were started"))
    (tmp_path / "text.png").write_text("not an image")
    os.mkfifo(tmp_path / "pipe")
    Image.new("RGBA", (4, 4)).save(tmp_path / "clear.png")
    done = cli("run", *arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert cause in done.stderr


def test_an_error_on_ranks_is_told_once(launch, tmp_path):
    (tmp_path / "text.png").write_text("not an image")
    done = launch("run", "text.png", "--ranks", 3)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "text.png" in done.stderr


@pytest.mark.parametrize("colors", [2, 5, 16, 256])
@pytest.mark.parametrize("method", METHODS[1:])
def test_every_method_maps_to_the_nearest_of_distinct_colours(method, colors):
    pixels = PHOTO[::4, ::4]
    result = farm.quantize(pixels, colors, method)
    assert 2 <= len(np.unique(result.palette, axis=0)) == len(result.palette) <= colors
    distances = np.square(pixels[..., None, :].astype(int) - result.palette).sum(axis=-1)
    np.testing.assert_array_equal(result.indices, distances.argmin(axis=-1))


def test_lbg_fills_its_codebook_and_beats_the_single_layer():
    lbg = farm.quantize(PHOTO, method="lbg")
    assert len(lbg.palette) == 256
    assert lbg.mse < farm.quantize(PHOTO, method="lvq").mse


def test_the_histogram_method_takes_seven_six_and_six_quantiles():
    pixels = (np.random.default_rng(0).random((5000, 3)) ** 2 * 255).astype(np.uint8)
    palette = histogram_palette(pixels, 256)
    assert len(palette) == 252
    for channel, count in enumerate((7, 6, 6)):
        shares = (np.arange(count) + 0.5) / count
        expected = np.quantile(pixels[:, channel], shares, method="inverted_cdf")
        assert np.unique(palette[:, channel]).tolist() == expected.tolist()

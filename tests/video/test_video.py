"""`farm video`: what is on screen, read back by Pillow and by PyAV."""

import csv
import json
import shutil
import tracemalloc

import numpy as np
import pytest
from clips import errors, flicker, pan, played, save_animation, save_folder
from pictures import contents, photo, shown

import farm
from farm.video import gif_file, segments

# The three ways in which an animation is made.
WAYS = {"gif": ["o.gif"], "few": ["o.gif", "--colors", 32], "apng": ["o.apng"]}
every_way = pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)


@pytest.fixture
def convert(cli, tmp_path):
    """Frames through the command. Returns what is then on screen at each frame's time."""

    def run(frames, output, *flags):
        shutil.rmtree(tmp_path / "in", ignore_errors=True)
        save_folder(tmp_path / "in", frames)
        result = cli("video", "in", "-o", output, "--force", *flags)
        assert result.returncode == 0, result.stderr
        out, delays = played(tmp_path / output)
        return out[np.searchsorted(np.cumsum(delays), 40 * np.arange(len(frames)) + 1)]

    return run


@every_way
def test_the_reported_error_is_that_on_screen(convert, way, tmp_path):
    frames = pan(60)
    for frame in frames:
        frame[:20] = frames[0][:20]
    out = convert(frames, *way, "--csv", "e.csv")
    rows = list(csv.DictReader((tmp_path / "e.csv").read_text().splitlines()))
    assert [float(row["mse"]) for row in rows] == pytest.approx(errors(frames, out))
    assert errors(frames, out).mean() < 3 * farm.quantize(frames[30], 32, dither=0).mse
    assert 0 <= (tmp_path / way[0]).stat().st_size - sum(int(row["bytes"]) for row in rows) < 850


def test_json_and_plot(cli, tmp_path):
    frames = pan(5)
    save_folder(tmp_path / "in", frames)
    summary = json.loads(cli("video", "in", "-o", "o.gif", "--plot", "e.svg", "--json").stdout)
    assert summary["mse"] == pytest.approx(errors(frames, played(tmp_path / "o.gif")[0]).mean())
    assert (summary["frames"], summary["width"], summary["duration_s"]) == (5, 64, 0.2)
    assert summary["bytes"] == (tmp_path / "o.gif").stat().st_size
    assert "<svg" in (tmp_path / "e.svg").read_text()


@every_way
def test_what_is_still_stays_still_across_seams(convert, way):
    frames = [np.vstack([photo(), np.zeros((16, 64, 3), np.uint8)]) for _ in range(55)]
    for number, frame in enumerate(frames):
        frame[56:, number : number + 8] = 250, 20, 20
    out = convert(frames, *way)
    assert (out[1:, :48] == out[1, :48]).all()


@every_way
def test_noise_does_not_flicker(convert, way):
    rng = np.random.default_rng(1)
    frames = [(photo() + rng.integers(-1, 2, (48, 64, 3))).clip(0, 255) for _ in range(30)]
    frames = np.uint8(frames)
    alone = [farm.quantize(frame, 32 if way == WAYS["few"] else 256) for frame in frames[:4]]
    unsteady = flicker(frames[:4], [one.palette[one.indices] for one in alone]).min()
    assert flicker(frames, convert(frames, *way))[8:].mean() < unsteady / 20


def test_a_seam_is_like_any_other_frame(convert):
    scene = photo(3, 96, 128).astype(float)
    frames = [np.uint8(scene * (1 - number / 300) + 0.5) for number in range(80)]
    out = convert(frames, "o.gif")
    changes, error = flicker(frames, out), errors(frames, out)
    seams = np.array([25, 49, 73])
    assert changes[seams - 1].max() < 1.5 * np.delete(changes, seams - 1).max()
    assert error[seams].max() < 1.1 * np.delete(error, seams).max()


@every_way
def test_a_slow_fade_does_not_fall_behind(convert, way):
    frames = [photo(1, 24, 32) // 2 + np.uint8(number // 8) for number in range(120)]
    assert abs(np.mean(convert(frames, *way)[-1, ..., :3] - frames[-1].astype(int))) < 3.5


@every_way
@pytest.mark.parametrize("contrast", [3, 6, 12])
@pytest.mark.parametrize("gone", [5, 25])
def test_a_faint_shape_leaves_no_ghost(convert, way, contrast, gone):
    """A busy strip keeps the palette from being exact. Frame 25 is a seam."""
    frames = pan(gone + 3, width=96)
    for number, frame in enumerate(frames):
        frame[:32] = 120
        frame[9:23, 21:51] += np.uint8(contrast * (2 <= number < gone))
    out = convert(frames, *way)[:, :32, :, :3].astype(int)
    assert np.abs(out[gone:, 9:23, 21:51] - out[gone:, :8].mean()).mean() < 0.5


@pytest.mark.parametrize("way", [WAYS["gif"], WAYS["few"]])
@pytest.mark.parametrize("cut", [7, 25])
def test_the_frame_after_a_cut_is_as_good_as_if_the_clip_began_there(convert, way, cut):
    frames = [frame // 3 for frame in pan(cut, seed=1)] + pan(12, seed=2)
    error = errors(frames, convert(frames, *way))
    opening = errors(frames[cut:], convert(frames[cut:], *way))
    assert error[cut] < 1.15 * opening.max()


@pytest.mark.parametrize("stop", [7, 24, 25])
def test_a_picture_that_comes_to_rest_is_refined_once(convert, stop):
    """Frame 25 is a seam."""
    frames = pan(stop + 1, height=120, width=160, speed=9)
    frames += [frames[stop]] * 8
    out = convert(frames, "o.gif")
    error, still = errors(frames, out), farm.quantize(frames[stop], 255, metric="rgb", dither=0)
    assert (out[stop + 1 :] == out[-1]).all()
    assert error[-1] < 0.97 * error[stop] and error[-1] < 1.15 * still.mse


@every_way
def test_a_small_patch_of_a_new_colour_shows_at_once(convert, way):
    frames = [frame // 2 for frame in pan(8, height=240, width=320)]
    for frame in frames[4:]:
        frame[100:104, 100:104] = 255, 0, 255
    patch = convert(frames, *way)[4:, 100:104, 100:104, :3].astype(int)
    assert np.abs(patch - (255, 0, 255)).max() < 20


@every_way
def test_few_colours_come_back_exact(convert, way):
    rng = np.random.default_rng(2)
    colors = rng.integers(0, 16, (30, 3), np.uint8) * 17
    frames = colors[rng.integers(1, 30, (6, 200, 300))]
    frames[:, 77, 131] = colors[0]
    assert errors(frames, convert(frames, *way)).max() == 0


@every_way
@pytest.mark.parametrize("opaque_first", [0, 1, 30])
def test_transparency_leaves_no_trail(convert, way, opaque_first):
    frames = np.zeros((opaque_first + 8, 48, 64, 4), np.uint8)
    frames[..., :3] = photo()
    frames[:opaque_first, ..., 3] = frames[-2, ..., 3] = 255
    for step in (0, 1, 4, 7):
        frames[opaque_first + step, 10:30, 5 * step : 5 * step + 20, 3] = 255
    out = convert(frames, *way)
    np.testing.assert_array_equal(out[..., 3], frames[..., 3])
    assert errors(frames * (frames[..., 3:] > 0), out).max() < 700


def test_an_apng_keeps_soft_edges(convert):
    frames = np.full((3, 8, 16, 4), 200, np.uint8)
    frames[..., 3] = np.arange(3)[:, None, None] * 40 + np.arange(1, 17)
    np.testing.assert_array_equal(convert(frames, "o.png"), frames)


@pytest.mark.parametrize("output", ["o.gif", "o.apng"])
def test_lower_quality_trades_fidelity_for_bytes(convert, tmp_path, output):
    rng = np.random.default_rng(0)
    frames = np.uint8([(photo() + rng.normal(0, 3, (48, 64, 3))).clip(0, 255) for _ in range(12)])
    sizes, error = [], []
    for quality in (100, 80, 30):
        error.append(errors(frames, convert(frames, output, "--quality", quality)).mean())
        sizes.append((tmp_path / output).stat().st_size)
    assert sizes[0] > sizes[1] > sizes[2] and error[0] < error[2]


@pytest.mark.parametrize("method", ["fast", "som", "minvar", "first", "lbg"])
@pytest.mark.parametrize("output", ["o.gif", "o.apng"])
def test_few_colours_are_all_that_the_screen_shows(convert, method, output):
    frames = pan(16)
    out = convert(frames, output, "--colors", 8, "--method", method)
    assert max(len(np.unique(frame.reshape(-1, 4), axis=0)) for frame in out) <= 8
    assert errors(frames, out)[0] < 3 * farm.quantize(frames[0], 8, metric="rgb", dither=0).mse


@pytest.mark.parametrize("shape", [(1, 1), (1, 70), (70, 1), (33, 65)])
@every_way
def test_odd_sizes(convert, way, shape):
    frames = [photo(seed, *shape) for seed in range(3)]
    assert errors(frames, convert(frames, *way)).max() < 700


def test_numbered_pngs_are_the_frames_of_the_api(cli, tmp_path):
    frames = pan(14)
    save_folder(tmp_path / "in", frames)
    flags = "--method", "som", "--colors", 16, "--som-start", "cube", "--samples", 900
    assert cli("video", "in", "-o", "new/out/", *flags).returncode == 0
    settings = farm.SomSettings("cube", 900)
    for number, result in enumerate(farm.quantize_frames(frames, 16, "som", som=settings), 1):
        written = shown(tmp_path / f"new/out/frame{number:05}.png")
        np.testing.assert_array_equal(written, result.palette[result.indices])


def test_numbered_pngs_replace_only_their_own_kind_and_only_when_forced(cli, tmp_path):
    save_folder(tmp_path / "in", pan(3))
    (tmp_path / "out").mkdir()
    for name in ("f04.png", "f09.png", "f009.png", "notes.txt"):
        (tmp_path / "out" / name).write_text("old")
    assert "--force" in cli("video", "in", "-o", "out/f%02d.png").stderr
    assert "removed 1 older frame" in cli("video", "in", "-o", "out/f%02d.png", "--force").stderr
    names = {"f01.png", "f02.png", "f03.png", "f09.png", "f009.png", "notes.txt"}
    assert set(contents(tmp_path / "out")) == names
    assert cli("video", "in", "-o", "in/%d.png", "--force").returncode == 2


@pytest.mark.parametrize("way", [*WAYS.values(), ["o.gif", "--method", "som", "--samples", 500]])
def test_any_number_of_threads_gives_the_same_bytes(cli, tmp_path, way):
    save_folder(tmp_path / "in", pan(60))
    written = set()
    for threads in (1, 3):
        cli("video", "in", "-o", *way, "--threads", threads, "--force")
        written.add((tmp_path / way[0]).read_bytes())
    assert len(written) == 1


@pytest.mark.parametrize("output", ["o.gif", "o.apng"])
def test_ranks_give_the_same_bytes_as_threads(cli, launch, tmp_path, output):
    save_animation(tmp_path / "in.png", pan(60), duration=40)
    cli("video", "in.png", "-o", "local-" + output)
    result = launch("video", "in.png", "-o", output, ranks=3)
    assert result.returncode == 0, result.stderr
    assert (tmp_path / output).read_bytes() == (tmp_path / f"local-{output}").read_bytes()


@every_way
def test_memory_does_not_grow_with_length(cli, tmp_path, monkeypatch, way):
    monkeypatch.setattr(segments, "_MOST_FRAMES", 4)
    monkeypatch.setattr(gif_file, "_WAITING_PATCHES", 4)
    save_folder(tmp_path / "in", pan(100, height=96, width=128, speed=0))
    peaks = []
    for seconds in (0.3, 1, 4):
        tracemalloc.start()
        cli("video", "in", "-o", *way, "--duration", seconds, "--threads", 1, "--force")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.3 * peaks[1]

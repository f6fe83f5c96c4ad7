"""What people do with GIFs: a size to fit, edits, a fixed palette, pipes, and a GIF as input."""

import csv
import json
import subprocess

import numpy as np
import pytest
from clips import pan, played, save_animation, save_folder
from scenes import noise

from farm.video import fitting


@pytest.fixture
def clip(tmp_path):
    frames = pan(25, height=90, width=160, speed=3)
    save_folder(tmp_path / "in", frames)
    return frames


@pytest.fixture
def video(cli):
    def run(*flags, source="in", output="o.gif"):
        result = cli("video", source, "-o", output, "--force", "--json", *flags)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout) | {"notes": result.stderr}

    return run


@pytest.mark.parametrize(
    ("share", "flags", "same"),
    [
        (0.75, [], ["width", "frames"]),
        (0.2, [], []),
        (0.03, [], []),
        (0.15, ["--fps", 25], ["frames"]),
        (0.15, ["--width", 160], ["width"]),
        (0.4, ["--fps", 25, "--height", 90], ["width", "frames"]),
    ],
)
def test_a_gif_fills_most_of_its_size(video, clip, tmp_path, share, flags, same):
    plain = video()
    most = int(share * plain["bytes"])
    fitted = video("--max-size", most, *flags)
    assert 0.8 * most <= (tmp_path / "o.gif").stat().st_size == fitted["bytes"] <= most
    assert sum(played(tmp_path / "o.gif")[1]) == 1000
    assert all(fitted[key] == plain[key] for key in same)
    assert f"quality {fitted['quality']}," in fitted["notes"] and fitted["quality"] < 80


def test_a_gif_that_fits_is_left_as_it_is(video, clip, tmp_path):
    video(output="plain.gif")
    assert not video("--max-size", "8mb")["notes"]
    assert (tmp_path / "o.gif").read_bytes() == (tmp_path / "plain.gif").read_bytes()


def test_a_size_that_cannot_be_met_is_refused(cli, clip, tmp_path):
    result = cli("video", "in", "-o", "o.gif", "--max-size", "1kB", "--fps", 25, "--width", 160)
    assert result.returncode == 2 and "the smallest is" in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


@pytest.mark.parametrize("fixed", [(False, False), (True, False), (False, True), (True, True)])
def test_a_deeper_cut_never_raises_quality_or_frame_rate(fixed):
    start = fitting.Settings(80, fitting.Fraction(60), 1280)
    steps = np.array([fitting._lowered(start, cut / 10, *fixed) for cut in range(200)], float)
    assert steps[0].tolist() == [80, 60, 1280] and steps[-1, 0] == 1
    assert (np.diff(steps[:, :2], axis=0) <= 0).all()


def test_edits_reach_the_clip(video, tmp_path):
    frames = np.uint8([[200, 0, 0, 255], [0, 0, 0, 0]])[
        noise(50, 72)[..., 0].reshape(50, 6, 12) % 2
    ]
    save_folder(tmp_path / "in", frames)
    edits = "--crop", "4x3+5+2", "--height", 9, "--filter", "nearest", "--background", "white"
    summary = video(*edits, "--start", 1, "--duration", 0.4, "--speed", "0.5x")
    part = frames[25:35, 2:5, 5:9].repeat(3, axis=1).repeat(3, axis=2)
    np.testing.assert_array_equal(played(tmp_path / "o.gif")[0], np.where(part[..., 3:], part, 255))
    assert (summary["duration_s"], summary["fps"]) == (0.8, 12.5)


def test_frame_files_are_taken_in_the_order_given(cli, tmp_path):
    frames = np.uint8([np.full((4, 4, 3), level) for level in (10, 120, 240)])
    save_folder(tmp_path / "in", frames)
    assert cli("video", "in/2.png", "in/0.png", "in/1.png", "-o", "o.gif").returncode == 0
    assert list(played(tmp_path / "o.gif")[0][:, 0, 0, 0]) == [240, 10, 120]


def test_standard_output_gets_the_gif_alone(video, launch, clip, tmp_path):
    video()
    result = launch("video", "in", "-o", "-", text=False, stdin=subprocess.DEVNULL)
    assert result.stdout == (tmp_path / "o.gif").read_bytes() and b"25 frames" in result.stderr


@pytest.mark.parametrize("output", ["o.gif", "o.apng"])
@pytest.mark.parametrize("quality", [80, 40])
def test_a_fixed_palette_mixes_a_grey_and_keeps_transparency(video, tmp_path, output, quality):
    inks = ["000000", "ffffff", "00ff00", "0000ff", "ff0000", "ffff00", "ff8000"]
    (tmp_path / "inks.hex").write_text("\n".join(inks))
    frames = np.full((3, 64, 72, 4), [128, 128, 128, 255], np.uint8)
    frames[1:, :, 64:] = 0
    save_folder(tmp_path / "in", frames)
    video("--palette", "inks.hex", "--quality", quality, output=output)
    out = played(tmp_path / output)[0][-1]
    assert {bytes(pixel).hex() for pixel in out[:, :64, :3].reshape(-1, 3)} <= set(inks)
    np.testing.assert_allclose(out[:, :64, :3].mean(axis=(0, 1)), 128, atol=5)
    assert not out[:, 64:].any()


def test_a_fixed_palette_may_have_256_colours(video, tmp_path):
    colors = noise(1, 256)[0]
    (tmp_path / "all.hex").write_text("\n".join(bytes(color).hex() for color in colors))
    frames = colors[noise(3, 4096)[..., 0].reshape(3, 64, 64)]
    save_folder(tmp_path / "in", frames)
    video("--palette", "all.hex")
    out = played(tmp_path / "o.gif")[0][..., :3]
    assert set(map(bytes, out.reshape(-1, 3))) <= set(map(bytes, colors))
    assert (out == frames).all(axis=3).mean() > 0.99


@pytest.mark.parametrize("quality", [100, 80, 30])
def test_a_gif_never_grows(video, clip, tmp_path, quality):
    first = video("--quality", 20, output="in.gif")
    again = video("--quality", quality, "--csv", "e.csv", source="in.gif")
    assert (tmp_path / "o.gif").stat().st_size == again["bytes"] <= first["bytes"]
    rows = list(csv.DictReader((tmp_path / "e.csv").read_text().splitlines()))
    assert 0 <= again["bytes"] - sum(int(row["bytes"]) for row in rows) < 850


def test_a_gif_still_takes_its_options(video, clip, tmp_path):
    video("--quality", 1, output="in.gif")
    video("--plays", 3, "--quality", 100, source="in.gif")
    assert b"NETSCAPE2.0\3\1\2\0" in (tmp_path / "o.gif").read_bytes()
    video("--colors", 4, source="in.gif")
    assert len(np.unique(played(tmp_path / "o.gif")[0][-1].reshape(-1, 4), axis=0)) <= 4


@pytest.mark.parametrize(
    "words",
    [
        "in.png -o in.png",
        "in.png -o o.gif --csv in.png",
        "in/0.png in/1.png -o in/%d.png",
        "in -o in/1.png",
        "in -o p.png --palette p.png",
    ],
)
def test_no_output_replaces_an_input(cli, tmp_path, words):
    save_folder(tmp_path / "in", pan(3))
    save_animation(tmp_path / "in.png", pan(3))
    save_animation(tmp_path / "p.png", [noise(2, 2)])
    result = cli("video", *words.split(), "--force")
    assert result.returncode == 2 and "input" in result.stderr


def test_a_folder_may_hold_its_own_gif(video, clip):
    assert video(output="in/a.gif")["frames"] == video(output="in/a.gif")["frames"] == 25


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("-o o.gif --max-size 8", "8MB"),
        ("-o o.gif --max-size big", "--max-size"),
        ("-o o.apng --max-size 1MB", "makes a GIF"),
        ("-o - --json", "standard output"),
        ("-o o.gif --speed 0", "--speed"),
        ("-o o.gif --crop 5", "crop"),
        ("-o o.gif --filter sharp", "nearest"),
        ("-o o.gif --palette p.hex --colors 8", "--colors"),
    ],
)
def test_wrong_flags_are_refused_before_the_input_is_read(cli, words, cause):
    result = cli("video", "missing.mp4", *words.split())
    assert result.returncode == 2 and cause in result.stderr

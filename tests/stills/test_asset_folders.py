"""--in-place, --check, --exclude, --quality and --copy-skipped."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from pictures import contents, file_bytes, photo, save, shown
from PIL import Image

import farm
from farm.stills.inputs import Excluded

SHRINKING = {"big.png", "deep/icon.PNG"}


@pytest.fixture
def assets(cli):
    save(Path("assets/big.png"), photo(0, 128, 160))
    save(Path("assets/deep/icon.PNG"), np.dstack([photo(1), photo(2)[..., 0]]))
    save(Path("assets/photo.jpg"), photo(), quality=30)
    save(
        Path("assets/spinner.png"),
        photo(),
        save_all=True,
        append_images=[Image.new("RGB", (64, 48))],
    )
    save(Path("assets/dot.png"), np.zeros((1, 1), np.uint8))
    Path("assets/misnamed.png").write_bytes(file_bytes(photo(), "BMP"))
    Path("assets/notes.txt").write_text("no image")
    return contents(Path("assets"))


def changed(before):
    after = contents(Path("assets"))
    assert after.keys() == before.keys()
    assert all(len(after[name]) <= len(before[name]) for name in before)
    return {name for name in before if after[name] != before[name]}


@pytest.mark.parametrize(
    "flags", ["", "--quality 70", "--colors 16 --pattern ordered", "--palette p.hex"]
)
@pytest.mark.parametrize("listed", [False, True])
def test_in_place_shrinks_still_pngs_once(cli, assets, listed, flags):
    Path("p.hex").write_text("000000 ffffff ff0000 00ff00 0000ff")
    inputs = [f"assets/{name}" for name in assets] if listed else ["assets"]
    arguments = "quantize", *inputs, *flags.split()
    checked = cli(*arguments, "--check")
    assert (checked.returncode, changed(assets)) == (1, set())
    assert all(f"{name} would shrink" in checked.stderr for name in SHRINKING)
    assert (cli(*arguments, "--in-place").returncode, changed(assets)) == (0, SHRINKING)
    first, times = contents(Path("assets")), Path("assets/deep/icon.PNG").stat().st_mtime_ns
    assert (cli(*arguments, "--in-place").returncode, changed(first)) == (0, set())
    assert Path("assets/deep/icon.PNG").stat().st_mtime_ns == times
    assert cli(*arguments, "--in-place", "--check").returncode == 0


@pytest.mark.parametrize("mode", ["L", "LA", "RGBA"])
@pytest.mark.parametrize("flags", [[], ["--quality", 95]])
def test_in_place_drops_a_palette_that_costs_more_than_it_saves(cli, mode, flags):
    pixels = np.random.default_rng(0).integers(256, size=(9, 10, 4), dtype=np.uint8) | 1
    Image.fromarray(pixels).convert(mode).save("a.png", dpi=(144, 144))
    Path("a.png").write_bytes(Path("a.png").read_bytes() + bytes(99))  # so that it can shrink
    cli("quantize", "a.png", "-o", "indexed.png", *flags)
    cli("quantize", "a.png", "--in-place", *flags)
    first = Path("a.png").read_bytes()
    assert (Image.open("a.png").mode, round(Image.open("a.png").info["dpi"][0])) == (mode, 144)
    np.testing.assert_array_equal(shown("a.png"), shown("indexed.png"))
    cli("quantize", "a.png", "--in-place", *flags)
    assert Path("a.png").read_bytes() == first


def test_in_place_keeps_modes_and_links(cli, assets):
    Path("assets/deep/icon.PNG").chmod(0o751)
    os.link("assets/big.png", "assets/hard.png")
    outside = save(Path("outside.png"), photo()).read_bytes()
    Path("assets/soft.png").symlink_to("../outside.png")
    assert cli("quantize", "assets", "--in-place").returncode == 0
    assert Path("assets/deep/icon.PNG").stat().st_mode & 0o777 == 0o751
    assert Path("assets/hard.png").samefile("assets/big.png")
    assert (Image.open("assets/hard.png").mode, Path("outside.png").read_bytes()) == ("P", outside)
    cli("quantize", "assets/soft.png", "--in-place")
    assert (Path("assets/soft.png").is_symlink(), Image.open("outside.png").mode) == (True, "P")


def test_in_place_names_a_damaged_or_missing_file_and_passes_over_others(cli, assets):
    assert cli("quantize", "assets/notes.txt", "--in-place").returncode == 0
    Path("cut.png").write_bytes(assets["big.png"][:500])
    done = cli("quantize", "cut.png", "none.png", "assets", "--check")
    assert (done.returncode, done.stderr.count("cannot read")) == (2, 2)


@pytest.mark.parametrize("inputs", ["assets", "assets/big.png assets/deep/icon.PNG"])
@pytest.mark.parametrize(
    "glob", ["deep", "deep/", "./assets/deep", "*.PNG", "deep/*", "assets/**/i*"]
)
def test_exclude(cli, assets, inputs, glob):
    assert cli("quantize", *inputs.split(), "--in-place", "--exclude", glob).returncode == 0
    assert changed(assets) == {"big.png"}


@pytest.mark.parametrize("absolute", [False, True])
def test_exclude_ignores_the_folders_above_the_project(cli, tmp_path, monkeypatch, absolute):
    for name in ("build/project/a.png", "build/project/build/b.png", "build/project/raw/c.png"):
        save(Path(name), photo())
    monkeypatch.chdir(project := tmp_path / "build/project")
    flags = "--check", "--json", "--exclude", "build/**", "--exclude", project / "raw"
    rows = json.loads(cli("quantize", project if absolute else ".", *flags).stdout)
    assert [Path(row["input"]).name for row in rows] == ["a.png"]


def test_a_star_stays_within_a_name():
    assert "raw-1/assets/a.png" not in Excluded(["raw*"])
    assert "a[1].png" in Excluded(["a[1].png"])


def test_quality_uses_fewer_colours_and_says_when_it_is_out_of_reach(cli, assets):
    def run(*flags):
        done = cli("quantize", "assets/big.png", "--force", "--json", *flags)
        return json.loads(done.stdout)[0], done.stderr

    (low, _), (high, errors) = run("--quality", 30), run("--quality", 60)
    assert (low["colors"] < high["colors"], high["quality"] >= 60, errors) == (True, True, "")
    row, errors = run("--quality", 99, "--colors", 8)
    assert (row["colors"], "not 99" in errors) == (8, True)


def test_copies_of_skipped_inputs_complete_the_folder(cli, assets):
    arguments = "quantize", "assets", "-o", "out", "--skip-if-larger", "--copy-skipped", "--resume"
    for _ in range(2):
        assert cli(*arguments).returncode == 0
        made = contents(Path("out"))
        assert {name for name in made if made[name] == assets.get(name)} == {
            *("photo.jpg", "spinner.png", "dot.png")
        }
        assert len(made) == 6
    cli("quantize", "assets", "--in-place")
    assert all(made[name.lower()] == Path("assets", name).read_bytes() for name in SHRINKING)
    Path("out/photo.jpg").write_text("mine")
    assert (cli(*arguments).returncode, Path("out/photo.jpg").read_text()) == (2, "mine")


def test_a_pattern_and_a_jasc_palette(cli, assets):
    Path("p.pal").write_text("JASC-PAL\n0100\n2\n0 0 0\n255 255 255\n")
    flags = "--palette", "p.pal", "--pattern", "ordered", "--colors", 4
    done = cli("quantize", "assets/big.png", "-o", "x.png", *flags)
    assert (done.returncode, "--colors is ignored" in done.stderr) == (0, True)
    expected = farm.quantize("assets/big.png", palette="p.pal", pattern="ordered")
    np.testing.assert_array_equal(shown("x.png"), expected.palette[expected.indices])

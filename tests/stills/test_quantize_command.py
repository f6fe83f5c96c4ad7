import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from pictures import chunks_of, contents, file_bytes, linear_profile, photo, save, shown
from PIL import Image

import farm
from farm.media.palettes import read_palette


@pytest.fixture
def quantize(cli, tmp_path):
    """Run the command in a folder that holds a.png, in/b.jpg and in/deep/c.png."""
    for seed, name in enumerate(["a.png", "in/b.jpg", "in/deep/c.png"]):
        save(tmp_path / name, photo(seed))
    return lambda *arguments: cli("quantize", *arguments)


def palette_of(path):
    return np.reshape(Image.open(path).getpalette(), (-1, 3)).tolist()


def test_one_file_goes_beside_its_input_as_the_api_would_make_it(quantize):
    (row,) = json.loads(quantize("a.png", "--colors", 16, "--json").stdout)
    expected = farm.quantize("a.png", 16)
    size = Path("a-farm.png").stat().st_size
    assert row == {
        "input": "a.png",
        "output": "a-farm.png",
        "colors": 16,
        "mse": expected.mse,
        "bytes": size,
    }
    np.testing.assert_array_equal(shown("a-farm.png"), expected.palette[expected.indices])


@pytest.mark.parametrize(
    ("arguments", "outputs"),
    [
        ("a.png -o x.GIF", "x.GIF"),
        ("a.png -o out/", "out/a.png"),
        ("a.png -o in", "in/a.png"),
        ("a.png in/b.jpg -o out", "out/a.png out/b.png"),
        ("a.png ./a.png -o out", "out/a.png"),
        ("in -o out --format gif", "out/b.gif out/deep/c.gif"),
        ("in", "in/b-farm.png in/deep/c-farm.png"),
        ("in/b.jpg in -o in", "in/b.png"),
        ("in -o in/out", "in/out/b.png in/out/deep/c.png"),
    ],
)
def test_names_of_outputs_do_not_breed(quantize, tmp_path, arguments, outputs):
    for name in ("in/notes.txt", "in/._b.jpg"):
        Path(name).write_text("no image")
    before = contents(tmp_path).keys()
    for _ in range(2):
        assert quantize(*arguments.split(), "--force").returncode == 0
        assert contents(tmp_path).keys() - before == set(outputs.split())
    assert all(Image.open(name).format == name[-3:].upper() for name in outputs.split())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("none.png", "No such file"),
        ("a.png -o x.jpg", ".png or .gif"),
        ("a.png -o none/x.png", "no folder"),
        ("a.png -o x.png --format gif", "does not fit"),
        ("a.png -o a.png", "exists"),
        ("in -o a.png", "is a file"),
        ("a.png - -o out", "one image"),
        ("in -o -", "one image"),
        ("a.png -o - --json", "share standard output"),
        ("a.png --colors 1", "--colors"),
        ("a.png --dither nan", "dither"),
        ("a.png --method best", "method"),
        ("a.png --palette none.gpl", "none.gpl"),
        ("a.png --palette a.png --shared-palette", "choose one"),
        ("a.png --palette a.png --quality 50", "--palette cannot go with --quality"),
        ("a.png --in-place --format gif", "--in-place cannot go with --format"),
        ("a.png --check -o out/", "--check cannot go with --output"),
        ("- --in-place", "not standard input"),
        ("a.png --copy-skipped", "-o DIR/"),
        ("a.png --pattern plaid", "pattern"),
        ("in --save-palette p.gpl", "--shared-palette"),
        ("a.png --save-palette p.doc", ".gpl"),
        ("a.png --save-palette a.png --force", "one of the images"),
    ],
)
def test_bad_usage_gets_one_line_and_writes_nothing(quantize, tmp_path, arguments, cause):
    before = contents(tmp_path)
    done = quantize(*arguments.split())
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert cause in done.stderr
    assert contents(tmp_path) == before


def test_bad_files_are_named_and_the_rest_are_finished(quantize):
    Path("in/broken.png").write_bytes(file_bytes(photo())[:500])
    save(Path("in/film.gif"), photo(), save_all=True, append_images=[Image.fromarray(photo(1))])
    Path("empty").mkdir()
    for flags in ([], ["--shared-palette", "--force"]):
        done = quantize("in", "none.png", "empty", "-o", "out", "--json", *flags)
        failed = [row["input"] for row in json.loads(done.stdout) if "error" in row]
        assert done.returncode == 2
        assert failed == ["in/broken.png", "in/film.gif", "none.png", "empty"]
        assert all(name in done.stderr for name in failed)
        assert contents(Path("out")).keys() == {"b.png", "deep/c.png"}


def test_two_inputs_never_share_an_output(quantize):
    save(Path("in/b.png"), photo(5))
    done = quantize("in", "-o", "out", "--force")
    assert done.returncode == 2
    assert "in/b.jpg and in/b.png would both be written to out/b.png" in done.stderr
    assert contents(Path("out")).keys() == {"deep/c.png"}


def test_no_output_replaces_another_input(quantize):
    own = save(Path("a-farm.png"), photo(5)).read_bytes()
    done = quantize("a.png", "a-farm.png", "--force")
    assert (done.returncode, Path("a-farm.png").read_bytes()) == (2, own)


def test_odd_names(quantize):
    names = ["a b.c.png", "-é\n.png", os.fsdecode(b"\xff.png")]
    for name in names:
        save(Path("odd", name), photo())
        assert quantize(f"odd/{name}", "-o", "out/").returncode == 0
    assert contents(Path("out")).keys() == set(names)


def test_pipes(quantize, launch):
    quantize("a.png", "-o", "x.gif")
    done = launch("quantize", "-", "--format", "gif", input=Path("a.png").read_bytes(), text=False)
    assert (done.returncode, done.stdout) == (0, Path("x.gif").read_bytes())


def test_a_progress_bar_leaves_json_alone(quantize):
    screen, terminal = os.openpty()
    streams = {"capture_output": False, "stdout": subprocess.PIPE, "stderr": terminal}
    code = "import farm.report.console as c, farm.cli.main as m; c.BAR_DELAY_S = 0; m.main()"
    words = [sys.executable, "-c", code, "quantize", "in", "--json"]
    done = subprocess.run(words, env=os.environ | {"TERM": "xterm"}, **streams)
    os.close(terminal)
    assert b"Images" in os.read(screen, 4096)
    os.close(screen)
    assert len(json.loads(done.stdout)) == 2


def test_results_of_another_format_are_not_inputs(quantize):
    quantize("in", "--format", "gif")
    assert quantize("in").stdout.startswith("2 written")


def test_a_skipped_image_fails_a_pipeline(quantize):
    done = quantize("a.png", "-o", "-", "--min-psnr", 90)
    assert (done.returncode, done.stdout) == (1, "")


def test_quality_floor_and_skip_if_larger(quantize):
    save(Path("small.jpg"), photo(), quality=50)
    for flags, reason in (
        (["--min-psnr", 60], "below 60"),
        (["--skip-if-larger"], "would grow"),
    ):
        done = quantize("small.jpg", "--json", *flags)
        (row,) = json.loads(done.stdout)
        assert (done.returncode, row["output"]) == (0, None)
        assert reason in row["skipped"]
        assert not Path("small-farm.png").exists()
    quantize("a.png", "--min-psnr", 25, "--skip-if-larger")
    assert Path("a-farm.png").exists()


def test_a_fixed_palette_keeps_its_colours_and_order(quantize):
    Path("p.hex").write_text("ffffff\nff00ff\n000000\n808080\n")
    assert quantize("in", "-o", "out", "--palette", "p.hex").returncode == 0
    assert palette_of("out/b.png") == [[255] * 3, [255, 0, 255], [0] * 3, [128] * 3]


def test_a_shared_palette_serves_every_image_and_can_be_used_again(quantize):
    for number, color in enumerate([(255, 0, 0), (0, 0, 255)]):
        save(Path(f"in/flat{number}.png"), np.full((48, 64, 3), color, np.uint8))
    flags = "--colors", 32, "--dither", 0, "--shared-palette", "--save-palette", "out/p.gpl"
    assert quantize("in", "-o", "out", *flags).returncode == 0
    quantize("in", "-o", "again", "--palette", "out/p.gpl", "--dither", 0)
    palette = read_palette("out/p.gpl").tolist()
    assert len(palette) == 32
    for name in ("b.png", "deep/c.png", "flat0.png", "flat1.png"):
        assert palette_of(f"out/{name}") == palette
        np.testing.assert_array_equal(shown(f"out/{name}"), shown(f"again/{name}"))
    np.testing.assert_allclose(shown("out/flat1.png"), shown("in/flat1.png"), atol=4)


def test_the_palette_of_one_image_is_saved(quantize):
    quantize("a.png", "--colors", 7, "--save-palette", "p.png")
    assert palette_of("p.png") == palette_of("a-farm.png")


def test_a_profile_is_kept_and_private_metadata_is_dropped(quantize):
    exif = Image.Exif()
    exif[0x0112], exif[0x013B] = 6, "secret artist"
    exif.get_ifd(0x8825)[2] = (51.0, 30.0, 0.0)
    profile = linear_profile(b"RGB ")
    save(Path("secret.jpg"), photo(), exif=exif, icc_profile=profile, comment="secret note")
    quantize("secret.jpg", "-o", "x.png")
    content = Path("x.png").read_bytes()
    assert chunks_of(content).keys() <= {*b"IHDR iCCP pHYs PLTE IDAT faRM IEND".split()}
    assert b"secret" not in content
    assert (Image.open("x.png").size, Image.open("x.png").info["icc_profile"]) == (
        (48, 64),
        profile,
    )


@pytest.mark.parametrize("flags", ["--format gif", "--shared-palette", "--palette p.hex"])
def test_a_profile_that_cannot_be_kept_is_converted(quantize, flags):
    save(Path("dim.png"), np.full((8, 8, 3), 64, np.uint8), icc_profile=linear_profile(b"RGB "))
    Path("p.hex").write_text("404040 898989")
    quantize("dim.png", "-o", "out/", *flags.split())
    (output,) = Path("out").iterdir()
    assert "icc_profile" not in Image.open(output).info
    assert shown(output)[0, 0].tolist() == [137] * 3


def test_a_gif_spends_no_colours_on_partial_alpha(quantize):
    alpha = np.tile(np.arange(0, 256, 4, dtype=np.uint8), (48, 1))
    save(Path("fade.png"), np.dstack([photo(), alpha]))
    quantize("fade.png", "-o", "x.gif", "--colors", 16)
    np.testing.assert_array_equal(shown("x.gif", "RGBA")[..., 3], 255 * (alpha >= 128))
    assert len(Image.open("x.gif").getcolors()) == 16


@pytest.mark.parametrize("inputs", ["in", "in --shared-palette", "big.jpg"])
def test_the_same_bytes_on_any_pool(quantize, launch, inputs):
    save(Path("big.jpg"), np.tile(photo(), (50, 30, 1)))
    for threads in (1, 5):
        quantize(*inputs.split(), "-o", f"{threads}/", "--threads", threads)
    assert launch("quantize", *inputs.split(), "-o", "ranks/", ranks=3).returncode == 0
    assert contents(Path("1")) == contents(Path("5")) == contents(Path("ranks")) != {}


@pytest.mark.parametrize("arguments", [["--help"], ["none.png"], ["x.png", "--dither", "2"]])
def test_help_and_usage_errors_load_nothing_heavy(arguments):
    code = (
        f"import sys; from farm.cli.main import execute; execute({['quantize', *arguments]});"
        "sys.exit(bool({'numba', 'numpy', 'mpi4py'} & sys.modules.keys()))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0

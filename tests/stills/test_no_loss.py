"""No batch loses a file, or takes its own results for inputs. Large outputs have stamps."""

import json
import os
from pathlib import Path

import pytest
from pictures import chunks_of, contents, photo, save
from PIL import Image

from farm.stills import convert


@pytest.fixture(params=[(20, 24), (128, 160)], ids=["small", "large"])
def image(request):
    return lambda name, seed=0: save(Path(name), photo(seed, *request.param))


def test_only_large_files_are_stamped(cli, launch):
    for name, side in (("small.png", 32), ("large.png", 160)):
        save(Path(name), photo(0, side, side))
        cli("quantize", name, "-o", "out/")
        assert (b"faRM" in chunks_of(Path("out", name).read_bytes())) == (side == 160)
    piped = launch("quantize", "large.png", "-o", "-", text=False).stdout
    assert (b"faRM" in chunks_of(piped), piped[:4]) == (False, b"\x89PNG")
    Path("out/large.png").write_bytes(piped)
    assert cli("quantize", "large.png", "-o", "out/", "--resume", "--force").returncode == 0


@pytest.mark.parametrize("kind", ["png", "gif"])
def test_results_are_never_inputs(cli, image, kind):
    image("in/a.png"), image("in/wind-farm.png", 1)
    for colors in (256, 200):
        done = cli("quantize", "in", "--force", "--colors", colors, "--format", kind)
        assert done.returncode == 0
    assert cli("quantize", "in", "-o", "out").returncode == 0
    assert cli("quantize", *Path("in").iterdir(), "-o", "out", "--resume").returncode == 0
    assert contents(Path("out")).keys() == {"a.png", "wind-farm.png"}
    Path("in/a.png").unlink()
    assert cli("quantize", "in", "--resume", "--colors", 200, "--format", kind).returncode == 0
    names = {f"a-farm.{kind}", "wind-farm.png", f"wind-farm-farm.{kind}"}
    assert contents(Path("in")).keys() == names


def test_results_in_an_earlier_output_folder_are_not_inputs(cli):
    save(Path("in/a.jpg"), photo(0, 128, 160))
    save(Path("in/icon.png"), photo(0, 20, 24))
    cli("quantize", "in", "-o", "in/first")
    cli("quantize", "in", "-o", "second")
    cli("quantize", "in/first", "-o", "third")
    assert set(contents(Path("second"))) == set(contents(Path("third"))) == {"a.png", "icon.png"}


@pytest.mark.parametrize(("mode", "level"), [("P", 6), ("RGBA", 3)])
def test_another_programs_image_with_the_name_of_a_result_is_kept(cli, image, mode, level):
    Image.open(image("in/wind.png")).convert(mode).save("in/wind-farm.png", compress_level=level)
    own = Path("in/wind-farm.png").read_bytes()
    assert cli("quantize", "in", "--force").returncode == 2
    assert Path("in/wind-farm.png").read_bytes() == own


def test_another_programs_gif_with_the_name_of_a_result_is_an_input(cli):
    content = save(Path("in/wind-farm.gif"), photo(0, 20, 24)).read_bytes()
    as_photoshop_starts = b"GIF89a" + content[6:10] + b"\xf7"
    Path("in/wind-farm.gif").write_bytes(as_photoshop_starts + content[11:])
    assert (cli("quantize", "in").returncode, Path("in/wind-farm-farm.png").exists()) == (0, True)


def test_a_new_input_does_not_replace_the_result_of_another(cli, image):
    image("c/x.png")
    cli("quantize", "c", "-o", "c", "--force")
    image("c/x.jpg", 1)
    before = contents(Path("c"))
    done = cli("quantize", "c", "-o", "c", "--force")
    assert (done.returncode, contents(Path("c"))) == (2, before)
    assert "c/x.jpg" in done.stderr


@pytest.mark.parametrize(
    ("link", "to", "arguments"),
    [
        ("out/a.png", "in/a.png", "in -o out"),
        ("out/a.png", "in/b.jpg", "in -o out"),
        ("out/b.png", "in/b.jpg", "in/b.jpg -o out/"),
        ("x.png", "in/b.jpg", "in/b.jpg -o x.png"),
        ("out", "in", "in/a.png -o out/"),
        ("in/a-farm.png", "in/a.png", "in/a.png"),
        ("out/b.jpg", "in/a.png", "in -o out --copy-skipped --min-psnr 99"),
        ("x.png", "p.png", "in/a.png --palette p.png -o x.png"),
        ("x.png", "p.png", "in/a.png --palette p.png --save-palette x.png"),
    ],
)
def test_no_link_leads_an_output_onto_an_input(cli, link, to, arguments):
    inputs = [save(Path(name), photo(0, 16, 16)) for name in ("in/a.png", "in/b.jpg", "p.png")]
    before = [path.read_bytes() for path in inputs]
    Path(link).parent.mkdir(exist_ok=True)
    Path(link).symlink_to(Path(to).absolute())
    assert cli("quantize", *arguments.split(), "--force").returncode == 2
    assert [path.read_bytes() for path in inputs] == before


def test_an_image_may_be_quantized_onto_itself_and_does_not_wear(cli, image):
    image("a.png")
    assert cli("quantize", "a.png", "-o", "./a.png", "--force", "--quality", 60).returncode == 0
    first = Path("a.png").read_bytes()
    cli("quantize", "a.png", "-o", "a.png", "--force", "--quality", 60)
    assert (Path("a.png").read_bytes(), Image.open("a.png").mode) == (first, "P")


@pytest.mark.parametrize(("flags", "name"), [([], "a-farm.png"), (["--in-place"], "a.png")])
def test_a_file_that_is_saved_during_the_run_is_kept(cli, image, monkeypatch, flags, name):
    def slow(*arguments, **options):
        Path(name).write_text("mine")
        return real(*arguments, **options)

    real = convert.quantize
    monkeypatch.setattr(convert, "quantize", slow)
    image("a.png")
    done = cli("quantize", "a.png", "--colors", 16, *flags)
    assert (done.returncode, Path(name).read_text()) == (2, "mine")
    assert "while the command ran" in done.stderr


def test_resume_holds_outputs_to_the_floor(cli, image):
    image("a.png")
    arguments = "quantize", "a.png", "-o", "out/", "--resume", "--json"
    cli(*arguments)
    assert json.loads(cli(*arguments, "--min-psnr", 20).stdout)[0]["resumed"]
    refused = cli(*arguments, "--min-psnr", 70)
    assert (refused.returncode, list(contents(Path("out")))) == (2, ["a.png"])
    (row,) = json.loads(cli(*arguments, "--min-psnr", 70, "--force").stdout)
    assert ("below 70" in row["skipped"], contents(Path("out"))) == (True, {})


def test_resume_leaves_no_outdated_result_in_place_of_a_skipped_one(cli, image):
    image("a.png")
    cli("quantize", "a.png", "-o", "out/", "--colors", 4)
    done = cli("quantize", "a.png", "-o", "out/", "--resume", "--force", "--min-psnr", 70)
    assert (done.returncode, contents(Path("out"))) == (0, {})


def test_a_private_input_gives_private_outputs(cli):
    save(Path("in/private.png"), photo()).chmod(0o600)
    save(Path("in/public.png"), photo()).chmod(0o444)
    Path("plain").touch()
    cli("quantize", "in", "-o", "out", "--shared-palette", "--save-palette", "p.gpl")
    cli("quantize", "in/public.png", "-o", "x.png", "--palette", "p.gpl")
    names = "out/private.png", "p.gpl", "x.png", "out/public.png"
    modes = [Path(name).stat().st_mode & 0o777 for name in names]
    assert modes == [0o600, 0o600, 0o600, Path("plain").stat().st_mode & 0o777]


@pytest.mark.parametrize(
    ("pipe", "flags"),
    [("in/b.png", "-o out"), ("in/b.png", "--in-place"), ("out/c.png", "-o out --force")],
)
def test_a_pipe_in_a_batch_is_refused_by_name(cli, pipe, flags):
    for name in ("in/a.png", "in/c.png", "out/other.png"):
        save(Path(name), photo())
    os.mkfifo(pipe)
    done = cli("quantize", "in", *flags.split())
    assert (done.returncode, pipe in done.stderr, "1 failed" in done.stdout) == (2, True, True)


def test_escape_codes_in_names_are_shown_and_not_obeyed(cli):
    save(Path("\x1b[2J.png"), photo())
    for _ in range(2):
        done = cli("quantize", "\x1b[2J.png")
        assert "\\x1b[2J-farm.png" in done.stdout + done.stderr
        assert "\x1b" not in done.stdout + done.stderr

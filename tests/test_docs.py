"""The examples of the README and the tutorial run, and the manual's links lead somewhere."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import av
import pytest
from PIL import Image

from farm.cluster.launcher import mpiexec_command
from farm.media.samples import ASTRONAUT, COFFEE

ROOT = Path(__file__).parents[1]
README, TUTORIAL = ROOT / "README.md", ROOT / "docs" / "tutorial.md"
PAGES = [README, ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def run_commands(page, folder):
    """Run a page's shell examples with this Python, and return what they print."""
    script = "".join(blocks(page, "sh")).replace("scripts/test", ":")
    script = script.replace("scripts/farm", "farm")
    script = script.replace("mpiexec -n 3", shlex.join(mpiexec_command(3)))
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(
        ["sh", "-ec", script], cwd=folder, env=os.environ | path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def users_folder(tmp_path):
    (tmp_path / "photos").mkdir()
    shutil.copy(COFFEE, tmp_path / "photos" / "cup.png")
    shutil.copy(ASTRONAUT, tmp_path / "photos")
    with av.open(tmp_path / "clip.mp4", "w") as clip:
        stream = clip.add_stream("mpeg4", 25, width=160, height=120)
        for left in range(10):
            window = Image.open(COFFEE).crop((left, 0, left + 160, 120))
            clip.mux(stream.encode(av.VideoFrame.from_image(window)))
        clip.mux(stream.encode())
    return tmp_path


def test_the_readmes_commands_run(users_folder):
    printed = run_commands(README, users_folder)
    assert "Modelled speed-up 2.99" in printed
    assert "2 resumed" in printed
    assert {"small", "clip.gif", "run.html"} <= {path.name for path in users_folder.iterdir()}


def test_the_readmes_python_runs(users_folder):
    (program,) = blocks(README, "python")
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=users_folder, text=True)
    workers, speedups = zip(*map(str.split, printed.splitlines()), strict=True)
    assert workers == ("4", "16", "64")
    assert 1 < float(speedups[0]) < float(speedups[1]) <= 16


def test_the_tutorial_runs(tmp_path):
    serial, new_ending = blocks(TUTORIAL, "python")
    assert subprocess.check_output([sys.executable, "-c", serial], text=True) == "41538\n"
    (tmp_path / "primes.py").write_text(serial[: serial.rindex("print(")] + new_ending)
    printed = run_commands(TUTORIAL, tmp_path)
    assert printed.startswith("41538\n" * 3)
    assert "deadline of 400 ms" in printed
    assert "#SBATCH --ntasks=7" in printed
    assert "<img" in (tmp_path / "primes.html").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_has_its_page_and_heading(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]

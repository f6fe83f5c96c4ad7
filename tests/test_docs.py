"""The README's examples run, and the manual's links lead somewhere."""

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
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[0].read_text(), re.DOTALL)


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
    script = "".join(blocks("sh")).replace("scripts/test", ":")
    script = script.replace("scripts/farm", shlex.join([sys.executable, "-m", "farm"]))
    script = script.replace("mpiexec -n 3", shlex.join(mpiexec_command(3)))
    done = subprocess.run(["sh", "-ec", script], cwd=users_folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Modelled speed-up 2.99" in done.stdout
    assert "2 resumed" in done.stdout
    assert {"small", "clip.gif", "study.html", "papers.html"} <= set(os.listdir(users_folder))  # noqa: PTH208


def test_the_readmes_python_runs(users_folder):
    (program,) = blocks("python")
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=users_folder, text=True)
    assert printed.startswith("(64, 3)")
    assert Image.open(users_folder / "cup.png").mode == "P"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_has_its_page_and_heading(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]

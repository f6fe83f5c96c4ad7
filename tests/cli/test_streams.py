"""Standard streams that fail, and the progress bar."""

import os
import subprocess
import sys

import pytest

from farm.report import console

COMMAND = f"{sys.executable} -m farm simulate --tasks 4 --task-time 1s --workers 1,2 --csv c.csv"


@pytest.mark.parametrize(
    ("redirection", "status", "errors"),
    [
        ("", 141, ""),
        (">/dev/full", 1, "farm: cannot write standard output: No space left on device\n"),
        (">&-", 1, "farm: cannot write standard output: Bad file descriptor\n"),
        (">&- 2>&- <&-", 1, ""),
    ],
)
def test_files_are_written_when_standard_output_fails(tmp_path, redirection, status, errors):
    reader, writer = os.pipe()
    os.close(reader)
    options = {"cwd": tmp_path, "stdout": writer, "stderr": subprocess.PIPE, "text": True}
    done = subprocess.run(f"{COMMAND} {redirection}", shell=True, **options)
    os.close(writer)
    assert (done.returncode, done.stderr) == (status, errors)
    assert len((tmp_path / "c.csv").read_text().splitlines()) == 3


def test_the_bar_shows_a_name_as_it_is(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    with console.progress_bar("clip [draft] \x1b[2J.mp4", 3, show=True) as advance:
        advance(3)
    shown = capsys.readouterr().err
    assert "clip [draft] \\x1b[2J.mp4" in shown
    assert "3/3" in shown

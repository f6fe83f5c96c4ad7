"""Outputs of release 0.1.0 still resume. It made the folders of `released` with these flags."""

import json
import shutil
from pathlib import Path

import pytest
from pictures import chunks_of, contents

RUNS = [
    "in -o plain",
    "in -o gif --format gif --colors 16 --dither 0.5 --effort 2",
    "in -o fixed --palette p.hex",
    "in -o shared --shared-palette --colors 16",
    "in -o shared-gif --shared-palette --colors 12 --format gif",
    "in/a.png -o minvar/ --method minvar --colors 8 --seed 3",
    "onto-itself -o onto-itself --force --colors 32",
]


@pytest.fixture(autouse=True)
def released(tmp_path):
    shutil.copytree(Path(__file__).with_name("released"), tmp_path, dirs_exist_ok=True)
    return contents(tmp_path)


@pytest.mark.parametrize("flags", RUNS)
def test_they_are_kept(cli, tmp_path, released, flags):
    done = cli("quantize", *flags.split(), "--resume", "--json")
    assert {row.get("resumed") for row in json.loads(done.stdout)} == {True}
    assert (done.returncode, contents(tmp_path)) == (0, released)


@pytest.mark.parametrize("flags", ["--colors 9", "--quality 50", "--pattern ordered", "--dither 1"])
def test_other_settings_are_still_told_apart(cli, flags):
    done = cli("quantize", "in", "-o", "plain", "--resume", *flags.split())
    assert done.stderr.count("was made from other input or settings") == 2


def test_an_interrupted_batch_is_finished_with_its_shared_palette(cli, released):
    Path("shared/a.png").unlink()
    for _ in range(2):
        assert cli("quantize", *RUNS[3].split(), "--resume").returncode == 0
    made = chunks_of(Path("shared/a.png").read_bytes())
    assert made[b"PLTE"] == chunks_of(released["shared/b.png"])[b"PLTE"]

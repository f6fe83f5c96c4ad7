import pytest
from pictures import contents

from farm.errors import InputError
from farm.files import Outputs
from farm.media.numbered import NumberedPngs


def write_two(frames, meanwhile=None):
    with frames.writing() as write:
        write(b"new")
        write(b"new")
        if meanwhile:
            meanwhile.write_bytes(b"mine")


def test_force_removes_only_the_frames_that_follow_without_a_gap(tmp_path):
    for number in (0, 1, 3, 4, 6, 20240101, "03"):
        (tmp_path / f"{number}.png").write_bytes(b"old")
    write_two(frames := NumberedPngs(tmp_path / "%d.png", Outputs(force=True)))
    old = dict.fromkeys(["0.png", "6.png", "20240101.png", "03.png"], b"old")
    assert (contents(tmp_path), frames.removed) == (old | {"1.png": b"new", "2.png": b"new"}, 2)


def test_a_file_that_appears_among_the_frames_is_kept(tmp_path):
    with pytest.raises(InputError, match=r"2\.png appeared"):
        write_two(NumberedPngs(tmp_path / "%d.png", Outputs(force=False)), tmp_path / "2.png")
    assert contents(tmp_path) == {"2.png": b"mine"}
    write_two(NumberedPngs(tmp_path / "f%d.png", Outputs(force=False)), tmp_path / "f3.png")
    assert contents(tmp_path)["f3.png"] == b"mine"


def test_no_frame_replaces_an_input_or_another_output(tmp_path):
    (tmp_path / "7.png").touch()
    with pytest.raises(InputError, match="is an input"):
        NumberedPngs(tmp_path / "%d.png", Outputs([tmp_path / "7.png"], force=True))
    (outputs := Outputs(force=True)).add(tmp_path / "1.png")
    with pytest.raises(InputError, match="two outputs"):
        NumberedPngs(tmp_path / "%d.png", outputs)


def test_frames_of_a_private_input_are_private(tmp_path):
    (tmp_path / "clip").touch(0o600)
    write_two(NumberedPngs(tmp_path / "new/%d.png", Outputs([tmp_path / "clip"], force=False)))
    assert (tmp_path / "new/1.png").stat().st_mode & 0o777 == 0o600

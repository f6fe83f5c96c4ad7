import os

import pytest

from farm import files
from farm.errors import FarmError


@pytest.fixture(autouse=True, params=["nameless", "named"])
def kind_of_temporary_file(request, monkeypatch):
    if request.param == "named":
        monkeypatch.setattr(files, "_open_nameless", lambda folder, mode: None)


def test_an_interrupted_write_leaves_the_old_file_and_no_other(tmp_path):
    files.write_file(path := tmp_path / "out", "old")
    with pytest.raises(KeyboardInterrupt), files.atomic_write(path) as stream:
        stream.write(b"new")
        raise KeyboardInterrupt
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_replacing_keeps_permissions_and_links(tmp_path):
    (target := tmp_path / "target").touch(0o600)
    (link := tmp_path / "link").symlink_to(target)
    files.write_file(link, "new")
    assert (link.is_symlink(), target.read_text()) == (True, "new")
    assert target.stat().st_mode & 0o777 == 0o600
    assert len(list(tmp_path.iterdir())) == 2


def test_a_pipe_is_written_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        files.write_file(pipe, "through")
        assert reader.read() == "through"


def test_a_failure_names_the_file(tmp_path):
    with pytest.raises(FarmError, match=r"cannot write .*out: No such file"):
        files.write_file(tmp_path / "missing" / "out", "text")

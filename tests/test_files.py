import os
import subprocess
import sys
import time

import pytest

from farm import files
from farm.errors import FarmError, InputError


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


def test_a_file_that_appears_is_replaced_only_by_force(tmp_path):
    careful, forced = (files.Outputs(force=force).add(tmp_path / "out") for force in (False, True))
    with pytest.raises(InputError, match="appeared"), files.atomic_write(careful) as stream:
        stream.write(b"ours")
        careful.path.write_text("mine")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["mine"]
    files.write_file(forced, "ours")
    files.write_file(careful, "ours")  # the second copy of a task
    assert [each.read_text() for each in tmp_path.iterdir()] == ["ours"]


def test_no_name_of_an_input_or_of_another_output_is_an_output(tmp_path):
    (source := tmp_path / "in").touch()
    (tmp_path / "soft").symlink_to("in")
    (tmp_path / "hard").hardlink_to(source)
    (tmp_path / "here").symlink_to(".")
    outputs = files.Outputs([None, "a preset", source], force=True)
    outputs.add(tmp_path / "out")
    for name in ("in", "soft", "hard", "here/in", "here/out"):
        with pytest.raises(InputError, match=r"input|two outputs"):
            outputs.add(tmp_path / name)


@pytest.mark.parametrize(("source", "made"), [(0o600, 0o600), (0o440, 0o660), (0o444, 0o664)])
def test_an_output_is_no_more_readable_than_the_inputs(tmp_path, source, made):
    for name, mode in (("in", source), ("out", 0o664)):
        (tmp_path / name).touch()
        (tmp_path / name).chmod(mode)
    files.write_file(files.Outputs([tmp_path / "in"], force=True).add(tmp_path / "out"), "new")
    assert (tmp_path / "out").stat().st_mode & 0o777 == made


def test_what_a_killed_job_left_is_cleared_and_a_live_job_is_left_alone(tmp_path):
    killed = (
        "import os, sys, pathlib, farm.files\n"
        "with farm.files.staging_folder(pathlib.Path(sys.argv[1])) as folder:\n"
        "    (folder / 'frame').touch(); os.kill(os.getpid(), 9)"
    )
    subprocess.run([sys.executable, "-c", killed, tmp_path])
    (tmp_path / ".farm-otherhost-0.tmp").mkdir()
    with files.staging_folder(tmp_path) as live:
        for each in tmp_path.iterdir():
            os.utime(each, (time.time() - 60,) * 2)
        assert len(list(tmp_path.iterdir())) == 3
        files.Outputs(force=False).add(tmp_path / "out")
        assert {each.name for each in tmp_path.iterdir()} == {live.name, ".farm-otherhost-0.tmp"}

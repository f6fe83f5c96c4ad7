"""A batch that is cut short leaves only whole outputs, and --resume finishes it."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest
from pictures import contents, photo, save

from farm.cli.main import execute
from farm.cluster.launcher import mpiexec_command
from farm.pools import LocalPool
from farm.stills import convert

FILES = 60


def test_finished_outputs_are_kept_wherever_the_folders_move(cli):
    for kind in ("png", "gif"):
        for seed, side in enumerate([160, 40, 40]):
            save(Path(f"in/{seed}.png"), photo(seed, side, side))
        first = json.loads(cli("quantize", "in", "-o", "out", "--format", kind, "--json").stdout)
        whole = contents(Path("out"))
        inputs, outputs = Path("in").rename(f"in-{kind}"), Path("out").rename(kind)
        (outputs / f"1.{kind}").unlink()
        done = cli("quantize", inputs, "-o", outputs, "--format", kind, "--resume", "--json")
        rows = json.loads(done.stdout)
        assert (done.returncode, contents(outputs)) == (0, whole)
        assert [row.get("resumed") for row in rows] == [True, None, True]
        for key in ("colors", "mse", "bytes"):
            assert [row[key] for row in rows] == [row[key] for row in first]


@pytest.mark.parametrize(
    "change",
    [
        *("--colors 9", "--dither 0", "--metric rgb", "--effort 1", "--method minvar"),
        *("--quality 30", "--pattern ordered"),
        *("--palette p.hex", "input", "cut", "foreign"),
    ],
)
@pytest.mark.parametrize("side", [100, 300], ids=["unstamped", "stamped"])
def test_another_output_is_never_taken_for_finished(cli, change, side):
    save(Path("a.png"), photo(0, side, side))
    Path("p.hex").write_text("000000 ffffff")
    output = Path("x.png")
    cli("quantize", "a.png", "-o", output)
    if change == "input":
        save(Path("a.png"), photo(1))
    elif change == "cut":
        output.write_bytes(output.read_bytes()[:-1])
    elif change == "foreign":
        save(output, photo())
    flags, stale = change.split() if change[0] == "-" else [], output.read_bytes()
    refused = cli("quantize", "a.png", "-o", output, "--resume", *flags)
    assert (refused.returncode, output.read_bytes()) == (2, stale)
    assert "--force" in refused.stderr
    cli("quantize", "a.png", "-o", output, "--resume", "--force", *flags)
    cli("quantize", "a.png", "-o", "fresh.png", *flags)
    assert output.read_bytes() == Path("fresh.png").read_bytes() != stale


def test_a_shared_palette_depends_on_the_whole_collection(cli):
    arguments = "quantize", "in", "-o", "out", "--shared-palette", "--resume"
    for seed in range(2):
        save(Path(f"in/{seed}.png"), photo(seed, 160, 160))
    cli(*arguments, "--save-palette", "p.gpl")
    assert cli(*arguments, "--save-palette", "p.gpl").stdout.startswith("2 resumed")
    save(Path("in/1.png"), photo(7))
    assert "out/0.png was made from other input or settings" in cli(*arguments).stderr


@pytest.mark.parametrize("output", ["out", "in --force"])
def test_a_task_may_run_twice(cli, monkeypatch, output):
    def twice(self, task, items):
        return ((task(item), task(item))[1] for item in items)

    for seed in range(2):
        save(Path(f"in/{seed}.png"), photo(seed))
    shutil.copytree("in", "once")
    cli("quantize", "once" if "force" in output else "in", "-o", "once", "--force")
    monkeypatch.setattr(LocalPool, "map", twice)
    assert cli("quantize", "in", "-o", *output.split()).returncode == 0
    assert contents(Path(output.split()[0])) == contents(Path("once"))


def test_an_image_too_large_for_memory_fails_alone(cli, monkeypatch):
    def read(stream, srgb, name):
        if name == "in/0.png":
            raise MemoryError
        return real_read(stream, srgb=srgb, name=name)

    real_read = convert.read_image
    monkeypatch.setattr(convert, "read_image", read)
    for seed in range(2):
        save(Path(f"in/{seed}.png"), photo(seed))
    done = cli("quantize", "in", "-o", "out")
    assert (done.returncode, list(contents(Path("out")))) == (1, ["1.png"])
    assert "not enough memory for in/0.png" in done.stderr


@pytest.fixture(scope="module")
def album(tmp_path_factory):
    """A folder of inputs, and the outputs of an unbroken run."""
    folder = tmp_path_factory.mktemp("album")
    for number in range(FILES):
        if number < 3:
            save(folder / f"in/{number}.bmp", photo(number, 500, 600))
        else:
            (folder / f"in/{number}.bmp").symlink_to(f"{number % 3}.bmp")
    assert execute(["quantize", str(folder / "in"), "-o", str(folder / "whole")]) == 0
    return folder / "in", contents(folder / "whole")


def command_line(inputs, output, ranks):
    launcher = mpiexec_command(ranks) if ranks else []
    return [*launcher, sys.executable, "-m", "farm", "quantize", str(inputs), "-o", str(output)]


def processes_naming(path):
    found = []
    for entry in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if os.fsencode(path) in entry.read_bytes().split(b"\0"):
                found.append(int(entry.parent.name))
    return found


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def check_and_resume(album, output, run):
    inputs, whole = album
    left = contents(output)
    assert 0 < len(left) < FILES
    assert left.items() <= whole.items()
    done = run("quantize", inputs, "-o", output, "--resume", "--json")
    assert sum("resumed" in row for row in json.loads(done.stdout)) == len(left)
    assert (done.returncode, contents(output)) == (0, whole)


@pytest.mark.parametrize(("number", "ranks"), [(signal.SIGINT, 0), (signal.SIGTERM, 3)])
def test_a_signal(album, cli, launch, tmp_path, number, ranks):
    inputs, output = shutil.copytree(album[0], tmp_path / "in", symlinks=True), tmp_path / "out"
    if ranks:  # Open MPI passes a signal on a second late, so the last input never arrives.
        shutil.copytree(album[0], inputs / "late", symlinks=True)
    with subprocess.Popen(
        command_line(inputs, output, ranks),
        stdin=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        wait_until(lambda: any(output.glob("*.png")))
        if number == signal.SIGINT:  # A terminal signals the foreground group...
            os.killpg(process.pid, number)
        else:  # ...and a scheduler every process of the job.
            for pid in processes_naming(output):
                with suppress(ProcessLookupError):
                    os.kill(pid, number)
        errors = process.communicate(timeout=60)[1]
    assert process.returncode != 0
    assert "Traceback" not in errors
    wait_until(lambda: not processes_naming(output))
    check_and_resume(album, output, cli if ranks else partial(launch, ranks=3))


@pytest.mark.parametrize("ranks", [0, 3])
def test_a_full_disk(album, cli, tmp_path, ranks):
    """A real one: a small file system, mounted where only this job sees it."""
    disk, copy = tmp_path / "disk", tmp_path / "copy"
    disk.mkdir()
    private = ["unshare", "--mount", *["--map-root-user"] * (os.geteuid() != 0), "sh", "-c"]
    mount = "mount -t tmpfs -o size=1m full disk"
    if not shutil.which("unshare") or subprocess.run([*private, mount], cwd=tmp_path).returncode:
        pytest.skip("cannot mount a private file system")
    script = f'{mount}; "$@"; status=$?; cp -r disk copy; exit $status'
    done = subprocess.run(
        [*private, script, "sh", *command_line(album[0], disk, ranks)],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 1
    assert done.stderr.count("No space left on device") == 1
    wait_until(lambda: not processes_naming(disk))
    check_and_resume(album, copy, cli)

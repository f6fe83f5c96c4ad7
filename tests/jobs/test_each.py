"""`farm each`, on threads and on ranks."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.cli.main import execute
from farm.cluster.launcher import mpiexec_command
from farm.jobs import commands, each, spool

needs_parallel = pytest.mark.skipif(not shutil.which("parallel"), reason="needs GNU parallel")
# A command with children in its own group, in another group, and deaf to SIGTERM.
FAMILY = (
    "sleep 600 & echo $! >>pids; timeout 600 sh -c 'echo $$ >>pids; exec sleep 600' &"
    " sh -c 'trap \"\" TERM; echo $$ >>pids; exec sleep 600'; true"
)


@pytest.fixture
def run(cli):
    def lines(text, *flags):
        Path("list").write_text(text)
        return cli("each", "list", *flags)

    return lines


def log_rows(path="log"):
    return [line.split("\t") for line in Path(path).read_text().splitlines()[1:]]


def words_of(path):
    return Path(path).read_text().split() if Path(path).exists() else []


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def after(name):
    return f"until [ -e {name} ]; do sleep 0.01; done"


def test_output_comes_whole_and_failures_are_named_at_the_end(run):
    done = run(
        f"echo a1; touch a; {after('b')}; echo a2; echo oops >/dev/stderr; exit 3\n"
        f"{after('a')}; echo b1; touch b; echo b2\n\n# a comment\nkill -9 $$\nno-such-program\n",
        *("--workers", 2),
    )
    assert (done.returncode, done.stdout) in ((1, "a1\na2\nb1\nb2\n"), (1, "b1\nb2\na1\na2\n"))
    assert "oops\n" in done.stderr
    first, *others = done.stderr.splitlines()[-4:]
    assert first.startswith("farm: line 1 failed with status 3: echo a1")
    assert others == [
        "farm: line 5 was ended by signal 9 (Killed): kill -9 $$",
        "farm: line 6 failed with status 127: no-such-program",
        "farm: 3 of 4 commands failed",
    ]


def test_lines_mean_what_they_mean_in_bash(run, monkeypatch):
    monkeypatch.setenv("BASH_FUNC_ls%%", "() { echo function $1; }")
    Path("script").write_text("echo no interpreter")
    Path("script").chmod(0o755)
    lines = "ls x\necho {1..3} &>out; cat out\nA=1 printenv A\n./script\ncat\nyes | head -1\ncd .\n"
    done = run(lines, "--keep-order")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout == "function x\n1 2 3\n1\nno interpreter\ny\n"


def test_a_template_keeps_each_item_as_one_argument(cli):
    items = ["a b.txt", "d.x/it's", "$(touch x); *", "{#}{/}", " -n ", "d/e.tar.gz", "#1"]
    Path("list").write_text("\n".join(items))
    template = "printf", "<%s>", "{}", "{.}", "{/}", "n{#}"
    done = cli("each", "--keep-order", "--from", "list", "--", *template)
    assert done.stdout == (
        "<a b.txt><a b><a b.txt><n1><d.x/it's><d.x/it's><it's><n2>"
        + "<$(touch x); *>" * 3
        + "<n3><{#}{/}><{#}{/}><}><n4>"
        + "< -n >" * 3
        + "<n5><d/e.tar.gz><d/e.tar><e.tar.gz><n6><#1><#1><#1><n7>"
    )
    assert done.stderr.startswith("farm: line 5 of the list starts or ends with a space")
    assert cli("each", "--keep-order", "--from", "list", "echo").stdout.splitlines() == items
    assert "each word on its own" in cli("each", "--from", "list", "echo {}").stderr


@pytest.mark.parametrize(
    "field", ["{}", '"{}"', "'{}'", '"$(printf %s {})"', "$(true)\\'{}", '"(\'{}"', "`:`{}"]
)
def test_an_item_stays_one_argument_in_a_shell_script(cli, field):
    items = ["plain", "a  b", "it's", '"; touch x; "', "$(touch x)", "*", "\\"]
    Path("list").write_text("\n".join(items))
    done = cli("each", "--keep-order", "--from", "list", "--", "sh", "-c", f"printf '<%s>' {field}")
    before = {"$(true)\\'{}": "'", '"(\'{}"': "('"}.get(field, "")
    assert (done.stdout, Path("x").exists()) == ("".join(f"<{before}{i}>" for i in items), False)


def test_a_backslash_continues_a_line(run):
    done = run("# a comment \\\necho a \\\r\n  b\necho c\\\\\nexit 3", "--keep-order")
    assert (done.stdout, "line 5 failed" in done.stderr) == ("a b\nc\\\n", True)


@given(
    items=st.lists(st.text("ab é'\"\\$#{}", min_size=1).filter(str.strip), min_size=1),
    ending=st.sampled_from(["\n", "\r\n", "\r", "\r\n\r\n", "\n \n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_lists_as_editors_save_them(tmp_path_factory, items, ending, encoding):
    path = tmp_path_factory.getbasetemp() / "list"
    path.write_bytes(ending.join(items).encode(encoding))
    assert [each.words for each in commands.read_commands(str(path), ["{}"])] == [
        (item,) for item in items
    ]


def test_names_arrive_unchanged_in_any_encoding_and_locale(launch, tmp_path):
    names = [b"caf\xe9", "café".encode()]
    (tmp_path / "list").write_bytes(b"\n".join(names))
    arguments = "each", "--from", "list", "--joblog", "log", "--resume", "mkdir"
    for utf8 in "01":
        environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": utf8}
        assert launch(*arguments, env=environment).returncode == 0
    assert set(names) < set(os.listdir(bytes(tmp_path)))  # noqa: PTH208


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("none", "No such file"),
        ("echo a", "--from"),
        ("list --resume", "--joblog"),
        ("list --timeout soon", "--timeout"),
        ("list --joblog list --force", "is an input"),
        ("list --joblog notes", "exists"),
        ("list --joblog notes --resume --force", "not a job log"),
        ("list --joblog x --report x", "two outputs"),
        ("--from zeros -- touch", "NUL"),
    ],
)
def test_bad_usage_runs_nothing(cli, tmp_path, arguments, cause):
    files = {"list": "touch ran\n", "notes": "mine", "zeros": "a\0b\0"}
    for name, text in files.items():
        Path(name).write_text(text)
    done = cli("each", *arguments.split())
    assert (done.returncode, cause in done.stderr) == (2, True)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files


def test_a_command_runs_once_unless_retries_are_allowed(run):
    line = "echo x >>tries; wc -l <tries; [ $(wc -l <tries) = 3 ]"
    assert (run(line).returncode, len(words_of("tries"))) == (1, 1)
    done = run(line, "--retries", 5, "--json")
    assert (done.returncode, json.loads(done.stdout)[0]["tries"], done.stderr) == (0, 2, "3\n")


def test_halt_starts_nothing_more(run):
    done = run("true\nfalse\n" + "touch ran\n" * 9, "--halt", "--workers", 1, "--keep-order")
    assert (done.returncode, Path("ran").exists()) == (1, False)
    assert "1 of 11 commands failed, and 9 did not run" in done.stderr


def test_a_timeout_ends_the_children_too(run):
    done = run(
        f"echo begun; {FAMILY}\necho next", "--timeout", 1, "--workers", 1, "--joblog", "log"
    )
    assert "line 1 timed out" in done.stderr
    assert log_rows()[0][6:8] == ["-1", "15"]
    assert (done.stdout, len(words_of("pids"))) == ("begun\nnext\n", 3)
    wait_until(lambda: not any(map(is_alive, words_of("pids"))))


def test_resume_runs_what_failed_or_never_ran(run):
    lines = "echo 1 >>ran\n\necho 3 >>ran; test -e fixed\necho 4 >>ran\necho 5 >>ran\n"
    flags = "--joblog", "log", "--resume", "--workers", 1
    assert run(lines, *flags).returncode == 1
    assert [(row[0], row[6]) for row in log_rows()] == [*zip("1345", "0100", strict=True)]
    Path("log").write_bytes(Path("log").read_bytes()[:-6])
    Path("fixed").touch()
    for _ in range(2):
        assert (run(lines, *flags).returncode, "".join(words_of("ran"))) == (0, "134535")
    assert [row[0] for row in log_rows()] == list("13435")
    Path("log").write_bytes(Path("log").read_bytes().replace(b"\n", b"\r\n").rstrip())
    assert run(lines.replace("echo 4 >>", "echo 4>>"), *flags).returncode == 2
    edited = lines.replace("echo 4", "echo 7")
    assert "line 4 was 'echo 4 >>ran'" in run(edited, *flags).stderr
    assert (run(edited, *flags, "--force").returncode, words_of("ran")[6:]) == (0, ["7"])


@needs_parallel
@pytest.mark.parametrize("template", [[], ["sh", "task", "{}"]], ids=["lines", "template"])
@pytest.mark.parametrize("first", ["farm", "parallel"])
def test_each_tool_resumes_the_other(cli, first, template):
    Path("task").write_text('echo "$1" >>ran; [ "$1" != bad ] || [ -e fixed ]')
    items = ["it's", "bad", "a b"]
    Path("list").write_text("".join(f"{i}\n" if template else f'sh task "{i}"\n' for i in items))
    ours = ["--from", "list", "--", *template] if template else ["list"]
    theirs = ["parallel", "--joblog", "log", "--resume-failed", "-a", "list", *template]
    tools = [
        lambda: cli("each", "--joblog", "log", "--resume", *ours),
        lambda: subprocess.run(theirs),
    ]
    for tool, status in zip(tools if first == "farm" else tools[::-1], (1, 0), strict=True):
        assert tool().returncode == status
        Path("fixed").touch()
    assert sorted(Path("ran").read_text().splitlines()) == ["a b", "bad", "bad", "it's"]


def test_large_and_held_output_stays_out_of_memory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(each, "MOST_HELD_BYTES", 1 << 20)
    lines = [f"{after('last')}; head -c 30000000 /dev/zero", *["seq 40000"] * 60, "touch last"]
    Path("list").write_text("\n".join(lines))
    with Path("out").open("w") as stream:
        monkeypatch.setattr(sys, "stdout", stream)
        execute(["each", "--help"])  # Imports are not counted.
        stream.truncate(stream.seek(0))
        tracemalloc.start()
        status = execute(["each", "list", "--keep-order", "--workers", "2"])
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    numbers = "".join(f"{number}\n" for number in range(1, 40001)).encode()
    assert (status, Path("out").read_bytes() == bytes(30_000_000) + 60 * numbers) == (0, True)
    assert peak < 8 << 20


def test_a_worker_on_another_host_spools_to_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with spool.open_spool() as folders:
        elsewhere = folders._replace(local=tmp_path / "absent")
        assert elsewhere.on_disk(b"text").parent == folders.shared
    assert list(tmp_path.iterdir()) == []


def test_a_closed_pipe_stops_the_job_and_lost_output_is_not_logged(launch, tmp_path):
    (tmp_path / "list").write_text("echo lost\n" + "sleep 600\n" * 3)
    reader, writer = os.pipe()
    os.close(reader)
    done = launch("each", "list", "--joblog", "log", capture_output=False, stdout=writer)
    os.close(writer)
    assert (done.returncode, log_rows(tmp_path / "log")) == (141, [])


def test_on_ranks_commands_are_no_part_of_the_mpi_job(launch, tmp_path):
    inner = f"{' '.join(mpiexec_command(2))} echo inner"
    lines = ["env | grep -cE '^(PMI_|OMPI_COMM|PMIX_)'; true", inner, "seq 100000", "exit 2"]
    (tmp_path / "list").write_text("\n".join(lines))
    flags = "--keep-order", "--joblog", "log", "--save-workload", "w.json"
    done = launch("each", "list", *flags, ranks=3)
    assert done.stdout.split() == ["0", "inner", "inner", *map(str, range(1, 100001))]
    assert (done.returncode, len(log_rows(tmp_path / "log"))) == (1, 4)
    simulated = launch("simulate", "--workload", "w.json", "--workers", 2, "--json")
    assert json.loads(simulated.stdout)[0]["farm_s"] > 0


@pytest.mark.parametrize(
    ("number", "ranks"), [(signal.SIGINT, 0), (signal.SIGKILL, 0), (signal.SIGTERM, 3)]
)
def test_a_stopped_job_leaves_no_process_and_a_true_log(tmp_path, monkeypatch, number, ranks):
    monkeypatch.chdir(tmp_path)
    family = FAMILY.replace("timeout 600", "") if number == signal.SIGKILL else FAMILY
    Path("list").write_text(f"true\n{after('log2')}; {family}\n")
    launcher = mpiexec_command(ranks) if ranks else []
    words = [*launcher, sys.executable, "-m", "farm", "each", "list", "--joblog", "log"]
    environment = os.environ | {"FARM_PROGRESS_FILE": "log2", "TMPDIR": str(tmp_path)}
    with subprocess.Popen(words, env=environment, stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: len(words_of("pids")) == 3)
        os.kill(int(words_of("log2")[1]), number)  # the master alone, as --requeue does
        errors = process.communicate(timeout=60)[1]
    assert (process.returncode != 0, "Traceback" in errors) == (True, False)
    wait_until(lambda: not any(map(is_alive, words_of("pids"))))
    assert [row[0] for row in log_rows()] == ["1"]

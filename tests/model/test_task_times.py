"""Task times as spreadsheets, GNU parallel and Slurm save them."""

import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.errors import InputError
from farm.model import units
from farm.model.task_times import read_task_times

TIMES = [12.5, 90, 1234.25]


@pytest.fixture
def read(tmp_path):
    def read(content, column=None):
        path = tmp_path / "times.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_task_times(path, column)

    return read


@pytest.mark.parametrize(
    "content",
    [
        "12.5\n90\n1234.25",
        "\ufeff12.5\r\n\r\n 90 \r\n1234.25\r\n\r\n",
        "# measured on Monday\n12.5\n# the long ones\n90\n1234.25\n",
        "12,5\n90\n1234,25\n",
        "12.5, 90, 1234.25\n",
        "12.5 90 1234.25\n",
        "12500ms\n1m30s\n00:20:34.25\n",
        "12.5 s\n1 min 30 s\n1234.25 s\n",
        "Task times\n\nseconds\n12.5\n90\n1234.25\n",
        'seconds\n"12,5"\n90\n"1234,25"\n',
        "1,12.5\n2,90\n3,1234.25\n",
        '"a.png",12.5\n"b.png",90\n"c.png",1234.25\n',
        '"job","duration"\n"a","12.5"\n"b","90"\n"c","1234.25"\n',
        '"job"|"duration"\n"a"|"12.5"\n"b"|"90"\n"c"|"1234.25"\n',
        "time (ms)\nNaN\n12500\n90000\n1234250\n",
        "name,took (ms)\na,n/a\nb,12500\nc,90000\nd,1234250\n",
        "[12.5, 90, 1234.25]\n",
        json.dumps([12.5, "1m30s", 1234.25], indent=2),
        "task,time (mm:ss)\na,0:12.5\nb,1:30\nc,20:34.25\n",
        "a.png 12.5\nb.png 90\nc.png 1234.25\n",
        "id,size,Runtime (s)\n1,7,12.5\n2,8,90\n3,9,1234.25\n",
        "id,start_time,duration_ms\n1,0.5,12500\n2,3,90000\n3,7,1234250\n",
        ",took\n0,12.5\n1,90\n2,1234.25\n",
        'name,time\n"a,\nb",12.5\n#2,90\nc,"1,234.25"\n',
        "name\ttime\na b\t12.5\nc\t90\nd\t1 234.25\n",
        "name,time\na,12.5\nb,90\nname,time\nc,1234.25\nd,\nTotal,1336.75\n",
        "sep=;\nLauf 7;;\nAnzahl;3;\n;;\nNr;Datei;Dauer\n1;a;12,5\n;;\n2;b;90\n3;c;1.234,25\n",
        "Nr;Größe;Zeit\n1;7;12,5\n2;8;90\n3;9;1234,25\n".encode("cp1252"),
    ],
)
def test_the_same_times_however_they_are_saved(read, content):
    assert read(content).seconds == TIMES


@given(
    st.lists(st.integers(1, 10**8).map(lambda n: n / 100), min_size=2, max_size=30),
    st.sampled_from([",.", ";,", ";.", "\t,", "\t.", "|."]),
    st.sampled_from(["", "Render farm\n", "Runs of May\n\n"]),
)
def test_any_table_reads_back(tmp_path_factory, times, marks, title):
    rows = [("job", "frames", "time"), *((f"j{n}", "3", f"{t:.2f}") for n, t in enumerate(times))]
    path = tmp_path_factory.getbasetemp() / "table.csv"
    path.write_text(title + "\n".join(marks[0].join(row).replace(".", marks[1]) for row in rows))
    assert read_task_times(path).seconds == times


@pytest.mark.parametrize(
    "form", ["{a}.{b}ms", "{a}:{b}:07.5", "{a}-03:{b}", "{a}h{b}m", "{a}e-{b}s"]
)
def test_long_lists_read_as_each_time_does_alone(read, form):
    rng = random.Random(0)
    cells = [form.format(a=rng.randrange(200), b=rng.randrange(15)) for _ in range(1200)]
    assert read("\n".join(cells)).seconds == pytest.approx([*map(units.seconds, cells)], rel=1e-14)
    with pytest.raises(InputError, match="line 1203: -3s is negative"):
        read("\n".join(['"the\ntimes"', *cells, "-3s"]))


def test_a_column_by_name_or_number(read):
    table = "cpu time,wall time (min)\n1,2\n3,4\n"
    assert read(table, "CPU_time").seconds == [1, 3]
    assert read(table, "2").seconds == [120, 240]
    assert read("7,5\n9,6\n", "2").seconds == [5, 6]


def test_a_job_log_is_read_in_the_order_of_its_jobs(read):
    runs = [(2, 0.105, 0), (3, 9.0, 1), (1, 0.301, 0), (3, 0.197, 0), (4, 2.5, 1)]
    log = "Seq\tHost\tStarttime\tJobRuntime\tSend\tReceive\tExitval\tSignal\tCommand\n" + "".join(
        f'{job}\t:\t1799145413.245\t{time:10.3f}\t0\t4\t{status}\t0\t"sleep\t1; a,b|c\n'
        for job, time, status in runs
    )
    times = read(log)
    assert times.seconds == [0.301, 0.105, 0.197, 2.5]
    assert "Left out 1 earlier runs" in times.account
    assert "1 of them failed" in times.account
    resaved = log.replace("JobRuntime", "Job Runtime").replace("\t:", ".0\t:")
    assert read(resaved).seconds == times.seconds


SACCT = """JobID|JobName|Elapsed|Timelimit|TotalCPU|State
77_1|fit|00:12:31|02:00:00|12:30.500|COMPLETED
77_1.batch|batch|00:12:31||12:30.500|COMPLETED
77_1.extern|extern|00:12:31||00:00:00|COMPLETED
77_2|fit|1-02:00:00|2-00:00:00|59:01|TIMEOUT
77_2.0|python|1-01:59:58||59:01|CANCELLED
77_3|fit|00:00:07|02:00:00|00:00:00|RUNNING
77_4|fit|00:00:00|02:00:00|00:00:00|CANCELLED by 1000
77_[5-9]|fit|00:00:00|02:00:00|00:00:00|PENDING
"""


def test_slurms_steps_and_unfinished_jobs_are_not_tasks(read):
    assert read(SACCT).seconds == read(SACCT.replace("\n", "|\n")).seconds == [751, 93_600]
    assert read(SACCT.replace("\n", " \n")).seconds == [751, 93_600]
    assert read(SACCT, "TotalCPU").seconds == [750.5, 3541]
    assert "Left out 3 job steps" in read(SACCT).account
    assert read("77|00:01:00\n77.batch|00:01:00\n78|00:02:00\n").seconds == [60, 120]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "found no times"),
        ("name,colour\na,red\n", "found no times"),
        ("a,b\n1.5,2\n3,4\n", r"several columns .*: 1 \(a\), 2 \(b\); choose with --column"),
        ("cpu time,wall time,size\n1,2,3\n", r"1 \(cpu time\), 2 \(wall time\);"),
        ("12,5\n90,25\n", "one time with a decimal comma, or two columns"),
        ('time\n"1,234"\n5\n', "line 2: the comma in 1,234 may mark decimals or thousands"),
        ("time\n1,5\n2.5\n", "line 2 has a decimal comma"),
        ("id,time\n1,12,5\n2,90\n", "line 2 has 3 cells"),
        ("1\n2\n-3\n", "line 3: -3 is negative"),
        ("1\n\nsoon\n4\n", "line 3: expected a value"),
        ("1x\n2\n3\n", "line 1: 'x' is not a unit"),
        ("seconds\nabout 12.5\n90\n", "line 2: expected a value"),
        ("seconds\n#DIV/0!\n90\n", "line 2: expected a value"),
        ("name,time\na,timeout\nb,90\n", "line 2: expected a value"),
        ("1\ninf\n", "line 2: expected a value"),
        ("time\n12:31\n", "line 2: 12:31 may mean hours or minutes"),
        ('name,time\n"a,1\nb,2\n', "not valid CSV"),
        ("JobName|Elapsed\nfit|00:01:00\nbatch|00:01:00\n", "run sacct with -X"),
        ("1\n2\n".encode("utf-16"), "not UTF-8"),
        ("time (µs)\n1\n".encode("cp1252"), "not UTF-8"),
    ],
)
def test_what_is_unclear_is_refused_by_its_cause(read, content, message):
    with pytest.raises(InputError, match=f"times.csv: .*{message}"):
        read(content)


def test_the_command_schedules_the_times_in_order(cli, tmp_path):
    (tmp_path / "times.txt").write_text("1\n1\n1\n1\n4\n")
    flags = ("--task-times", "times.txt", "--topology", "ideal", "--workers", 2, "--json")
    done = cli("simulate", *flags)
    assert "Read 5 task times from times.txt: mean 1.6 s, longest 4 s" in done.stderr
    assert json.loads(done.stdout)[0]["farm_s"] == 6
    assert json.loads(cli("simulate", *flags, "--longest-first").stdout)[0]["farm_s"] == 4
    assert "is an input" in cli("simulate", *flags, "--csv", "times.txt", "--force").stderr

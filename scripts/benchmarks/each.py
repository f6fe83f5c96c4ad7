"""`farm each` beside GNU parallel and xargs: whole commands, start-up included."""

import os
from functools import partial

from harness import FARM, Options, best_times, run_command, table

from farm.cluster.launcher import mpiexec_command

WORKERS = 2
# Each list's line, and the template that it fills, if any.
SHAPES = {
    "`true`": ("true", []),
    "`echo N`": ("echo {}", []),
    "template `test -n {}`": ("{}", ["test", "-n", "{}"]),
    "`echo N > /dev/null`, which needs the shell": ("echo {} > /dev/null", []),
}


def run(options: Options) -> None:
    os.environ["PARALLEL_SHELL"] = "bash"  # It would take the shell that started it.
    trivial(options)
    large_output(options)


def trivial(options: Options) -> None:
    count, path, rows = 300 if options.quick else 3000, options.scratch / "list", []
    for name, (line, template) in SHAPES.items():
        path.write_text("".join(line.format(number) + "\n" for number in range(count)))
        ours = [*FARM, "each", *(["--from", path, "--", *template] if template else [path])]
        xargs = ["xargs", f"-P{WORKERS}", "-a", path, "-d\\n", "-I{}"]
        commands = {
            "farm": [*ours[:4], "--workers", WORKERS, *ours[4:]],
            "farm on 3 ranks": [*mpiexec_command(WORKERS + 1), *ours],
            "xargs": [*xargs, *(template or ["bash", "-c", "{}"])],
        }
        seconds = best_times(
            *(partial(run_command, words) for words in commands.values()), repeats=2
        )
        theirs = run_command(["parallel", f"-j{WORKERS}", "-a", path, *template]).seconds
        row = {f"{tool} s": value for tool, value in zip(commands, seconds, strict=True)}
        rows.append({"commands": name, **row, "parallel s": theirs, "ratio": theirs / seconds[0]})
    table(f"{count:,} commands on {WORKERS} workers; ratio is parallel over farm", rows)


def large_output(options: Options) -> None:
    path, rows = options.scratch / "list", []
    for megabytes in (1, 50 if options.quick else 500):
        path.write_text(f"head -c {megabytes}000000 /dev/zero\n" * 2)
        row: dict[str, object] = {"MB per command": megabytes}
        for name, words in (("farm", [*FARM, "each"]), ("parallel", ["parallel", "-a"])):
            usage = run_command(["sh", "-c", 'exec "$@" >/dev/null', "sh", *words, path])
            row |= {f"{name} s": usage.seconds, f"{name} peak MB": usage.peak_bytes / 1e6}
        rows.append(row)
    table("Two commands with large output", rows)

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
    "`[[ N ]]`, which needs bash": ("[[ {} ]]", []),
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
        farm, parallel = best_times(
            partial(run_command, [*ours[:4], "--workers", WORKERS, *ours[4:]]),
            partial(run_command, ["parallel", f"-j{WORKERS}", "-a", path, *template]),
            repeats=1,
        )
        row = {"commands": name, "farm s": farm, "parallel s": parallel, "ratio": parallel / farm}
        row["farm on 3 ranks s"] = run_command([*mpiexec_command(WORKERS + 1), *ours]).seconds
        row["xargs s"] = run_command([*xargs, *(template or ["bash", "-c", "{}"])]).seconds
        rows.append(row)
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

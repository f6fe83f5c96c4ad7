"""`farm calibrate`: measure this machine or cluster into a topology file."""

from pathlib import Path
from typing import Annotated

import typer

from farm.cli.common import Force, Json, note, print_json
from farm.errors import InputError
from farm.files import check_outputs, write_file

MOST_OWN_RANKS = 17
MEASURED = ("latency", "bandwidth", "overhead", "operation_time")


def command(
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="FILE", help="The topology file to write.")
    ],
    json: Json = False,
    force: Force = False,
) -> None:
    """Measure this machine or cluster into a topology file.

    It times messages between the first and the last rank, and this host's compute rate. Run it
    under the launcher and placement that your jobs use; without one it starts mpiexec itself.
    """
    from farm.cluster import launcher
    from farm.pools import mpi_pool
    from farm.pools.local import usable_cores

    check_outputs(output, force=force)
    if launcher.current_launch() is None:
        launcher.relaunch(min(usable_cores() + 1, MOST_OWN_RANKS))
    if (pool := mpi_pool()) is None:
        raise InputError("calibrate needs at least 2 ranks, to time messages between them")

    from farm.model.topology import show_value, topology_text
    from farm.report.tables import print_table
    from farm.studies.host import calibrate

    library = launcher.library()
    description = f"{pool.ranks} ranks of {library.vendor} {library.version}, by farm calibrate"
    topology = calibrate(pool, description)
    write_file(output, topology_text(topology))
    values = {key: getattr(topology, key) for key in MEASURED}
    if json:
        print_json({"output": str(output), "ranks": pool.ranks, "mpi": str(library)} | values)
    else:
        rows = [{"key": key, "measured": show_value(key, value)} for key, value in values.items()]
        print_table(rows, description)
        note(f"wrote {output}; model a farm on it with: farm simulate --topology {output}")

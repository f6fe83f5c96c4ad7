"""`farm calibrate`: measure this machine or cluster into a topology file."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import click

from farm.cli.common import FILE, force_flag, json_flag, print_json
from farm.cli.help import Page
from farm.cluster import launcher
from farm.cluster.rank import current_launch, granted_cores
from farm.errors import InputError
from farm.files import Outputs, write_file
from farm.pools import mpi_pool
from farm.report.console import note
lazy from farm.model.topology import show_value, topology_text
lazy from farm.report.tables import print_table
lazy from farm.studies.calibration import describe, measure_figures
lazy from farm.studies.host import doubts, measure_operation

MOST_OWN_RANKS = 17


@click.command(
    cls=Page,
    examples=["farm calibrate -o here.toml", "mpiexec -n 65 farm calibrate -o cluster.toml"],
)
@click.option("-o", "--output", type=FILE, required=True, help="The topology file to write.")
@json_flag
@force_flag
def command(output: Path, json: bool, force: bool) -> None:
    """Measure this machine or cluster, and write a topology file for farm simulate.

    It counts the nodes and their workers. Then it measures the links within and between nodes, the
    time that the master spends per message, and the compute speed. Launch it the way you launch
    your jobs; without a launcher it starts mpiexec itself.
    """
    target = Outputs(force=force).add(output)
    if current_launch() is None:
        launcher.relaunch(min(granted_cores() + 1, MOST_OWN_RANKS))
    if (pool := mpi_pool()) is None:
        raise InputError("calibrate needs at least 2 ranks, to time messages between them")

    figures = measure_figures(pool)
    figures["operation_time"], core_share = measure_operation(pool)
    library, sizes = launcher.library(), [len(node) for node in pool.nodes]
    nodes = " and ".join(
        f"{count} node{'s' * (count > 1)} ({size} per node)"
        for size, count in Counter(sizes).items()
    )
    description = f"{pool.ranks} ranks of {library.vendor} {library.version} on {nodes}"
    topology = replace(describe(pool.nodes, figures), description=description)
    write_file(target, topology_text(topology))

    signs = doubts(figures, core_share)
    if json:
        print_json(
            {"output": str(output), "ranks": pool.ranks, "mpi": str(library), "nodes": sizes}
            | {key: figure.value for key, figure in figures.items()}
            | {"spread": {key: figure.spread for key, figure in figures.items()}, "busy": signs}
        )
    else:
        rows = [
            {"key": key, "measured": show_value(key, each.value), "spread": f"{each.spread:.0%}"}
            for key, each in figures.items()
        ]
        print_table(rows, description)
        note(f"wrote {output}; model a farm on it with: farm simulate --topology {output}")
    if len(set(sizes[1:-1])) > 1 or sizes[-1] > topology.workers_per_node > 1:
        note(f"the nodes differ in size; the file gives each {topology.workers_per_node} workers")
    if signs:
        note(f"the machine was too busy to trust these figures: {'; '.join(signs)}")

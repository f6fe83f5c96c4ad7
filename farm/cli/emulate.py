"""`--emulate`, which `farm run` and `farm simulate` share."""

import click

from farm.cluster.launcher import MAX_LOCAL_RANKS, relaunch
from farm.cluster.rank import current_launch
from farm.cluster.terminal import error_terminal
from farm.errors import InputError
from farm.model.topology import Topology
from farm.model.workload import Workload
from farm.pools import mpi_pool
lazy from farm.model.simulation import Simulation
lazy from farm.studies.emulation.comparison import Comparison
lazy from farm.studies.emulation.leader import Job
lazy from farm.studies.emulation.live import LiveView
lazy from farm.studies.emulation.plan import check_emulation
lazy from farm.studies.emulation.run import emulate

scale_flag = click.option(
    "--emulate",
    type=float,
    metavar="SCALE",
    help="Also run the modelled machine on MPI ranks, one per processor, passing each message "
    "hop by hop. One modelled second takes SCALE real seconds, such as 0.03.",
)
live_flag = click.option(
    "--live/--no-live",
    default=None,
    show_default="on a terminal",
    help="Show each processor's state during --emulate.",
)


def start_ranks(
    workload: Workload, topology: Topology, scale: float, ranks: int | None = None
) -> None:
    """Refuse what cannot be emulated. Then start again under mpiexec, unless this is a rank."""
    needed, launched = len(topology.network.names), current_launch() is not None
    if launched:
        ranks = pool.ranks if (pool := mpi_pool()) else 1
    limit = ranks or MAX_LOCAL_RANKS
    if needed > limit:
        have = "the job has" if ranks else "one machine starts at most"
        raise InputError(
            f"--emulate needs one MPI rank for each processor and switch, {needed:,} in all, but "
            f"{have} {limit:,}; start more ranks or model fewer --workers"
        )
    check_emulation(workload, topology, scale)
    if not launched:
        relaunch(ranks or needed)


def run(
    simulation: Simulation, scale: float, live: bool | None, job: Job | None = None
) -> Comparison:
    """Emulate what was simulated, on the ranks that `start_ranks` made sure of."""
    check_emulation(simulation.workload, simulation.topology, scale)
    pool, topology = mpi_pool(), simulation.topology
    assert pool
    shown = error_terminal() if live is None else live
    view = LiveView(topology.network.names, simulation.farm_s) if shown else None
    try:
        modelled = simulation.workload, topology, simulation.variation
        return Comparison(
            simulation, emulate(*modelled, scale, pool, job, view.show if view else None)
        )
    finally:
        if view:
            view.clear()

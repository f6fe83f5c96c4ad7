"""The flags that choose a modelled machine. Each but `--topology` overrides the key of its name."""

import click

from farm.cli.common import FILE
from farm.model.topology import DEFAULT

topology = click.option(
    "--topology",
    metavar="NAME|FILE",
    default=DEFAULT,
    help="The modelled machine: t800-helios, t800-occam, ideal, gigabit-ethernet, infiniband, or"
    " a TOML file.",
)
workers = click.option(
    "--workers", metavar="N", help="Number of modelled workers, not counting the master."
)
latency = click.option(
    "--latency", metavar="TIME", help="Delay of a message on each link, such as 5us."
)
bandwidth = click.option(
    "--bandwidth",
    metavar="RATE",
    help="Speed of a link in each direction, such as 1.7MB/s or 20Mbit/s.",
)
overhead = click.option(
    "--overhead", metavar="TIME", help="Time that the master spends per message, such as 1.2ms."
)
messages = click.option(
    "--messages",
    metavar="record|batch",
    help="record sends each record of a task, such as a pixel, as its own message; batch sends "
    "one message per task.",
)
shape = click.option(
    "--shape",
    metavar="SHAPE",
    help="How the processors are wired: star, switch, chain, ring, tree, mesh, torus or hypercube.",
)
prefetch = click.option(
    "--prefetch", metavar="N", help="Tasks, or chunks, that a worker may hold at once."
)
fan_out = click.option("--fan-out", metavar="N", help="Children of each node of a tree.")
columns = click.option("--columns", metavar="N", help="Width of a mesh or torus.")
max_links = click.option(
    "--max-links", metavar="N|unlimited", help="Maximum number of links per processor."
)
routing = click.option(
    "--routing",
    metavar="RULE",
    help="How nodes pass messages on: store-and-forward or cut-through.",
)
duplex = click.option(
    "--duplex", metavar="RATE", help="Combined speed limit of both directions of a link."
)
header = click.option("--header", metavar="SIZE", help="Bytes added to each message.")
operation_time = click.option(
    "--operation-time",
    metavar="TIME",
    help="Time per operation, for workloads that count operations, not seconds.",
)
speeds = click.option(
    "--speeds", metavar="A:B:...", help="Relative worker speeds, such as 1:1:0.5. The list repeats."
)
workers_per_node = click.option(
    "--workers-per-node", metavar="N", help="Number of workers that share a node and its links."
)
workers_with_master = click.option(
    "--workers-with-master", metavar="N", help="Number of workers on the master's node."
)
local_latency = click.option(
    "--local-latency", metavar="TIME", help="Delay of a message within a node."
)
local_bandwidth = click.option(
    "--local-bandwidth", metavar="RATE", help="Speed of a message within a node."
)
schedule = click.option(
    "--schedule",
    metavar="NAME",
    help="How tasks are handed out: dynamic (the default, one at a time), static, guided, "
    "factoring, trapezoid, or auto, which is what farm.map does.",
)
chunk = click.option(
    "--chunk",
    metavar="N",
    help="Tasks handed out at a time. With other schedules than dynamic, the minimum.",
)
broadcast = click.option(
    "--broadcast",
    metavar="each|tree",
    help="How shared data travels: from the master to each worker, or from node to node along a "
    "tree.",
)
startup = click.option(
    "--startup", metavar="TIME", help="Time that workers take to start, or to restart."
)
mtbf = click.option(
    "--mtbf",
    metavar="TIME",
    help="Mean time between failures of one worker. Its lost task is run again.",
)

report = click.option("--report", type=FILE, help="Write one self-contained HTML page.")
trace = click.option("--trace", type=FILE, help="Write the timeline as a trace for Perfetto.")
csv = click.option("--csv", type=FILE, help="Write the results as CSV; - is standard output.")

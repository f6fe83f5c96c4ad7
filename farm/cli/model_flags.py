"""The flags that choose a modelled machine. Each but `--topology` overrides the key of its name."""

from pathlib import Path
from typing import Annotated

import typer


def parameter(metavar: str, text: str) -> typer.models.OptionInfo:
    return typer.Option(metavar=metavar, help=text, show_default=False)


Text = str | None

TopologyFlag = Annotated[
    str,
    typer.Option(
        "--topology",
        metavar="NAME|FILE",
        help="The modelled machine: t800-helios, t800-occam, ideal, gigabit-ethernet, "
        "infiniband, or a TOML file.",
    ),
]
Workers = Annotated[Text, parameter("N", "Number of modelled workers. The master is one more.")]
Latency = Annotated[Text, parameter("TIME", "Delay of a message on each link, as in 5us.")]
Bandwidth = Annotated[
    Text, parameter("RATE", "Speed of a link in each direction, as in 1.7MB/s or 20Mbit/s.")
]
Overhead = Annotated[Text, parameter("TIME", "The master's time per message, as in 1.2ms.")]
Messages = Annotated[
    Text, parameter("record|batch", "Send each record as a message, or one message per task.")
]
Shape = Annotated[
    Text, parameter("SHAPE", "Wiring: star, switch, chain, ring, tree, mesh, torus or hypercube.")
]
Prefetch = Annotated[Text, parameter("N", "Tasks, or chunks, that a worker may hold at once.")]
FanOut = Annotated[Text, parameter("N", "Children of each node of a tree.")]
Columns = Annotated[Text, parameter("N", "Width of a mesh or torus.")]
MaxLinks = Annotated[Text, parameter("N|unlimited", "The most links that a processor can have.")]
Routing = Annotated[
    Text, parameter("RULE", "How nodes pass messages on: store-and-forward or cut-through.")
]
Duplex = Annotated[Text, parameter("RATE", "A link's limit for both directions together.")]
Header = Annotated[Text, parameter("SIZE", "Bytes added to each message.")]
OperationTime = Annotated[
    Text, parameter("TIME", "Time per operation, for a workload that counts operations.")
]
Speeds = Annotated[
    Text, parameter("A:B:...", "Relative speeds, repeated over the workers, as in 1:1:0.5.")
]
WorkersPerNode = Annotated[Text, parameter("N", "Workers that share one node and its links.")]
WorkersWithMaster = Annotated[Text, parameter("N", "Workers on the master's own node.")]
LocalLatency = Annotated[Text, parameter("TIME", "Delay of a message within a node.")]
LocalBandwidth = Annotated[Text, parameter("RATE", "Speed of a message within a node.")]
Schedule = Annotated[
    Text,
    parameter(
        "NAME",
        "How tasks are handed out: dynamic (the default, one at a time), static, guided, "
        "factoring, trapezoid, or auto, which is what farm.map and farm each do.",
    ),
]
Chunk = Annotated[
    Text, parameter("N", "Tasks per chunk for dynamic; the smallest chunk for the others.")
]
Broadcast = Annotated[
    Text,
    parameter("each|tree", "The master sends shared data to each worker, or nodes pass it on."),
]
Startup = Annotated[Text, parameter("TIME", "Time that workers take to start, or to restart.")]
Mtbf = Annotated[
    Text,
    parameter("TIME", "Each worker's mean time between failures. Its lost task is run again."),
]

Report = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Write one self-contained HTML page.")
]
Trace = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Write the timeline as a trace for Perfetto.")
]
Csv = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Write the rows as CSV; - prints them.")
]

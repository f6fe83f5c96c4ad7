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
Workers = Annotated[Text, parameter("N", "Number of modelled workers, not counting the master.")]
Latency = Annotated[Text, parameter("TIME", "Delay of a message on each link, such as 5us.")]
Bandwidth = Annotated[
    Text, parameter("RATE", "Speed of a link in each direction, such as 1.7MB/s or 20Mbit/s.")
]
Overhead = Annotated[
    Text, parameter("TIME", "Time that the master spends per message, such as 1.2ms.")
]
Messages = Annotated[
    Text,
    parameter(
        "record|batch",
        "record sends each record of a task, such as a pixel, as its own message; batch sends one "
        "message per task.",
    ),
]
Shape = Annotated[
    Text,
    parameter(
        "SHAPE",
        "How the processors are wired: star, switch, chain, ring, tree, mesh, torus or hypercube.",
    ),
]
Prefetch = Annotated[Text, parameter("N", "Tasks, or chunks, that a worker may hold at once.")]
FanOut = Annotated[Text, parameter("N", "Children of each node of a tree.")]
Columns = Annotated[Text, parameter("N", "Width of a mesh or torus.")]
MaxLinks = Annotated[Text, parameter("N|unlimited", "Maximum number of links per processor.")]
Routing = Annotated[
    Text, parameter("RULE", "How nodes pass messages on: store-and-forward or cut-through.")
]
Duplex = Annotated[Text, parameter("RATE", "Combined speed limit of both directions of a link.")]
Header = Annotated[Text, parameter("SIZE", "Bytes added to each message.")]
OperationTime = Annotated[
    Text, parameter("TIME", "Time per operation, for workloads that count operations, not seconds.")
]
Speeds = Annotated[
    Text, parameter("A:B:...", "Relative worker speeds, such as 1:1:0.5. The list repeats.")
]
WorkersPerNode = Annotated[
    Text, parameter("N", "Number of workers that share a node and its links.")
]
WorkersWithMaster = Annotated[Text, parameter("N", "Number of workers on the master's node.")]
LocalLatency = Annotated[Text, parameter("TIME", "Delay of a message within a node.")]
LocalBandwidth = Annotated[Text, parameter("RATE", "Speed of a message within a node.")]
Schedule = Annotated[
    Text,
    parameter(
        "NAME",
        "How tasks are handed out: dynamic (the default, one at a time), static, guided, "
        "factoring, trapezoid, or auto, which is what farm.map does.",
    ),
]
Chunk = Annotated[
    Text,
    parameter("N", "Tasks handed out at a time. With other schedules than dynamic, the minimum."),
]
Broadcast = Annotated[
    Text,
    parameter(
        "each|tree",
        "How shared data travels: from the master to each worker, or from node to node along a "
        "tree.",
    ),
]
Startup = Annotated[Text, parameter("TIME", "Time that workers take to start, or to restart.")]
Mtbf = Annotated[
    Text,
    parameter("TIME", "Mean time between failures of one worker. Its lost task is run again."),
]

Report = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Write one self-contained HTML page.")
]
Trace = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Write the timeline as a trace for Perfetto.")
]
Csv = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Write the results as CSV; - is standard output."),
]

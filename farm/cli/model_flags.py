"""The flags that choose a modelled machine. Each but `--topology` overrides the key of its name."""

from pathlib import Path
from typing import Annotated

import typer


def parameter(metavar: str, text: str) -> typer.models.OptionInfo:
    return typer.Option(metavar=metavar, help=text, show_default=False)


TopologyFlag = Annotated[
    str,
    typer.Option(
        "--topology",
        metavar="NAME|FILE",
        help="The modelled machine: t800-helios, t800-occam, ideal, gigabit-ethernet, "
        "infiniband, or a TOML file.",
    ),
]
Workers = Annotated[str | None, parameter("N", "Modelled workers, without the master.")]
Latency = Annotated[str | None, parameter("TIME", "Delay of each hop, as in 5us.")]
Bandwidth = Annotated[
    str | None, parameter("RATE", "Speed of a link one way, as in 1.7MB/s or 20Mbit/s.")
]
Overhead = Annotated[str | None, parameter("TIME", "The master's time a message, as in 1.2ms.")]
Messages = Annotated[
    str | None, parameter("record|batch", "One message a record, or one each way a task.")
]
Shape = Annotated[
    str | None, parameter("SHAPE", "star, switch, chain, ring, tree, mesh, torus or hypercube.")
]
Prefetch = Annotated[str | None, parameter("N", "Tasks outstanding at each worker.")]
FanOut = Annotated[str | None, parameter("N", "Children of each node of a tree.")]
Columns = Annotated[str | None, parameter("N", "Width of a mesh or torus.")]
MaxLinks = Annotated[str | None, parameter("N|unlimited", "Links that a processor has.")]
Routing = Annotated[str | None, parameter("RULE", "store-and-forward or cut-through.")]
Duplex = Annotated[str | None, parameter("RATE", "A link's limit for both directions together.")]
Header = Annotated[str | None, parameter("SIZE", "Bytes added to each message.")]
OperationTime = Annotated[str | None, parameter("TIME", "Time of one counted operation.")]
Speeds = Annotated[
    str | None, parameter("A:B:...", "Relative speeds, repeated over the workers, as in 1:1:0.5.")
]

Report = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Write one self-contained HTML page.")
]
Trace = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Write a Chrome trace, for Perfetto.")
]
Csv = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Write the rows as CSV; - prints them.")
]

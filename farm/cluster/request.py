"""What a user asks of a cluster, in terms that suit any scheduler."""

import sys
from dataclasses import dataclass

from farm.errors import InputError

MAX_TEXT = 236  # characters in an account, a partition or a name
UNLIMITED = 0  # as a time limit; as memory, all that a node has


@dataclass(frozen=True)
class Request:
    """A farm command and the resources for it. None leaves the choice to the site."""

    arguments: tuple[str, ...]
    ranks: int
    name: str
    nodes: int | None = None
    ranks_per_node: int | None = None
    seconds: int | None = None
    megabytes: int | None = None  # per node, of 2**20 bytes as in both schedulers
    partition: str | None = None
    account: str | None = None
    output: str | None = None
    requeue: bool = False
    directives: tuple[str, ...] = ()
    setup: tuple[str, ...] = ()
    launcher: tuple[str, ...] = ()
    python: str = sys.executable

    def __post_init__(self) -> None:
        if self.nodes and self.nodes > self.ranks:
            raise InputError(f"{self.nodes} nodes need at least as many ranks, not {self.ranks}")
        if self.nodes and self.ranks_per_node and self.nodes * self.ranks_per_node < self.ranks:
            raise InputError(
                f"{self.ranks} ranks do not fit on {self.nodes} nodes "
                f"with {self.ranks_per_node} per node"
            )
        texts = {"name": self.name, "partition": self.partition, "account": self.account}
        for what, text in texts.items():
            # A directive is one line, and has no way to spell a control character.
            if text is not None and not (0 < len(text) <= MAX_TEXT and text.isprintable()):
                raise InputError(f"the {what} must be one line of 1 to {MAX_TEXT} characters")
        # Slurm drops a backslash from the name, and then fills in no pattern.
        if self.output is not None and (not self.output.isprintable() or "\\" in self.output):
            raise InputError("--output must be one line, with no backslash")

"""A machine: its processors, its links, and how its farm uses them."""

import json
import math
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from farm.errors import InputError
from farm.model import keys, units
from farm.model.shapes import MASTER, SHAPES, Layout, Link
lazy from farm.model.network import Network, build_network

VERSION = 2
DEFAULT = "t800-helios"
MAX_WORKERS = 1 << 20
MAX_PREFETCH = 1024
SCHEDULES = ("dynamic", "static", "guided", "factoring", "trapezoid", "auto")
# The keys, of topologies and of workloads, whose values are times and rates.
TIME_KEYS = (
    *("latency", "local_latency", "overhead", "operation_time", "startup", "mtbf"),
    *("task_time", "serial", "deadline"),
)
RATE_KEYS = ("bandwidth", "local_bandwidth", "duplex")


@dataclass(frozen=True)
class Topology:
    """Times are in seconds, sizes in bytes and rates in bytes per second. See docs/files.md."""

    name: str = "custom"
    description: str = ""
    shape: str = "star"
    workers: int = 16
    fan_out: int = 3
    columns: int | None = None
    links: tuple[Link, ...] = ()
    switches: tuple[str, ...] = ()
    max_links: float = math.inf
    operation_time: float | None = None
    speeds: tuple[float, ...] = (1.0,)
    bandwidth: float = math.inf
    duplex: float = math.inf
    latency: float = 0.0
    header: float = 0.0
    routing: str = "store-and-forward"
    overhead: float = 0.0
    prefetch: int = 1
    messages: str = "record"
    origins: Mapping[str, str] = field(default_factory=dict, compare=False)
    workers_per_node: int = 1
    workers_with_master: int = 0
    local_bandwidth: float = math.inf
    local_latency: float = 0.0
    schedule: str = "dynamic"
    chunk: int | None = None
    broadcast: str | None = None
    startup: float = 0.0
    mtbf: float = math.inf

    @property
    def network(self) -> Network:
        """The nodes and the routes. Refuses a shape that needs more links than a processor has."""

        return build_network(Layout(*(getattr(self, key) for key in Layout._fields)))

    @property
    def fitted(self) -> list[str]:
        """The keys whose values were chosen to match a result, not measured or looked up."""
        return [key for key, origin in self.origins.items() if origin.lower().startswith("fitted")]

    def override(self, **changes: Any) -> Topology:
        """A copy with other values, which may be text with units. None changes nothing."""
        given = {key: value for key, value in changes.items() if value is not None}
        values = keys.read_table(given, KEYS)
        values = {key: value for key, value in values.items() if value != getattr(self, key)}
        if "bandwidth" in values and "duplex" not in given and self.duplex < math.inf:
            values["duplex"] = self.duplex / self.bandwidth * values["bandwidth"]
        origins = {key: origin for key, origin in self.origins.items() if key not in values}
        return replace(self, **values, origins=origins)._checked()

    def work_seconds(self, operations: Any, seconds: Any) -> Any:
        """The time that work takes at speed 1, for numbers or arrays."""
        return operations * (self.operation_time or 0.0) + seconds

    def _checked(self) -> Topology:
        if self.duplex < self.bandwidth:
            raise InputError("duplex, the limit for both directions together, is below bandwidth")
        self.network  # noqa: B018 - Building it finds what is wrong with it.
        return self


@cache
def presets() -> dict[str, Path]:
    """The topologies that ship with the package: inside it when installed, else beside it."""
    package = Path(__file__).parents[1]
    folders = (package / "topology_configs", package.parent / "topology_configs")
    folder = next(filter(Path.is_dir, folders))
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def load_topology(source: Topology | Path | str = DEFAULT, **overrides: Any) -> Topology:
    """A preset by name, or a file, with `overrides` as for `Topology.override`."""
    if isinstance(source, Topology):
        # One built in Python has met no parser yet, and the event loop trusts its numbers.
        own = {key: value for key in KEYS if (value := getattr(source, key)) is not None}
        return replace(source, **keys.read_table(own, KEYS)).override(**overrides)
    path, known = Path(source), presets()
    if str(source) in known or not (path.is_file() or path.suffix or len(path.parts) > 1):
        path = known[keys.spelled(source, known, "topology")]
    with keys.naming(path):
        topology = _read(keys.read_text(path), path.stem)
        if not any(value is not None for value in overrides.values()):
            return topology._checked()
    return topology.override(**overrides)


def topology_text(topology: Topology) -> str:
    """A file for a topology of a regular shape, with four significant figures."""
    lines = [f"version = {VERSION}", f"description = {json.dumps(topology.description)}", ""]
    for key in KEYS:
        if (value := getattr(topology, key)) != getattr(Topology, key) or key == "workers":
            shown = value if isinstance(value, int) else json.dumps(show_value(key, value))
            lines.append(f"{key} = {shown}")
    lines += ["", "[origins]", *(f"{k} = {json.dumps(v)}" for k, v in topology.origins.items())]
    return "\n".join(lines) + "\n"


def show_value(key: str, value: Any) -> str:
    """The value of a topology's or a workload's key, with its unit."""
    if value is None:
        return "-"
    if value == math.inf:
        return "unlimited"
    if key in TIME_KEYS:
        return units.show_seconds(value)
    if key in RATE_KEYS:
        return units.show_rate(value)
    if key in ("header", "send", "receive", "shared"):
        return units.show_size(value)
    if isinstance(value, float):
        return f"{value:.3g}"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return ":".join(f"{speed:g}" for speed in value) if key == "speeds" else str(value)


@lru_cache(maxsize=16)  # Scripts load the same preset for every call of `simulate`.
def _read(text: str, name: str) -> Topology:
    try:
        table = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"not valid TOML: {error}{_quoting_hint(text, error)}") from error
    if not table:
        raise InputError("the file has no keys")
    values = keys.read_table(table, _FILE_KEYS, name=name)
    values.pop("version", None)
    if values.get("links"):
        if values.setdefault("shape", "links") != "links":
            raise InputError(f"links are listed, but the shape is {values['shape']}")
        nodes = {node for link in values["links"] for node in link.between}
        values.setdefault("workers", len(nodes - {MASTER, *values.get("switches", ())}))
    elif "workers" not in values:
        raise InputError("the key 'workers' is missing")
    if "duplex" in values and "bandwidth" not in values:
        values["bandwidth"] = values["duplex"]
    return Topology(**values)


def _quoting_hint(text: str, error: Exception) -> str:
    number = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(number[1]) - 1] if number else text.rstrip().split("\n")[-1]
    line = line[:200]  # The pattern is slow on a long line.
    bare = re.match(r"\s*([\w-]+)\s*[=:]\s*[“”]?([^\"'\[{#“”]*[^\"'\[{#“”\s])[“”]?\s*(#|$)", line)
    return f'; write {bare[1]} = "{bare[2]}"' if bare and "overwrite" not in str(error) else ""


def _node(value: Any) -> str:
    name = str(value) if type(value) is int else keys.text(value)
    return MASTER if name.lower() in ("0", MASTER) else name


def _ends(value: Any) -> tuple[str, str]:
    ends = keys.list_of(_node)(value)
    if len(ends) != 2 or ends[0] == ends[1]:
        raise ValueError(f'a link joins two different nodes, as in ["master", 1], not {value}')
    return ends


def _link(value: Any) -> Link:
    if not isinstance(value, Mapping):
        return Link(_ends(value))
    parsers = {"between": _ends, "bandwidth": units.rate, "latency": units.seconds}
    return Link(**keys.read_table(value, parsers, required=["between"]))


def _speeds(value: Any) -> tuple[float, ...]:
    listed = value if isinstance(value, list | tuple) else str(value).split(":")
    speeds = keys.list_of(units.number)(listed)
    if not speeds or not all(speeds):
        raise ValueError("give one or more speeds above zero")
    return speeds


def _max_links(value: Any) -> float:
    return math.inf if units.is_unlimited(value) else units.whole(1, MAX_WORKERS)(value)


def _time_between_failures(value: Any) -> float:
    if units.is_unlimited(value):
        return math.inf
    if not (seconds := units.seconds(value)):
        raise ValueError("must be above zero")
    return seconds


KEYS: dict[str, keys.Parser] = {
    "workers": units.whole(1, MAX_WORKERS),
    "workers_per_node": units.whole(1, MAX_WORKERS),
    "workers_with_master": units.whole(0, MAX_WORKERS),
    "shape": keys.one_of(*SHAPES),
    "fan_out": units.whole(1, MAX_WORKERS),
    "columns": units.whole(1, MAX_WORKERS),
    "max_links": _max_links,
    "operation_time": units.seconds,
    "speeds": _speeds,
    "latency": units.seconds,
    "bandwidth": units.rate,
    "duplex": units.rate,
    "local_latency": units.seconds,
    "local_bandwidth": units.rate,
    "header": units.size,
    "routing": keys.one_of("store-and-forward", "cut-through"),
    "overhead": units.seconds,
    "prefetch": units.whole(1, MAX_PREFETCH),
    "messages": keys.one_of("record", "batch"),
    "schedule": keys.one_of(*SCHEDULES),
    "chunk": units.whole(1, 100_000_000),
    "broadcast": keys.one_of("each", "tree"),
    "startup": units.seconds,
    "mtbf": _time_between_failures,
}
_FILE_KEYS: dict[str, keys.Parser] = KEYS | {
    "version": keys.version(VERSION),
    "name": keys.text,
    "description": keys.text,
    "links": keys.list_of(_link),
    "switches": keys.list_of(_node),
    "origins": lambda table: keys.read_table(table, dict.fromkeys(KEYS, keys.text)),
}

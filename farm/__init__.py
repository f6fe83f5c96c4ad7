"""A processor farm, its simulator, and a colour quantizer. Each name is imported on first use."""

lazy from farm.color.result import Quantized
lazy from farm.errors import FarmError, InputError
lazy from farm.jobs.functions import imap, map
lazy from farm.model.topology import Topology, load_topology
lazy from farm.model.workload import Broadcast, Farm, Serial, Tasks, Workload, load_workload
lazy from farm.papers.settings import SomSettings
lazy from farm.pools import LocalPool
lazy from farm.stills.quantize import quantize
lazy from farm.studies.sweep import simulate, sweep
lazy from farm.video.frames import quantize_frames

__all__ = [
    "Broadcast",
    "Farm",
    "FarmError",
    "InputError",
    "LocalPool",
    "Quantized",
    "Serial",
    "SomSettings",
    "Tasks",
    "Topology",
    "Workload",
    "imap",
    "load_topology",
    "load_workload",
    "map",
    "quantize",
    "quantize_frames",
    "simulate",
    "sweep",
]

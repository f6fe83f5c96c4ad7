"""A processor farm, its simulator, and a colour quantizer. Heavy parts load on first use."""

from importlib import import_module
from typing import Any

from farm.errors import FarmError, InputError

_HOMES = {
    "quantize": "farm.stills.quantize",
    "Quantized": "farm.color.result",
    "quantize_frames": "farm.video.frames",
    "simulate": "farm.studies.sweep",
    "sweep": "farm.studies.sweep",
    "SomSettings": "farm.papers.settings",
    "LocalPool": "farm.pools",
    **dict.fromkeys(("Topology", "load_topology"), "farm.model.topology"),
    **dict.fromkeys(
        ("Workload", "Farm", "Tasks", "Broadcast", "Serial", "load_workload"), "farm.model.workload"
    ),
}

__all__ = ["FarmError", "InputError", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'farm' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__

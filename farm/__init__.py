"""A processor farm, its simulator, and a colour quantizer. Heavy parts load on first use."""

from importlib import import_module
from typing import Any

from farm.errors import FarmError, InputError

_HOMES = {
    "quantize": "farm.methods.quantize",
    "Quantized": "farm.methods.result",
    "quantize_frames": "farm.methods.frames",
    "simulate": "farm.methods.study",
}

__all__ = ["FarmError", "InputError", "Quantized", "quantize", "quantize_frames", "simulate"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'farm' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__

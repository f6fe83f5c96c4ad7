"""What a file says about how to show its pixels, and their conversion to sRGB."""

import io
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
lazy from PIL import Image, ImageCms

from farm.errors import InputError
from farm.media.spaces import (
    coded_conversion,
    gamma_conversion,
    knows_codes,
    spans_colors,
)
from farm.media.stored import strips

Conversion = Callable[[np.ndarray], np.ndarray]

PNG_FIXED_POINT = 100_000
INCHES_PER_METRE = 1 / 0.0254
_PILLOW_KEYS = {
    "icc": "icc_profile",
    "gamma": "gamma",
    "chromaticity": "chromaticity",
    "srgb_intent": "srgb",
    "cicp": "cicp",  # Our own key: Pillow has none.
    "dpi": "dpi",
}


@dataclass(frozen=True)
class Metadata:
    """What an output keeps from its input, besides the pixels. Empty means plain sRGB."""

    icc: bytes | None = None
    gamma: float | None = None
    chromaticity: tuple[float, ...] | None = None
    srgb_intent: int | None = None
    cicp: bytes | None = None
    dpi: tuple[float, float] | None = None
    mdcv: bytes | None = None  # With an HDR cICP: the screen that the image was mastered on,
    clli: bytes | None = None  # and its brightest light.

    @property
    def icc_space(self) -> bytes | None:
        """The kind of pixel that the ICC profile describes: b"RGB", b"GRAY", b"CMYK"..."""
        return self.icc[16:20].strip() if self.icc else None

    def checked(self, space: bytes) -> Metadata:
        """Without what a viewer would ignore in an image whose pixels are of this `space`."""
        fits = self.icc_space == space or (self.icc_space, space) == (b"RGB", b"GRAY")
        return Metadata(
            icc=self.icc if fits else None,
            gamma=self.gamma if self.gamma and 0.01 <= self.gamma <= 100 else None,
            chromaticity=self.chromaticity if spans_colors(self.chromaticity) else None,
            srgb_intent=self.srgb_intent,
            cicp=self.cicp if self.cicp and self.cicp[2] == 0 else None,  # PNG has no YUV.
            dpi=self.dpi if self.dpi and all(1 < dots < 1e6 for dots in self.dpi) else None,
            mdcv=self.mdcv or None,
            clli=self.clli or None,
        )

    @classmethod
    def from_pillow_info(cls, info: dict[Any, Any]) -> Metadata:
        return cls(**{field: info.get(key) for field, key in _PILLOW_KEYS.items()})

    def as_pillow_info(self) -> dict[str, Any]:
        values = {key: getattr(self, field) for field, key in _PILLOW_KEYS.items()}
        return {key: value for key, value in values.items() if value is not None}

    def as_srgb(self) -> Metadata:
        """What remains true after conversion to sRGB."""
        return Metadata(dpi=self.dpi)

    def sideways(self) -> Metadata:
        return replace(self, dpi=self.dpi and (self.dpi[1], self.dpi[0]))


def convert_to_srgb(pixels: np.ndarray, metadata: Metadata) -> None:
    """Convert H x W x 3 or 4 uint8 pixels in place."""
    if conversion := srgb_conversion(metadata):
        for rows in strips(*pixels.shape[:2]):
            pixels[rows, :, :3] = conversion(pixels[rows, :, :3])


def in_srgb(samples: np.ndarray, metadata: Metadata) -> np.ndarray:
    """H x W x 3 or 4 samples as 8-bit sRGB. They are left unchanged.

    They may be deep (see `spaces.DEEP_WHITE`) if they are opaque and a cICP is to be converted.
    """
    conversion = srgb_conversion(metadata)
    if not conversion:
        return samples
    pixels = np.empty(samples.shape, np.uint8)
    pixels[..., 3:] = samples[..., 3:]
    for rows in strips(*samples.shape[:2]):
        pixels[rows, :, :3] = conversion(samples[rows, :, :3])
    return pixels


def srgb_conversion(metadata: Metadata) -> Conversion | None:
    """What turns opaque samples into sRGB, or None if they are that already.

    Every image and every frame comes this way. The tags rank as in the PNG specification.
    """
    if metadata.cicp and knows_codes(metadata.cicp):
        return coded_conversion(metadata.cicp)
    if metadata.icc:
        return _icc_conversion(metadata.icc, metadata.icc_space)
    if metadata.cicp:
        raise InputError(
            f"its colour space (H.273 primaries {metadata.cicp[0]}, transfer {metadata.cicp[1]})"
            " cannot be converted to sRGB"
        )
    if metadata.srgb_intent is not None or not (metadata.gamma or metadata.chromaticity):
        return None
    return gamma_conversion(metadata.gamma, metadata.chromaticity)


@lru_cache(maxsize=8)  # The files of a collection mostly share one profile.
def _icc_conversion(icc: bytes, space: bytes) -> Conversion | None:
    mode = {b"GRAY": "L", b"CMYK": "CMYK"}.get(space, "RGB")
    try:
        transform = ImageCms.buildTransform(
            io.BytesIO(icc),
            ImageCms.createProfile("sRGB"),
            mode,
            "RGB",
            flags=ImageCms.Flags.NOCACHE,  # Threads share the transform.
        )
    except ImageCms.PyCMSError:
        return None  # Viewers ignore a damaged profile.

    def convert(samples: np.ndarray) -> np.ndarray:
        levels = samples[..., 0] if mode == "L" else samples
        image = Image.frombytes(mode, levels.shape[1::-1], levels.tobytes())
        return np.asarray(transform.apply(image))

    if mode == "RGB":
        # The many editions of sRGB differ by rounding, which must not disturb exact colours.
        grid = np.mgrid[0:256:15, 0:256:15, 0:256:15].reshape(3, 1, -1).T
        if np.abs(convert(grid.astype(np.uint8)) - grid).max() <= 1:
            return None
    return convert

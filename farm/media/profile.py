"""What a file says about how to show its pixels, and their conversion to sRGB."""

import io
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from farm.errors import InputError

if TYPE_CHECKING:
    from PIL import Image

Conversion = Callable[["Image.Image"], "Image.Image"]

PNG_FIXED_POINT = 100_000
INCHES_A_METRE = 1 / 0.0254
_STRIP_BYTES = 1 << 18

# The x and y of white, red, green and blue, in the order of PNG's cHRM chunk.
SRGB_PRIMARIES = (0.3127, 0.329, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)
# By their code in ITU-T H.273: BT.709, BT.2020 and Display P3.
_CODED_PRIMARIES = {
    1: SRGB_PRIMARIES,
    9: (0.3127, 0.329, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046),
    12: (0.3127, 0.329, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06),
}
_DISPLAY_TRANSFERS = (1, 4, 6, 13, 14, 15)  # The codes whose curve a viewer shows as it is.
_DISPLAY_EXPONENT = 2.2
_BRADFORD = ((0.8951, 0.2664, -0.1614), (-0.7502, 1.7135, 0.0367), (0.0389, -0.0685, 1.0296))
_PILLOW_KEYS = {
    "icc": "icc_profile",
    "gamma": "gamma",
    "chromaticity": "chromaticity",
    "srgb_intent": "srgb",
    "dpi": "dpi",
}


@dataclass(frozen=True)
class Metadata:
    """All that passes from an input to its output, pixels apart. Empty means plain sRGB."""

    icc: bytes | None = None
    gamma: float | None = None
    chromaticity: tuple[float, ...] | None = None
    srgb_intent: int | None = None
    cicp: bytes | None = None
    dpi: tuple[float, float] | None = None

    @property
    def icc_space(self) -> bytes | None:
        """The kind of pixel that the ICC profile describes: b"RGB", b"GRAY", b"CMYK"..."""
        return self.icc[16:20].strip() if self.icc else None

    def checked(self, space: bytes) -> "Metadata":
        """Without what a viewer would ignore in an image whose pixels are of this `space`."""
        fits = self.icc_space == space or (self.icc_space, space) == (b"RGB", b"GRAY")
        return Metadata(
            icc=self.icc if fits else None,
            gamma=self.gamma if self.gamma and 0.01 <= self.gamma <= 100 else None,
            chromaticity=self.chromaticity if _spans_colors(self.chromaticity) else None,
            srgb_intent=self.srgb_intent,
            cicp=self.cicp or None,
            dpi=self.dpi if self.dpi and all(1 < dots < 1e6 for dots in self.dpi) else None,
        )

    @classmethod
    def from_pillow_info(cls, info: dict[Any, Any]) -> "Metadata":
        return cls(**{field: info.get(key) for field, key in _PILLOW_KEYS.items()})

    def as_pillow_info(self) -> dict[str, Any]:
        values = {key: getattr(self, field) for field, key in _PILLOW_KEYS.items()}
        return {key: value for key, value in values.items() if value is not None}

    def as_srgb(self) -> "Metadata":
        """What remains true after conversion to sRGB."""
        return Metadata(dpi=self.dpi)

    def sideways(self) -> "Metadata":
        return replace(self, dpi=self.dpi and (self.dpi[1], self.dpi[0]))


def convert_to_srgb(pixels: np.ndarray, metadata: Metadata) -> None:
    """Convert H x W x 3 or 4 pixels in place."""
    if conversion := srgb_conversion(metadata):
        from PIL import Image

        mode = _icc_mode(metadata)
        for rows in np.array_split(pixels, min(len(pixels), 1 + pixels.size // _STRIP_BYTES)):
            rows[..., :3] = np.asarray(conversion(Image.fromarray(rows).convert(mode)))


def srgb_conversion(metadata: Metadata) -> Conversion | None:
    """What turns opaque pixels into sRGB, or None if they are that already.

    It takes an image in the ICC profile's mode, or else in RGB, and returns RGB.
    """
    if metadata.cicp and not metadata.icc:
        primaries, transfer = metadata.cicp[:2]
        if primaries not in _CODED_PRIMARIES or transfer not in _DISPLAY_TRANSFERS:
            raise InputError("its HDR or video colour space (cICP) cannot be converted to sRGB")
        return _curve_conversion(1 / _DISPLAY_EXPONENT, _CODED_PRIMARIES[primaries])
    if metadata.icc:
        return _icc_conversion(metadata.icc, _icc_mode(metadata))
    if metadata.srgb_intent is not None:
        return None
    gamma = metadata.gamma or 1 / _DISPLAY_EXPONENT
    return _curve_conversion(gamma, metadata.chromaticity or SRGB_PRIMARIES)


def _icc_mode(metadata: Metadata) -> str:
    """The Pillow mode that `srgb_conversion(metadata)` takes."""
    return {b"GRAY": "L", b"CMYK": "CMYK"}.get(metadata.icc_space or b"", "RGB")


@lru_cache(maxsize=8)  # The files of a collection mostly share one profile.
def _icc_conversion(icc: bytes, mode: str) -> Conversion | None:
    from PIL import Image, ImageCms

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
    if mode == "RGB":
        # The many editions of sRGB differ by rounding, which must not disturb exact colours.
        grid = np.mgrid[0:256:15, 0:256:15, 0:256:15].reshape(3, 1, -1).T
        converted = transform.apply(Image.fromarray(grid.astype(np.uint8)))
        if np.abs(np.asarray(converted) - grid).max() <= 1:
            return None
    return transform.apply


@lru_cache(maxsize=8)
def _curve_conversion(gamma: float, primaries: tuple[float, ...]) -> Conversion | None:
    same_primaries = np.allclose(primaries, SRGB_PRIMARIES, atol=0.001)
    if same_primaries and abs(gamma * _DISPLAY_EXPONENT - 1) < 0.011:
        return None
    light = (np.arange(256, dtype=np.float32) / 255) ** (1 / gamma)
    if same_primaries:
        table = _encoded(light).tolist() * 3
        return lambda image: image.point(table)
    from PIL import Image

    matrix = np.linalg.solve(_to_cones(SRGB_PRIMARIES), _to_cones(primaries)).astype(np.float32)
    return lambda image: Image.fromarray(_encoded(light[np.asarray(image)] @ matrix.T))


def _spans_colors(primaries: tuple[float, ...] | None) -> bool:
    """Whether white lies inside the triangle of the other three points."""
    if not primaries or len(primaries) != 8 or max(primaries) > 1:
        return False
    red, green, blue = (
        complex(primaries[at] - primaries[0], primaries[at + 1] - primaries[1]) for at in (2, 4, 6)
    )
    turns = [(a.conjugate() * b).imag for a, b in ((red, green), (green, blue), (blue, red))]
    return min(turns) > 0 or max(turns) < 0


def _encoded(light: np.ndarray) -> np.ndarray:
    return np.rint(255 * light.clip(0, 1) ** (1 / _DISPLAY_EXPONENT)).astype(np.uint8)


def _to_cones(primaries: tuple[float, ...]) -> np.ndarray:
    """The matrix from linear RGB to cone responses, scaled so that white gives ones."""
    x, y = np.reshape(primaries, (4, 2)).T
    cones = np.array(_BRADFORD) @ np.array([x, y, 1 - x - y])
    white, colors = cones[:, :1], cones[:, 1:]
    return colors * np.linalg.solve(colors, white).T / white

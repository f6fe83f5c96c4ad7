"""Colour spaces that are given by primaries and a transfer curve, and their conversion to sRGB."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from farm.kernels.light import convert_colors

Curve = Callable[[np.ndarray], np.ndarray]

_D65, _ILLUMINANT_C = (0.3127, 0.329), (0.31, 0.316)
# The x and y of white, red, green and blue, in the order of PNG's cHRM chunk.
SRGB_PRIMARIES = (*_D65, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)
_NTSC = (*_D65, 0.63, 0.34, 0.31, 0.595, 0.155, 0.07)
_P3 = (0.68, 0.32, 0.265, 0.69, 0.15, 0.06)
# Primaries and transfer curves have the codes of ITU-T H.273, which PNG, AVIF and video all use.
UNSPECIFIED = 2
_PRIMARIES = {
    1: SRGB_PRIMARIES,
    UNSPECIFIED: SRGB_PRIMARIES,
    4: (*_ILLUMINANT_C, 0.67, 0.33, 0.21, 0.71, 0.14, 0.08),  # NTSC of 1953
    5: (*_D65, 0.64, 0.33, 0.29, 0.6, 0.15, 0.06),  # PAL
    6: _NTSC,
    7: _NTSC,
    8: (*_ILLUMINANT_C, 0.681, 0.319, 0.243, 0.692, 0.145, 0.049),  # Film
    9: (*_D65, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046),  # BT.2020
    11: (0.314, 0.351, *_P3),  # DCI-P3
    12: (*_D65, *_P3),  # Display P3
    22: (*_D65, 0.63, 0.34, 0.295, 0.605, 0.155, 0.077),  # EBU 3213
}
# Deep samples are uint16, as FFmpeg makes them from video: 8-bit levels and 8 bits of fraction.
DEEP_WHITE = 255 * 256
_BRADFORD = ((0.8951, 0.2664, -0.1614), (-0.7502, 1.7135, 0.0367), (0.0389, -0.0685, 1.0296))
_DISPLAY_EXPONENT = 2.2
_HDR_WHITE_NITS = 203  # ITU-R BT.2408's level for white paper and graphics.
_PQ_NITS, _HLG_NITS = 10_000, 1000
_ROOTS = np.linspace(0, 1, 4096)  # The kernel's tables are indexed by square roots.


def _power(exponent: float) -> Curve:
    return lambda values: values**exponent


def _to_srgb(light: np.ndarray) -> np.ndarray:
    return np.where(light <= 0.0031308, light * 12.92, 1.055 * light ** (1 / 2.4) - 0.055)


def _from_pq(signal: np.ndarray) -> np.ndarray:
    root = signal ** (32 / 2523)
    share = (np.maximum(root - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * root)) ** (8192 / 1305)
    return share * _PQ_NITS / _HDR_WHITE_NITS


def _from_hlg(signal: np.ndarray) -> np.ndarray:
    bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    return np.where(signal <= 0.5, signal**2 / 3, bright)


class _Transfer(NamedTuple):
    decode: Curve  # From the signal to light, where 1 is the screen's white.
    encode: Curve = _to_srgb
    peak: float = 1
    gain: Curve | None = None  # A factor for a pixel's light, from its luminance.


# Screens show sRGB and ordinary video as they are, by a power of 2.2 or of 2.4 (BT.1886). So each
# is encoded again by its own curve, and a wide-gamut clip matches its BT.709 edition.
_GAMMA_22 = _Transfer(_power(_DISPLAY_EXPONENT), _power(1 / _DISPLAY_EXPONENT))
_VIDEO = _Transfer(_power(2.4), _power(1 / 2.4))
_HLG_PEAK = _HLG_NITS / _HDR_WHITE_NITS
_TRANSFERS = {
    **dict.fromkeys((1, 6, 7, 11, 12, 14, 15), _VIDEO),
    **dict.fromkeys((UNSPECIFIED, 4, 13), _GAMMA_22),
    5: _Transfer(_power(2.8), _GAMMA_22.encode),
    8: _Transfer(_power(1)),
    16: _Transfer(_from_pq, peak=_PQ_NITS / _HDR_WHITE_NITS),
    17: _Transfer(_power(2.6)),  # Digital cinema
    18: _Transfer(_from_hlg, peak=_HLG_PEAK, gain=lambda luminance: _HLG_PEAK * luminance**0.2),
}


class Conversion:
    """Turns H x W x 3 samples, of 8 bits or deep, into 8-bit sRGB."""

    def __init__(self, primaries: tuple[float, ...], transfer: _Transfer, narrow: bool) -> None:
        self._transfer, self._narrow = transfer, narrow
        matrix = np.linalg.solve(_to_cones(SRGB_PRIMARIES), _to_cones(primaries))
        self._matrix = np.ascontiguousarray(matrix, np.float32)
        self._gains = np.array(transfer.gain(_ROOTS**2) if transfer.gain else [], np.float32)
        self._levels = np.rint(255 * transfer.encode(_ROOTS**2)).astype(np.uint8)
        self._light: dict[int, np.ndarray] = {}

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        white = 255 if samples.dtype == np.uint8 else DEEP_WHITE
        if white not in self._light:
            signal = np.minimum(np.arange(np.iinfo(samples.dtype).max + 1) / white, 1)
            signal = ((255 * signal - 16) / 219).clip(0, 1) if self._narrow else signal
            self._light[white] = self._transfer.decode(signal).astype(np.float32)
        colors = np.empty(samples.shape, np.uint8)
        convert_colors(
            np.require(samples, np.uint16, ["C", "W"]).reshape(-1, 3),
            self._light[white],
            self._gains,
            self._matrix,
            float(self._transfer.peak),
            self._levels,
            colors.reshape(-1, 3),
        )
        return colors


def knows_codes(cicp: bytes) -> bool:
    return cicp[0] in _PRIMARIES and cicp[1] in _TRANSFERS


@lru_cache(maxsize=8)
def coded_conversion(cicp: bytes) -> Conversion | None:
    """For the four bytes of a cICP chunk. None means that the values are right as they are."""
    primaries, transfer, narrow = _PRIMARIES[cicp[0]], _TRANSFERS[cicp[1]], not cicp[3]
    if primaries == SRGB_PRIMARIES and transfer in (_GAMMA_22, _VIDEO) and not narrow:
        return None
    return Conversion(primaries, transfer, narrow)


@lru_cache(maxsize=8)
def gamma_conversion(gamma: float | None, primaries: tuple[float, ...] | None) -> Conversion | None:
    """For PNG's gAMA and cHRM chunks. None means that the values are right as they are."""
    exponent, primaries = 1 / gamma if gamma else _DISPLAY_EXPONENT, primaries or SRGB_PRIMARIES
    same_primaries = np.allclose(primaries, SRGB_PRIMARIES, atol=0.001)
    if same_primaries and abs(_DISPLAY_EXPONENT / exponent - 1) < 0.011:
        return None
    transfer = _Transfer(_power(exponent), _GAMMA_22.encode)
    return Conversion(SRGB_PRIMARIES if same_primaries else primaries, transfer, narrow=False)


def spans_colors(primaries: tuple[float, ...] | None) -> bool:
    """Whether white lies inside the triangle of the other three points."""
    if not primaries or len(primaries) != 8 or max(primaries) > 1:
        return False
    red, green, blue = (
        complex(primaries[at] - primaries[0], primaries[at + 1] - primaries[1]) for at in (2, 4, 6)
    )
    turns = [(a.conjugate() * b).imag for a, b in ((red, green), (green, blue), (blue, red))]
    return min(turns) > 0 or max(turns) < 0


def _to_cones(primaries: tuple[float, ...]) -> np.ndarray:
    """The matrix from linear RGB to cone responses, scaled so that white gives ones."""
    x, y = np.reshape(primaries, (4, 2)).T
    cones = np.array(_BRADFORD) @ np.array([x, y, 1 - x - y])
    white, colors = cones[:, :1], cones[:, 1:]
    return colors * np.linalg.solve(colors, white).T / white

"""Frames to RGB arrays of a given size, by FFmpeg's scaler."""

import threading

import av
import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter

_METHODS = {
    "bicubic": Interpolation.BICUBIC,
    "lanczos": Interpolation.LANCZOS,
    "area": Interpolation.AREA,
}
# Without these, FFmpeg keeps colour at half the width, and white comes out as 253.
_FULL_COLOR = Interpolation.FULL_CHR_H_INP | Interpolation.FULL_CHR_H_INT
# FFmpeg's shortcut for unscaled 8-bit YUV rounds down, and is up to 3 levels too dark.
_ROUNDED = Interpolation.POINT | Interpolation.ACCURATE_RND


class _Scalers(threading.local):
    """A scaler is slow to set up and serves one thread, so each thread keeps its own."""

    def __init__(self) -> None:
        self.first, self.second = VideoReformatter(), VideoReformatter()


_scalers = _Scalers()


def frame_pixels(
    frame: av.VideoFrame, layout: str, size: tuple[int, int] | None = None, method: str = "bicubic"
) -> np.ndarray:
    """A frame as an array in the `layout` "rgb24", "rgba" or "rgb48le", scaled to `size`."""
    same_size = size in (None, (frame.width, frame.height))
    flags = _FULL_COLOR | (Interpolation.BILINEAR if same_size else _METHODS[method])
    is_plain = same_size and layout != "rgb48le" and frame.format.components[0].bits <= 8
    if is_plain and frame.format.name.startswith("yuv"):
        flags, is_plain = _FULL_COLOR | _ROUNDED, False
    if not is_plain:
        # FFmpeg scales to planes, and then packs them, twice as fast as it does both at once.
        planes = {"rgb24": "gbrp", "rgba": "gbrap", "rgb48le": "gbrp16le"}[layout]
        width, height = size or (frame.width, frame.height)
        frame = _scalers.first.reformat(
            frame, width, height, planes, interpolation=flags, threads=1
        )
    return _scalers.second.reformat(
        frame, format=layout, interpolation=flags, threads=1
    ).to_ndarray()


def resized(pixels: np.ndarray, size: tuple[int, int], method: str) -> np.ndarray:
    """Scale H x W x 3 samples of 8 or 16 bits, or H x W x 4 of 8 bits."""
    if pixels.shape[2] == 3 and pixels.dtype == np.uint8:
        frame = av.VideoFrame.from_numpy_buffer(np.ascontiguousarray(pixels), "rgb24")
        return frame_pixels(frame, "rgb24", size, method)

    def plane(samples: np.ndarray) -> np.ndarray:
        frame = av.VideoFrame.from_numpy_buffer(np.ascontiguousarray(samples), "gray16le")
        flags = _METHODS[method] | Interpolation.ACCURATE_RND
        return _scalers.first.reformat(frame, *size, interpolation=flags, threads=1).to_ndarray()

    if pixels.shape[2] == 3:
        return np.dstack([plane(pixels[..., channel]) for channel in range(3)])
    # Colours are weighted by alpha, so that those hidden under clear pixels leave no rim. Only
    # half of the range is used, so that the filter's overshoot cancels and is not clipped.
    alpha = pixels[..., 3].astype(np.uint16)
    weight = plane(alpha << 7).astype(np.float32)
    scaled = np.empty((*weight.shape, 4), np.uint8)
    scaled[..., 3] = np.minimum(weight / 128 + 0.5, 255)
    factor = 256 / np.maximum(weight, 1)
    for channel in range(3):
        weighted = plane(pixels[..., channel] * alpha >> 1)
        scaled[..., channel] = np.minimum(weighted * factor + 0.5, 255)
    return scaled

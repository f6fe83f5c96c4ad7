"""Small clips for tests, made and read back without the code under test."""

from fractions import Fraction

import av
import numpy as np
from pictures import photo, save
from PIL import Image, ImageSequence


def pan(count, seed=0, height=48, width=64, speed=2):
    scene = photo(seed, height, width + speed * count)
    return [scene[:, speed * number :][:, :width].copy() for number in range(count)]


def save_folder(folder, frames):
    for number, frame in enumerate(frames):
        save(folder / f"{number}.png", frame, compress_level=0)
    return folder


def save_animation(path, frames, **options):
    first, *others = map(Image.fromarray, frames)
    first.save(path, save_all=True, append_images=others, **options)
    return path


def save_movie(path, frames, rate=25, codec="libx264rgb", prepare=None, **options):
    """Lossless with the default codec. `prepare` may change the stream before it is opened."""
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, Fraction(rate))
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.codec_context.pix_fmt = "rgb24" if codec == "libx264rgb" else "yuv420p"
        stream.codec_context.options = (
            {"qp": "0", "g": "10", "preset": "ultrafast"} if "264" in codec else {}
        )
        if prepare:
            prepare(stream)
        for frame in frames:
            frame = av.VideoFrame.from_ndarray(frame, "rgba" if frame.shape[2] == 4 else "rgb24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def save_planes(path, planes, layout="yuv420p", codec="ffv1", tags=None, count=2, options=None):
    """A clip of one picture that is given as its planes, with colour `tags` such as colorspace."""
    height, width = planes[0].shape
    frame = av.VideoFrame(width, height, layout)
    for plane, values in zip(frame.planes, planes, strict=True):
        rows = np.frombuffer(plane, values.dtype).reshape(plane.height, -1)
        rows[:, : plane.width] = values[:: height // plane.height, :: width // plane.width]
    with av.open(str(path), "w") as container:
        stream = container.add_stream(
            codec, 25, options, width=width, height=height, pix_fmt=layout
        )
        for name, value in (tags or {}).items():
            setattr(stream.codec_context, name, value)
            setattr(frame, name, value)
        for frame.pts in range(count):
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def save_stamped(path, frames, codec, stamps=None, **options):
    """A lossy clip whose frames are shown at `stamps`, in 25ths of a second."""
    height, width = frames[0].shape[:2]
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 25, options, width=width, height=height)
        for stamp, pixels in zip(stamps or range(len(frames)), frames, strict=True):
            frame = av.VideoFrame.from_ndarray(pixels)
            frame.pts, frame.time_base = stamp, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def greys(count, height=16, width=16):
    """Frames that can be told by their level."""
    return [np.full((height, width, 3), 2 * number, np.uint8) for number in range(count)]


def played(path):
    """The RGBA frames of an animation and their delays in ms, on which Pillow and PyAV agree."""
    with Image.open(path) as image:
        shown = [(f.convert("RGBA"), f.info["duration"]) for f in ImageSequence.Iterator(image)]
    frames, delays = np.stack([frame for frame, _ in shown]), [delay for _, delay in shown]
    with av.open(str(path)) as container:
        decoded = list(container.decode(video=0))
    second = np.stack([frame.to_ndarray(format="rgba") for frame in decoded])
    for pixels in (frames, second):
        pixels[pixels[..., 3] == 0] = 0
    np.testing.assert_array_equal(frames, second)
    lengths = [float(1000 * frame.duration * frame.time_base) for frame in decoded]
    np.testing.assert_allclose(delays, lengths, atol=0.02)
    return frames, delays


def errors(sources, frames):
    """Each frame's MSE."""
    steps = np.asarray(sources)[..., :3].astype(int) - np.asarray(frames)[..., :3]
    return np.square(steps).sum(axis=3).mean(axis=(1, 2))


def flicker(sources, frames):
    """For each frame after the first, the mean squared change where the source is still."""
    still = np.abs(np.diff(np.asarray(sources, int), axis=0)).max(axis=3) <= 2
    change = np.square(np.diff(np.asarray(frames, int)[..., :3], axis=0)).sum(axis=3)
    return (change * still).sum(axis=(1, 2)) / np.maximum(still.sum(axis=(1, 2)), 1)

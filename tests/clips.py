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

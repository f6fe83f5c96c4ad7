"""Small image files for tests, made without the code under test."""

import io
import struct
import zlib

import numpy as np
from PIL import Image


def photo(seed=0, height=48, width=64):
    """Smooth ramps with noise: far more than 256 colours."""
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[:height, :width] / max(height, width)
    ramps = 128 + 100 * np.sin(np.dstack([x, y, x + y]) * rng.uniform(2, 6, 3) + rng.random(3))
    return (ramps + rng.normal(0, 6, ramps.shape)).clip(0, 255).astype(np.uint8)


def file_bytes(image, kind="PNG", **options):
    stream = io.BytesIO()
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(stream, kind, **options)
    return stream.getvalue()


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def shown(source, mode="RGB"):
    with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source) as image:
        return np.asarray(image.convert(mode))


def contents(folder):
    """Every file under a folder, hidden ones too, by its inner path."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def with_chunks(png, *chunks):
    """The PNG with (kind, body) chunks put after its header."""
    return png[:33] + b"".join(chunk(*pair) for pair in chunks) + png[33:]


def chunks_of(png):
    found, at = {}, 8
    while at < len(png):
        length, kind = struct.unpack_from(">I4s", png, at)
        found[kind] = png[at + 8 : at + 8 + length]
        at += 12 + length
    return found


def _xyz(*values):
    return b"XYZ \0\0\0\0" + struct.pack(">3i", *(round(65536 * value) for value in values))


def _profile(kind, tags):
    """`kind` is the header's class, colour space and connection space."""
    tags = {b"wtpt": _xyz(0.9642, 1, 0.8249)} | tags
    table, data, start = struct.pack(">I", len(tags)), b"", 132 + 12 * len(tags)
    for name, body in tags.items():
        table += name + struct.pack(">II", start + len(data), len(body))
        data += body
    header = struct.pack(">I4xI", start + len(data), 0x02100000) + kind + bytes(12) + b"acsp"
    return (header.ljust(68, b"\0") + tags[b"wtpt"][8:]).ljust(128, b"\0") + table + data


def linear_profile(space):
    """An ICC profile of linear light, b"RGB " with sRGB's primaries or b"GRAY"."""
    curve = b"curv" + bytes(8)
    tags = {b"kTRC": curve}
    if space == b"RGB ":
        tags = dict.fromkeys((b"rTRC", b"gTRC", b"bTRC"), curve)
        tags[b"rXYZ"] = _xyz(0.4361, 0.2225, 0.0139)
        tags[b"gXYZ"] = _xyz(0.3851, 0.7169, 0.0971)
        tags[b"bXYZ"] = _xyz(0.1431, 0.0606, 0.7141)
    return _profile(b"mntr" + space + b"XYZ ", tags)


def black_cyan_profile():
    """The ICC profile of a press whose cyan ink is black and whose other inks are clear."""
    identity = struct.pack(">9i", *(65536 * np.eye(3, dtype=int)).flat)
    corners = bytes([255, 128, 128] * 8 + [0, 128, 128] * 8)
    ramp = bytes(range(256))
    table = b"mft1\0\0\0\0\4\3\2\0" + identity + ramp * 4 + corners + ramp * 3
    return _profile(b"prtrCMYKLab ", {b"A2B0": table})

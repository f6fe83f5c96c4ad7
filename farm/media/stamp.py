"""The mark at the end of each output that tells what it was made from.

It names no path. A PNG holds it as a private chunk and a GIF as an application extension, which
viewers pass over. It ends with a checksum of all before it, so a changed file has no stamp.
"""

import struct
from pathlib import Path
from typing import NamedTuple

import deflate

from farm.media.chunks import PNG_SIGNATURE, png_chunk

DIGEST_BYTES = 10
_FIELDS = struct.Struct(f">{DIGEST_BYTES}s{DIGEST_BYTES}sHd")
_SIZE = _FIELDS.size + 4
_PNG_END = png_chunk(b"IEND", b"")
_GIF_END = b";"


class Stamp(NamedTuple):
    source: bytes  # a digest of the input file
    settings: bytes  # and one of all that shaped the output
    colors: int
    mse: float


def stamped(content: bytes, stamp: Stamp) -> bytes:
    """A PNG or GIF file with the stamp added."""
    is_png = content.startswith(PNG_SIGNATURE)
    image = memoryview(content)[: -len(_PNG_END if is_png else _GIF_END)]
    return b"".join([image, _ending(image, stamp, is_png)])


def read_stamp(path: Path) -> Stamp | None:
    """The stamp of a whole, unchanged output; None for any other file, or for none."""
    try:
        content = path.read_bytes() if path.is_file() else b""
    except OSError:
        return None
    is_png = content.startswith(PNG_SIGNATURE)
    before, after = (8, 4 + len(_PNG_END)) if is_png else (15, 1 + len(_GIF_END))
    start = len(content) - after - _SIZE
    if start < before:
        return None
    stamp = Stamp(*_FIELDS.unpack_from(content, start))
    image = memoryview(content)[: start - before]
    return stamp if content[len(image) :] == _ending(image, stamp, is_png) else None


def _ending(image: memoryview, stamp: Stamp, is_png: bool) -> bytes:
    fields = _FIELDS.pack(*stamp)
    body = fields + struct.pack(">I", deflate.crc32(fields, deflate.crc32(image)))
    if is_png:
        return png_chunk(b"faRM", body) + _PNG_END
    return b"!\xff\x0bTPTRFARM1.0" + bytes([_SIZE]) + body + b"\0" + _GIF_END

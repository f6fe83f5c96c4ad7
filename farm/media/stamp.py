"""The mark at the end of an output that tells what it was made from.

It names no path. A PNG holds it as a private chunk and a GIF as an application extension, which
viewers pass over. It ends with a checksum of all before it, so a changed file has no stamp.
Small outputs have none: it would be a large share of their bytes, and they are quick to make again.
"""

import hashlib
import os
import struct
from pathlib import Path
from typing import BinaryIO, NamedTuple

import deflate

from farm.files import AnyPath
from farm.media.chunks import PNG_END, PNG_SIGNATURE, png_chunk

DIGEST_BYTES = 10
SMALLEST_STAMPED = 8192  # bytes
GIF_SORT_FLAG = 0x08  # set in our still GIFs, as a mark for `is_result`
_FIELDS = struct.Struct(f">{DIGEST_BYTES}s{DIGEST_BYTES}sHd")
_SIZE = _FIELDS.size + 4
_GIF_END = b";"
_PNG_NAME, _GIF_NAME = b"faRM", b"!\xff\x0bTPTRFARM1.0"


class Stamp(NamedTuple):
    source: bytes  # a digest of the input file
    settings: bytes  # and one of all that shaped the output
    colors: int
    mse: float


def stamped(content: bytes, stamp: Stamp) -> bytes:
    """A PNG or GIF file with the stamp added."""
    is_png = content.startswith(PNG_SIGNATURE)
    image = memoryview(content)[: -len(PNG_END if is_png else _GIF_END)]
    return b"".join([image, _ending(image, stamp, is_png)])


def digest(stream: BinaryIO) -> bytes:
    """Not hashlib.file_digest, which would make a second copy of standard input."""
    sha = hashlib.sha256()
    while block := stream.read(1 << 18):
        sha.update(block)
    return sha.digest()[:DIGEST_BYTES]


def file_digest(path: AnyPath) -> bytes | None:
    try:
        with _open(path) as stream:
            return digest(stream)
    except OSError:
        return None


def is_result(path: AnyPath, indexed: bool = True) -> bool:
    """Whether a file has a stamp, or is too small for one and starts as our files do.

    The second is a hint and no proof. It rests on fields that decoders ignore and that few other
    encoders fill as ours do: the level in an indexed PNG's zlib header, and a GIF's sort flag.
    Without `indexed` the hint is weaker, but covers what --in-place stores with no palette.
    """
    try:
        with _open(path) as stream:
            start = stream.read(SMALLEST_STAMPED)
    except OSError:
        return False
    if start.startswith(PNG_SIGNATURE):
        has_palette = start[25:26] == b"\3"
        hinted = (has_palette or not indexed) and b"IDAT\x78\x5e" in start
    else:
        hinted = start.startswith(b"GIF89a") and start[10:11] >= bytes([0xF0 | GIF_SORT_FLAG])
    return (hinted and len(start) < SMALLEST_STAMPED) or read_stamp(path) is not None


def read_stamp(path: AnyPath) -> Stamp | None:
    """The stamp of a whole, unchanged output; None for any other file, or for none."""
    try:
        with _open(path) as stream:
            stream.seek(max(0, stream.seek(0, os.SEEK_END) - 2 * _SIZE))
            if _PNG_NAME not in (end := stream.read()) and _GIF_NAME not in end:
                return None
            stream.seek(0)
            content = stream.read()
    except OSError:
        return None
    is_png = content.startswith(PNG_SIGNATURE)
    before, after = (8, 4 + len(PNG_END)) if is_png else (15, 1 + len(_GIF_END))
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
        return png_chunk(_PNG_NAME, body) + PNG_END
    return _GIF_NAME + bytes([_SIZE]) + body + b"\0" + _GIF_END


def _open(path: AnyPath) -> BinaryIO:
    if not Path(path).is_file():  # Opening a pipe would wait for a writer.
        raise FileNotFoundError(path)
    return Path(path).open("rb")

"""The colour tags of an AVIF, which Pillow does not report."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from farm.media.spaces import UNSPECIFIED, coded_conversion, knows_codes

_HEAD_BYTES = 1 << 20  # The boxes that describe the image come before its pixels.


def avif_cicp(stream: BinaryIO) -> bytes | None:
    """The main image's primaries and transfer curve as a PNG's cICP, unless they are sRGB's."""
    stream.seek(0)
    with suppress(KeyError, IndexError, struct.error):
        for kind, body in _main_properties(stream.read(_HEAD_BYTES)):
            if (kind, body[:4]) == (b"colr", b"nclx"):
                primaries, transfer = body[5], body[7]
                # The decoder has already undone the matrix and the narrow range.
                cicp = bytes([_or(primaries, 1), _or(transfer, 13), 0, 1])
                return None if knows_codes(cicp) and not coded_conversion(cicp) else cicp
    return None


def _or(code: int, default: int) -> int:
    return default if code in (0, UNSPECIFIED) else code


def _main_properties(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    """The properties of the main image, and not those of its alpha plane or gain map."""
    meta = dict(_boxes(dict(_boxes(content))[b"meta"][4:]))
    main, inner = int.from_bytes(meta[b"pitm"][4:]), dict(_boxes(meta[b"iprp"]))
    properties, links = list(_boxes(inner[b"ipco"])), inner[b"ipma"]
    item_form, link_form = "I" if links[0] else "H", "H" if links[3] & 1 else "B"
    head, at = struct.Struct(f">{item_form}B"), 8
    while at < len(links):
        item, count = head.unpack_from(links, at)
        numbers = struct.Struct(f">{count}{link_form}")
        if item == main:
            mask = 0x7FFF if link_form == "H" else 0x7F  # The top bit marks an essential one.
            places = (number & mask for number in numbers.unpack_from(links, at + head.size))
            yield from (properties[place - 1] for place in places if place)
        at += head.size + numbers.size


def _boxes(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    at = 0
    while at + 8 <= len(content) and (size := int.from_bytes(content[at : at + 4])) >= 8:
        yield content[at + 4 : at + 8], content[at + 8 : at + size]
        at += size

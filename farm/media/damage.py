"""Signs that a video is truncated or damaged.

FFmpeg plays on past most damage, and tells only its log, which is one for the whole process. A gap
in time alone proves nothing, since a screen recording holds its frames. So we look at the bytes.
"""

import re
from fractions import Fraction
from typing import BinaryIO

import av
from av.container import InputContainer

from farm.errors import InputError

# The other containers only estimate their length, so a shortfall proves nothing.
_STATE_THEIR_LENGTH = ("mov", "matroska", "avi", "flv")
# These codecs may pad the end of a frame or of a header with zeros, but never the middle of one.
_DENSE_CODECS = ("h264", "hevc", "vp8", "vp9", "av1")
_HOLE = bytes(3000)
_DATA_AFTER_ZEROS = re.compile(rb"\0*+[^\1]")
# The first place of a marker byte, the distance to the next, and the byte.
_Grid = tuple[int, int, bytes]
_TS_GRIDS = ((0, 188, b"G"), (0, 192, b"G"), (4, 192, b"G"), (0, 204, b"G"))
_ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
# The most that Matroska and FLV add to each packet, and that they put between two packets.
_PACKET_HEADER_BYTES, _METADATA_BYTES = 24, 2000
_REORDERED_PACKETS = 16  # A loss may show in the time stamps this much later.


class DamageWatch:
    """Sees every packet and frame of one run through a file, and raises InputError at damage."""

    def __init__(
        self, file: BinaryIO, container: InputContainer, stream: av.VideoStream, rate: Fraction
    ) -> None:
        self._file, self._container, self._stream, self._rate = file, container, stream, rate
        self._family = container.format.name.split(",")[0]
        self._grids: tuple[_Grid, ...] = _TS_GRIDS if self._family == "mpegts" else ()
        if self._family == "asf":
            self._grids = self._asf_grids()
        self._reached = 0.0  # In seconds.
        self._count = 0  # Of the video's packets, as are the next four.
        self._skip_at = self._gap_at = self._break_at = self._key_at = -1000
        self._place: int | None = None  # Of the last video packet in the file.
        self._bytes_since = 0
        self._last_stamp: int | None = None

    def check_packet(self, packet: av.Packet) -> None:
        if not packet.size:
            return
        if packet.stream is self._stream:
            self._check_video(packet)
        extra = sum(side.data_size for side in packet.iter_sidedata())
        self._bytes_since += packet.size + extra + _PACKET_HEADER_BYTES
        # The length that a container states is that of its longest stream, which may be the sound.
        if packet.time_base:
            stamp = max(packet.pts or 0, packet.dts or 0) + (packet.duration or 0)
            self._reached = max(self._reached, stamp * float(packet.time_base))

    def check_frame(self, frame: av.VideoFrame) -> None:
        if frame.is_corrupt:
            raise self._damaged()

    def check_end(self) -> None:
        stated = (self._container.duration or 0) / av.time_base
        if self._family == "avi":  # FFmpeg shortens the duration of a truncated one.
            stated = self._stream.frames * float(self._stream.time_base)
        if self._family in _STATE_THEIR_LENGTH and stated - self._reached > 2 / self._rate + 0.05:
            raise InputError(
                f"{self._file.name} is truncated or damaged: it ends at {self._reached:.2f} of"
                f" {stated:.2f} s"
            )
        if self._family == "avi":
            indexed = sum(entry.size > 0 for entry in self._stream.index_entries)
            if self._count < indexed:
                raise InputError(
                    f"{self._file.name} is damaged: it has {self._count} of {indexed} frames"
                )

    def _check_video(self, packet: av.Packet) -> None:
        self._count += 1
        if packet.is_keyframe:
            self._key_at = self._count
        if packet.is_corrupt:
            self._break_at = self._count
        # Where two MPEG-TS files are joined, their counters break just before a key frame.
        may_be_join = self._family == "mpegts" and (
            self._count < self._break_at + 3 or self._key_at >= self._break_at
        )
        if not may_be_join and 0 <= self._count - self._break_at <= 3:
            raise self._damaged()
        if self._stream.codec_context.codec.canonical_name in _DENSE_CODECS:
            content = bytes(packet)
            if (at := content.find(_HOLE)) >= 0 and _DATA_AFTER_ZEROS.match(content, at):
                raise self._damaged()

        if packet.dts is not None:
            step = packet.dts - (packet.dts if self._last_stamp is None else self._last_stamp)
            if step * float(packet.time_base) > 1.6 / self._rate:
                self._gap_at = self._count
            self._last_stamp = packet.dts
        if packet.pos is not None:
            if self._place is not None:
                if self._breaks_grid(self._place, packet.pos):
                    raise self._damaged()
                if self._was_skipped(self._place, packet.pos):
                    self._skip_at = self._count
            self._place, self._bytes_since = packet.pos, 0
        if self._skip_at > 0 and 0 <= self._gap_at - self._skip_at + 1 <= _REORDERED_PACKETS:
            raise self._damaged()

    def _was_skipped(self, start: int, end: int) -> bool:
        """Whether FFmpeg passed over some of the bytes between two video packets."""
        if self._family in ("matroska", "flv"):
            unused = end - start - self._bytes_since
            return unused > _METADATA_BYTES or (unused > 0 and _HOLE in self._read(start, end))
        return self._family in ("mpeg", "ogg") and _HOLE in self._read(start, end)

    def _breaks_grid(self, start: int, end: int) -> bool:
        """Whether a packet of fixed length lacks the byte that each begins with."""
        content = self._read(start, end) if self._grids else b""
        return bool(content) and all(
            content[at::step].strip(mark) for at, step, mark in self._grids
        )

    def _asf_grids(self) -> tuple[_Grid, ...]:
        _, found, properties = self._read(0, 1 << 16).partition(_ASF_PROPERTIES)
        length = int.from_bytes(properties[76:80], "little")
        return ((0, length, b"\x82"),) if found and length else ()

    def _read(self, start: int, end: int) -> bytes:
        self._file.seek(start)
        return self._file.read(min(max(end - start, 0), 1 << 24))

    def _damaged(self) -> InputError:
        return InputError(f"{self._file.name} is truncated or damaged near {self._reached:.2f} s")

"""Signs that a video is truncated or damaged.

FFmpeg plays on past most damage, and tells only its log, which is one for the whole process. A gap
in time alone proves nothing, since a screen recording holds its frames. So we look at the bytes.
"""

import re
import sys
from collections import Counter
from fractions import Fraction
from typing import BinaryIO

import av
from av.container import InputContainer

from farm.errors import InputError

# The other containers only estimate their length, so a shortfall proves nothing.
_STATE_THEIR_LENGTH = ("mov", "matroska", "avi", "flv")
_UNKNOWN_AVI_FRAMES = 1 << 30  # What FFmpeg states when it writes to a pipe.
# These codecs may pad the end of a frame with zeros, but never its start or its middle.
_DENSE_CODECS = ("h264", "hevc", "vp8", "vp9", "av1")
_HOLE, _NO_HEADER = bytes(3000), bytes(16)
_DATA_AFTER_ZEROS = re.compile(rb"\0*+[^\1]")
# The first place of a marker byte, the distance to the next, and the byte.
_Grid = tuple[int, int, bytes]
_TS_GRIDS = ((0, 188, b"G"), (0, 192, b"G"), (4, 192, b"G"), (0, 204, b"G"))
_TS_VIDEO_HEADER = re.compile(rb"\0\0\x01\xe0..[\x80-\x8f][\x80\xc0][\x05\x0a]", re.DOTALL)
_ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_TIGHTLY_PACKED = ("matroska", "flv", "nut")
# The most that these formats add to each packet, and that they put between two packets.
_PACKET_HEADER_BYTES, _METADATA_BYTES = 24, 2000
_REORDERED_PACKETS = 16  # A loss may show in the time stamps this much later.
_NEVER = -1000


class DamageWatch:
    """Sees every packet and frame of one run through a file, and raises InputError at damage."""

    def __init__(
        self, file: BinaryIO, container: InputContainer, stream: av.VideoStream, rate: Fraction
    ) -> None:
        self._file, self._container, self._stream = file, container, stream
        self._step = float(1 / rate)  # The usual seconds from one frame to the next.
        self._family = container.format.name.split(",")[0]
        # The length of a fragmented MP4 may be only that of the fragments that FFmpeg finds.
        self._is_fragmented = self._family == "mov" and b"mvex" in self._read(0, 1 << 16)
        self._is_dense = stream.codec_context.codec.canonical_name in _DENSE_CODECS
        self._grids: tuple[_Grid, ...] = _TS_GRIDS if self._family == "mpegts" else ()
        if self._family == "asf":
            self._grids = self._asf_grids()
        self._seconds_read = 0.0
        self._bytes_read = 0  # Where the furthest packet of any stream ends.
        self._count = 0  # Of the video's packets. The next four hold its value at some event.
        self._skip_at = self._gap_at = self._break_at = self._key_at = _NEVER
        self._place: int | None = None  # Of the last video packet in the file.
        self._bytes_since = 0  # Those that packets account for, from that place on.
        self._last_stamp: int | None = None
        self._other_video: Counter[int] = Counter()  # Packets, by the count of ours before them.

    def check_packet(self, packet: av.Packet) -> None:
        if not packet.size:
            return
        if packet.stream is self._stream:
            self._count += 1
            self._check_flags(packet)
            self._check_content(packet)
            self._check_losses(packet)
        elif self._family == "mpegts" and isinstance(packet.stream, av.VideoStream):
            self._other_video[self._count] += 1
        extra = sum(side.data_size for side in packet.iter_sidedata())
        self._bytes_since += packet.size + extra + _PACKET_HEADER_BYTES
        self._bytes_read = max(self._bytes_read, (packet.pos or 0) + packet.size)
        # The length that a container states is that of its longest stream, which may be the sound.
        if packet.time_base:
            stamp = max(packet.pts or 0, packet.dts or 0) + (packet.duration or 0)
            self._seconds_read = max(self._seconds_read, stamp * float(packet.time_base))

    def check_frame(self, frame: av.VideoFrame) -> None:
        if frame.is_corrupt:
            raise self._damaged()

    def check_end(self) -> None:
        stated = self._stated_seconds()
        if stated - self._seconds_read > 2 * self._step + 0.05:
            raise InputError(
                f"{self._file.name} is truncated or damaged: it ends at {self._seconds_read:.2f} of"
                f" {stated:.2f} s"
            )
        if self._family == "avi":
            indexed = sum(entry.size > 0 for entry in self._stream.index_entries)
            if self._count < indexed:
                raise InputError(
                    f"{self._file.name} is damaged: it has {self._count} of {indexed} frames"
                )
        if self._place is not None:
            self._check_tail(self._place, bool(stated))

    def _check_tail(self, place: int, states_length: bool) -> None:
        """Look for lost frames at the end of the video, where no gap in time can show them."""
        unused = self._bytes_read - place - self._bytes_since
        skipped = self._family in _TIGHTLY_PACKED and unused > _METADATA_BYTES
        if skipped and _HOLE in self._read(place, self._bytes_read):
            raise self._damaged()
        if self._family in _TIGHTLY_PACKED and self._count - self._skip_at < 3:
            raise self._damaged()  # The time stamps of reordered frames lag behind.
        # FFmpeg may take a hole for the end of the file. The hole may begin in the last packet.
        if self._is_fragmented or (self._family in _TIGHTLY_PACKED and not states_length):
            start = max(0, self._bytes_read + len(_NO_HEADER) - len(_HOLE))
            if _has_hole(self._read(start)):
                raise self._damaged()
        if self._family == "mpegts" and self._has_other_part(place):
            raise InputError(
                f"{self._file.name} joins MPEG-TS files with unlike streams; convert each by itself"
            )

    def _has_other_part(self, place: int) -> bool:
        """Whether more video comes before or after ours. Another channel would run beside it."""
        if others := self._other_video:
            return len(others) <= 3 < min(self._count, max(others.values()))
        # FFmpeg gives no packets of a stream that begins far into the file.
        return len(_TS_VIDEO_HEADER.findall(self._read(place))) > 3

    def _stated_seconds(self) -> float:
        """The length that the file states, or 0. One that was written as a stream states none."""
        if self._family == "avi":  # FFmpeg shortens the duration of a truncated one.
            frames = self._stream.frames
            return frames * float(self._stream.time_base) if frames < _UNKNOWN_AVI_FRAMES else 0
        if self._family not in _STATE_THEIR_LENGTH:
            return 0
        return (self._container.duration or 0) / av.time_base

    def _check_flags(self, packet: av.Packet) -> None:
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

    def _check_content(self, packet: av.Packet) -> None:
        if self._is_dense:
            content = bytes(packet)
            # A stream without a container may begin with zeros.
            if _has_hole(content) or (self._count > 1 and content.startswith(_NO_HEADER)):
                raise self._damaged()

    def _check_losses(self, packet: av.Packet) -> None:
        """Frames are lost where FFmpeg passes over bytes and the time stamps then show a gap."""
        if packet.dts is not None:
            step = packet.dts - (packet.dts if self._last_stamp is None else self._last_stamp)
            if step * float(packet.time_base) > 1.6 * self._step:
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
        if self._family in _TIGHTLY_PACKED:
            unused = end - start - self._bytes_since
            return unused > _METADATA_BYTES or (unused > 100 and _HOLE in self._read(start, end))
        may_skip = self._is_fragmented or self._family in ("mpeg", "ogg")
        return may_skip and _HOLE in self._read(start, end)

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

    def _read(self, start: int, end: int = sys.maxsize) -> bytes:
        self._file.seek(start)
        return self._file.read(min(max(end - start, 0), 1 << 24))

    def _damaged(self) -> InputError:
        return InputError(
            f"{self._file.name} is truncated or damaged near {self._seconds_read:.2f} s"
        )


def _has_hole(content: bytes) -> bool:
    """Whether a block of zeros has data after it, and so is no padding."""
    at = content.find(_HOLE)
    return at >= 0 and bool(_DATA_AFTER_ZEROS.match(content, at))

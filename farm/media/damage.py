"""Signs that a video is truncated or damaged. FFmpeg itself plays on past most damage."""

from fractions import Fraction
from pathlib import Path

import av
from av.container import InputContainer

from farm.errors import InputError

# The other containers only estimate their length, so a shortfall proves nothing.
_STATE_THEIR_LENGTH = ("mov", "matroska", "avi", "flv")


class DamageWatch:
    """Sees every packet and frame of one run through a file, and raises InputError at damage."""

    def __init__(
        self, path: Path, container: InputContainer, stream: av.VideoStream, rate: Fraction
    ) -> None:
        self._path, self._container, self._stream, self._rate = path, container, stream, rate
        self._family = container.format.name.split(",")[0]
        self._reached = 0.0

    def check_packet(self, packet: av.Packet) -> None:
        # The length that a container states is that of its longest stream, which may be the sound.
        if packet.size and packet.time_base:
            stamp = max(packet.pts or 0, packet.dts or 0) + (packet.duration or 0)
            self._reached = max(self._reached, stamp * float(packet.time_base))
        if packet.stream is self._stream and packet.is_corrupt and self._family != "mpegts":
            raise self._damaged()

    def is_sound(self, frame: av.VideoFrame) -> bool:
        if frame.is_corrupt:
            raise self._damaged()
        return True

    def check_end(self) -> None:
        stated = (self._container.duration or 0) / av.time_base
        if self._family == "avi":  # FFmpeg shortens the duration of a truncated one.
            stated = self._stream.frames * float(self._stream.time_base)
        if self._family in _STATE_THEIR_LENGTH and stated - self._reached > 2 / self._rate + 0.05:
            raise InputError(
                f"{self._path} is truncated: it ends at {self._reached:.2f} of {stated:.2f} s"
            )

    def _damaged(self) -> InputError:
        return InputError(f"{self._path} is truncated or damaged near {self._reached:.2f} s")

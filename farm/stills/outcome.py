"""How the conversion of one file ended."""

import math
from enum import StrEnum
from typing import NamedTuple

from farm.errors import FarmError
from farm.stills.plan import Conversion


class Ending(StrEnum):
    WRITTEN = "written"
    RESUMED = "resumed"  # The output was there already.
    UNCHANGED = "unchanged"  # In place, it would not have become smaller.
    WOULD_SHRINK = "would shrink"
    SKIPPED = "skipped"
    COPIED = "copied"  # skipped, and the input copied in its place
    FAILED = "failed"


class Outcome(NamedTuple):
    conversion: Conversion
    ending: Ending
    colors: int = 0
    mse: float = 0
    size: int = 0
    source_size: int = 0
    quality: float | None = None  # what was reached, if a quality was asked for
    reason: str | None = None  # why it was skipped
    error: FarmError | None = None
    content: bytes = b""  # only for standard output

    @property
    def psnr(self) -> float:
        """In dB. `mse` is summed over the three channels."""
        return 10 * math.log10(3 * 255**2 / self.mse) if self.mse else math.inf


def failed(conversion: Conversion, error: FarmError) -> Outcome:
    return Outcome(conversion, Ending.FAILED, error=error)

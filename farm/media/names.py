"""What the name of a file says of its format. Light enough for usage errors."""

import re
from pathlib import Path

from farm.errors import InputError

# The images of a folder. The last three cannot be read, but must not be passed over in silence.
IMAGE_NAME = re.compile(
    r"[^.].*\.(a?png|jpe?g|jpe|jfif|gif|webp|avif|tiff?|bmp|p[pgbn]m|qoi|jp2|j2k|tga|heic|heif|jxl)",
    re.IGNORECASE | re.DOTALL,
)


def output_format(path: Path) -> str:
    return _format(path, ("png", "gif"))


def palette_format(path: Path) -> str:
    return _format(path, ("gpl", "hex", "txt", "png"))


def _format(path: Path, kinds: tuple[str, ...]) -> str:
    kind = path.suffix.lower()[1:]
    if kind not in kinds:
        raise InputError(f"cannot write {path}: the name must end in .{' or .'.join(kinds)}")
    return kind

"""The format that an output's name asks for. It loads no library, so usage errors are quick."""

from pathlib import Path

from farm.errors import InputError


def output_format(path: Path) -> str:
    return _format(path, ("png", "gif"))


def palette_format(path: Path) -> str:
    return _format(path, ("gpl", "hex", "txt", "pal", "png"))


def _format(path: Path, kinds: tuple[str, ...]) -> str:
    kind = path.suffix.lower()[1:]
    if kind not in kinds:
        raise InputError(f"cannot write {path}: the name must end in .{' or .'.join(kinds)}")
    return kind

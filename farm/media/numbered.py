"""Numbered PNGs, which appear all together or not at all, under the rule of `farm.files`."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count, takewhile
from pathlib import Path

from farm import files
from farm.errors import InputError

NUMBER = re.compile(r"%(0[1-9])?d")
DEFAULT_NAME = "frame%05d.png"


class NumberedPngs:
    """The output that a pattern such as `out/frame%05d.png` names.

    Make it before any work is done, and after the command's other outputs are declared.
    """

    def __init__(self, pattern: Path, outputs: files.Outputs) -> None:
        if len(NUMBER.findall(pattern.name)) != 1 or pattern.suffix.lower() != ".png":
            raise InputError(f"cannot write {pattern}: number PNGs with a name like {DEFAULT_NAME}")
        self.pattern, self._outputs = pattern, outputs
        self.removed = 0  # frames of a longer, older clip
        existing = self._nearest_folder()
        if not existing.is_dir():
            raise InputError(f"cannot write {pattern}: {existing} is not a folder")
        files.check_folder(pattern, existing)
        folder = pattern.parent
        names = {path.name for path in folder.glob("*")}
        names |= {path.name for path in map(Path, outputs.declared)}
        for path in (folder / name for name in sorted(filter(self._is_frame, names))):
            outputs.protect(path)
            if path.is_dir():
                raise InputError(f"cannot write {pattern}: {path} is a folder")
            if os.path.lexists(path) and not outputs.force:
                raise InputError(f"{path} exists; use --force to replace the frames")

    def __fspath__(self) -> str:
        return str(self.pattern)

    __str__ = __fspath__

    @contextmanager
    def writing(self) -> Iterator[Callable[[bytes], None]]:
        """A function that writes the next frame. They take their names when the block ends."""
        for folder in self.pattern.parents:
            files.clear_abandoned(folder)
        with files.write_errors(self), files.staging_folder(self._nearest_folder()) as staging:
            written = 0

            def write(content: bytes) -> None:
                nonlocal written
                written += 1
                (path := staging / self._path(written).name).write_bytes(content)
                self._outputs.access.apply(path, path.stat().st_mode & 0o777)

            yield write
            self.pattern.parent.mkdir(parents=True, exist_ok=True)
            (self._replace if self._outputs.force else self._add)(staging, written)

    def _add(self, staging: Path, frames: int) -> None:
        for number in range(1, frames + 1):
            path = self._path(number)
            if not files.link_if_free(staging / path.name, path):
                for ours in range(1, number):
                    self._path(ours).unlink()
                raise files.appeared(path)

    def _replace(self, staging: Path, frames: int) -> None:
        for path in map(self._path, range(1, frames + 1)):
            (staging / path.name).replace(path)
        # A player would go on into the frames of a longer clip, but it stops at a gap.
        for old in takewhile(Path.is_file, map(self._path, count(frames + 1))):
            old.unlink()
            self.removed += 1

    def _path(self, number: int) -> Path:
        return self.pattern.with_name(
            NUMBER.sub(lambda field: field[0] % number, self.pattern.name)
        )

    def _is_frame(self, name: str) -> bool:
        before, _, after = NUMBER.split(self.pattern.name)
        digits = name.removeprefix(before).removesuffix(after)
        return digits.isdecimal() and name == self._path(int(digits)).name

    def _nearest_folder(self) -> Path:
        return next(folder for folder in self.pattern.absolute().parents if folder.exists())

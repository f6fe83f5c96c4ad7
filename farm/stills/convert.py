"""One image file to one palette file. This is a worker's task, and it returns a few numbers."""

import errno
import filecmp
import io
import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from farm import files
from farm.color.palette import exact_palette
from farm.errors import FarmError, InputError
from farm.media.chunks import PNG_SIGNATURE
from farm.media.image import Picture, open_input, read_image
from farm.media.indexed import binarise_alpha
from farm.media.stamp import SMALLEST_STAMPED, Stamp, digest, is_result, read_stamp, stamped
from farm.media.stored import SeveralFramesError
from farm.pools import Pool
from farm.stills.inputs import STANDARD_STREAM
from farm.stills.outcome import Ending, Outcome, failed
from farm.stills.plan import Conversion, would_replace
from farm.stills.quantize import quantize
from farm.stills.recipe import Recipe
from farm.stills.smallest import smallest_png


@dataclass(frozen=True, kw_only=True)
class Policy:
    """When and how a result is written. All fields but the first are the command's flags."""

    access: files.Access  # as far as a palette file limits it
    force: bool = False
    resume: bool = False
    min_psnr: float = 0
    skip_if_larger: bool = False
    copy_skipped: bool = False
    in_place: bool = False
    check: bool = False


def read_picture(stream: BinaryIO, source: str, recipe: Recipe) -> Picture:
    picture = read_image(stream, srgb=recipe.srgb, name=_shown(source))
    if recipe.kind == "gif":
        binarise_alpha(picture.pixels)
    return picture


class Converter:
    """Converts files by one recipe and policy. `piped` is standard input, and `pool` runs tiles."""

    def __init__(self, recipe: Recipe, policy: Policy, pool: Pool, piped: bytes = b"") -> None:
        self._recipe, self._policy, self._pool, self._piped = recipe, policy, pool, piped
        self._digests = recipe.digest(), recipe.first_digest()

    def __call__(self, item: tuple[Conversion, bool]) -> Outcome:
        """`item` also says whether the target was there before any copy of this task began."""
        conversion, existed = item
        try:
            if conversion.problem:
                raise InputError(conversion.problem)
            piped = conversion.source == STANDARD_STREAM
            with open_input(self._piped if piped else conversion.source) as stream:
                if self._policy.in_place:
                    return self._shrink(conversion, stream)
                return self._convert(conversion, stream, existed)
        except MemoryError:
            message = f"there is not enough memory for {_shown(conversion.source)}"
            return failed(conversion, FarmError(message))
        except FarmError as error:
            if getattr(error.__cause__, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
                raise FarmError(f"{error}; free some, then add --resume to finish") from error
            # A new error, because the traceback of this one would keep the pixels in memory.
            return failed(conversion, type(error)(str(error)))

    def _convert(self, conversion: Conversion, stream: BinaryIO, existed: bool) -> Outcome:
        policy, target = self._policy, Path(conversion.target)
        if existed and not (policy.force or policy.resume):
            raise InputError(f"{target} exists; use --force to replace it, or --resume to keep it")
        source, source_size = digest(stream), stream.tell()
        stamp = read_stamp(target) if existed else None
        # An input that was converted onto itself is gone, so only the settings can be compared.
        may_keep = conversion.onto_itself or (policy.resume and stamp and stamp.source == source)
        if stamp and may_keep and stamp.settings in self._digests:
            sizes = target.stat().st_size, source_size
            kept = Outcome(conversion, Ending.RESUMED, stamp.colors, stamp.mse, *sizes)
            return self._resume(kept, stream)
        if stamp and not (policy.force or policy.copy_skipped):
            raise _outdated(target, "was made from other input or settings")
        try:
            outcome = self._encode(conversion, stream, source, source_size)
        except SeveralFramesError:
            if not policy.copy_skipped:
                raise
            animation = Outcome(conversion, Ending.SKIPPED, source_size=source_size)
            return self._skip(animation, "it has several frames", stream)
        content, outcome = outcome.content, outcome._replace(content=b"")
        if existed and (policy.resume or conversion.doubtful) and _holds(target, content):
            return self._resume(outcome._replace(ending=Ending.RESUMED), stream)
        no_gain = not outcome.mse and outcome.size >= source_size and self._recipe.palette is None
        if conversion.onto_itself and no_gain and is_result(target):
            return outcome._replace(ending=Ending.RESUMED, size=source_size)
        if conversion.doubtful:
            raise InputError(would_replace(conversion.source, conversion.target))
        reason = self._objection(outcome)
        if existed and not policy.force and not (reason and policy.copy_skipped):
            raise _outdated(target, "is not the result of this input and these settings")
        if reason:
            # If an outdated result stayed, it would pass for the result of this run.
            updating = policy.force and (policy.resume or policy.copy_skipped)
            if existed and updating and not conversion.onto_itself and is_result(target):
                _remove(target)
            return self._skip(outcome, reason, stream)
        if conversion.target == STANDARD_STREAM:
            return outcome._replace(content=content)
        files.write_file(self._output(conversion.target, conversion.source), content)
        return outcome

    def _resume(self, kept: Outcome, stream: BinaryIO) -> Outcome:
        """Keep a finished output, unless this run would have skipped it."""
        reason = self._objection(kept)
        if not reason or kept.conversion.onto_itself:
            return kept
        target = Path(kept.conversion.target)
        if not self._policy.force:
            raise InputError(f"{target} cannot be kept: {reason}; add --force to remove it")
        _remove(target)
        return self._skip(kept, reason, stream)

    def _objection(self, outcome: Outcome) -> str | None:
        if outcome.psnr < self._policy.min_psnr:
            return f"its PSNR of {outcome.psnr:.2f} dB is below {self._policy.min_psnr:g}"
        if self._policy.skip_if_larger and outcome.size > outcome.source_size:
            return f"it would grow from {outcome.source_size:,} to {outcome.size:,} bytes"
        return None

    def _skip(self, outcome: Outcome, reason: str, stream: BinaryIO) -> Outcome:
        if not self._policy.copy_skipped:
            return outcome._replace(ending=Ending.SKIPPED, reason=reason)
        source, copy = outcome.conversion.source, Path(outcome.conversion.copy)
        if not (copy.is_file() and filecmp.cmp(source, copy, shallow=False)):
            if copy.exists() and not self._policy.force:
                raise InputError(f"{copy} exists; use --force to replace it")
            stream.seek(0)
            with files.atomic_write(self._output(str(copy), source)) as written:
                shutil.copyfileobj(stream, written)
        return outcome._replace(ending=Ending.COPIED, reason=reason, size=outcome.source_size)

    def _output(self, target: str, source: str) -> files.Output:
        with files.write_errors(target):
            Path(target).parent.mkdir(parents=True, exist_ok=True)
        found = files.status("/dev/stdin" if source == STANDARD_STREAM else source)
        access = self._policy.access.limited_by(found) if found else self._policy.access
        return files.Output(Path(target), self._policy.force, access)

    def _shrink(self, conversion: Conversion, stream: BinaryIO) -> Outcome:
        """Replace a still PNG with its result if that is smaller."""
        before = os.fstat(stream.fileno())
        size, stamp = before.st_size, read_stamp(conversion.source)
        unchanged = Outcome(conversion, Ending.UNCHANGED, size=size, source_size=size)
        if (stamp and stamp.settings in self._digests) or stream.read(8) != PNG_SIGNATURE:
            return unchanged
        stream.seek(0)
        try:
            outcome = self._encode(conversion, stream, digest(stream), size)
        except SeveralFramesError:
            return unchanged
        content, outcome = outcome.content, outcome._replace(content=b"")
        if outcome.size >= size:
            return unchanged
        if reason := self._objection(outcome):
            return outcome._replace(ending=Ending.SKIPPED, reason=reason)
        if self._policy.check:
            return outcome._replace(ending=Ending.WOULD_SHRINK)
        files.rewrite(Path(conversion.source), content, before)
        return outcome

    def _encode(
        self, conversion: Conversion, stream: BinaryIO, source: bytes, source_size: int
    ) -> Outcome:
        """The outcome of writing the result, with the whole file as its content."""
        recipe, name = self._recipe, conversion.source
        # Our own result is not reduced again, or each run would wear it down further.
        again = conversion.onto_itself and is_result(name, indexed=False)
        content, outcome = self._quantize(conversion, stream, recipe, again)
        same_next_time = not outcome.mse and recipe.quality is None
        if conversion.onto_itself and len(content) < SMALLEST_STAMPED and not same_next_time:
            # With no stamp the next run will encode these pixels again, and must find no gain.
            while True:
                shorter, exact = self._quantize(conversion, io.BytesIO(content), recipe, True)
                if exact.mse or len(shorter) >= len(content):
                    break
                content = shorter
        if len(content) >= SMALLEST_STAMPED and conversion.target != STANDARD_STREAM:
            content = stamped(content, Stamp(source, self._digests[0], outcome.colors, outcome.mse))
        return outcome._replace(size=len(content), source_size=source_size, content=content)

    def _quantize(
        self, conversion: Conversion, stream: BinaryIO, recipe: Recipe, again: bool
    ) -> tuple[bytes, Outcome]:
        picture = read_picture(stream, conversion.source, recipe)
        if again and recipe.quality and exact_palette(picture.pixels, recipe.colors) is not None:
            recipe = replace(recipe, quality=None)
        metric, dither = recipe.metric_and_dither()
        try:
            result = quantize(
                *(picture, recipe.colors, recipe.method, metric, dither, recipe.seed),
                effort=recipe.effort,
                palette=recipe.palette,
                pool=self._pool,
                quality=recipe.quality,
                pattern=recipe.pattern,
                shared=recipe.shared and recipe.palette is not None,
            )
            del picture  # The encoder can use its memory.
            if recipe.kind == "png" and (self._policy.in_place or self._policy.copy_skipped):
                content = smallest_png(result, recipe.effort, self._pool)
            else:
                content = result.to_bytes(recipe.kind, effort=recipe.effort, pool=self._pool)
        except InputError as error:
            raise InputError(f"cannot convert {_shown(conversion.source)}: {error}") from error
        colors = len(result.palette)
        return content, Outcome(
            conversion, Ending.WRITTEN, colors, result.mse, quality=result.quality
        )


def _shown(source: str) -> str:
    return "standard input" if source == STANDARD_STREAM else source


def _holds(path: Path, content: bytes) -> bool:
    with files.write_errors(path):
        return path.stat().st_size == len(content) and path.read_bytes() == content


def _remove(path: Path) -> None:
    with files.write_errors(path):
        path.unlink(missing_ok=True)


def _outdated(target: Path, reason: str) -> InputError:
    return InputError(f"{target} {reason}; add --force to replace it")

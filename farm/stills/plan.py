"""Where each result of a batch goes. No two share a name, and none replaces another input."""

import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from farm.errors import InputError
from farm.files import status
from farm.media.stamp import file_digest, is_result, read_stamp
from farm.stills.inputs import STANDARD_STREAM, Excluded, Input, images_in, is_folder, named_input

_SUFFIX = "-farm"


class Conversion(NamedTuple):
    """One input and its output. Paths would take several times the memory of these strings."""

    source: str
    target: str
    problem: str | None = None  # why it cannot be done
    onto_itself: bool = False
    # The target is too small for a stamp, so it may be this source's result or another input.
    doubtful: bool = False

    @property
    def copy(self) -> str:
        """Where the source is copied if its result is skipped."""
        return str(Path(self.target).with_name(Path(self.source).name))


def names_one_file(inputs: Sequence[str], output: str | None) -> bool:
    """Whether `output` is the result's own name rather than a folder for results."""
    if output is None or len(inputs) > 1 or is_folder(inputs[0]):
        return False
    return not (output.endswith(os.sep) or is_folder(output))


def plan_batch(
    inputs: Sequence[str], output: str | None, kind: str, excluded: Excluded, copies: bool = False
) -> list[Conversion]:
    """A conversion to `kind`, png or gif, for each image. With `copies`, inputs may be copied."""
    if output == "":
        raise InputError("the output's name is empty")
    if inputs[0] == STANDARD_STREAM and output is None:
        output = STANDARD_STREAM
    if output and names_one_file(inputs, output):
        found = named_input(inputs[0], alone=True)
        planned = [Conversion(found.name, output, found.problem)] * (not excluded.covers(inputs[0]))
        return planned if STANDARD_STREAM in (found.name, output) else _made_safe(planned, copies)
    if STANDARD_STREAM in (*inputs, output):
        raise InputError("standard input and output (-) carry one image, to or from one file")
    if output and status(output) and not is_folder(output):
        raise InputError(f"{output} is a file, but these inputs need a folder to go to")
    images = list(_images(inputs, output, excluded))
    images = _without_results_elsewhere(_without_results_beside_sources(images))
    planned = [Conversion(each.name, _target(each, output, kind), each.problem) for each in images]
    return _made_safe(planned, copies)


def plan_in_place(inputs: Sequence[str], excluded: Excluded) -> list[Conversion]:
    """A conversion for each PNG, once, however many names it has."""
    by_file: dict[object, Conversion] = {}
    for name in inputs:
        if excluded.covers(name):
            continue
        images = images_in(name, excluded) if is_folder(name) else [named_input(name, alone=False)]
        for each in images:
            # A link that was not named may lead out of the folders that the user asked for.
            if each.inner and Path(each.name).is_symlink():
                continue
            found = status(each.name)
            if each.name.lower().endswith(".png") or not found or is_folder(each.name):
                conversion = Conversion(each.name, each.name, each.problem, onto_itself=True)
                by_file.setdefault((found.st_dev, found.st_ino) if found else name, conversion)
    return list(by_file.values())


def _images(inputs: Sequence[str], output: str | None, excluded: Excluded) -> Iterator[Input]:
    for name in inputs:
        if excluded.covers(name):
            continue
        if not is_folder(name):
            yield named_input(name, alone=len(inputs) == 1)
            continue
        images = list(images_in(name, excluded, output))
        if output is None:
            images = [each for each in images if not _is_default_output(each.name)]
        yield from images or [Input(name, problem=f"{name} holds no images")]


def _target(image: Input, output: str | None, kind: str) -> str:
    source = Path(image.name)
    if output is None:
        return str(source.parent / f"{source.stem}{_SUFFIX}.{kind}")
    return str(Path(output, image.inner or "", f"{source.stem}.{kind}"))


def _is_default_output(name: str) -> bool:
    return name[:-4].endswith(_SUFFIX) and is_result(name)


def _without_results_beside_sources(images: list[Input]) -> list[Input]:
    """A result whose source is no input stays, because it may be the only copy of its picture."""
    stems = {each.name.rpartition(".")[0] + _SUFFIX for each in images}
    return [
        each for each in images if not (each.name[:-4] in stems and _is_default_output(each.name))
    ]


def _without_results_elsewhere(images: list[Input]) -> list[Input]:
    """Drop each image found in a folder whose stamp shows that it was made from another input.

    Files that are too small for a stamp go with the stamped results of their folder.
    """
    by_stem = defaultdict(list)
    for each in images:
        by_stem[Path(each.name).stem].append(each.name)
    groups = [names for names in by_stem.values() if len(names) > 1]
    results = set()
    for names in groups:
        stamps = {name: read_stamp(name) for name in names}
        if any(stamps.values()):
            sources = {file_digest(name) for name, stamp in stamps.items() if not stamp}
            results |= {name for name, stamp in stamps.items() if stamp and stamp.source in sources}
    folders = {Path(name).parent for name in results}
    for names in groups if folders else ():
        ours = set(filter(is_result, names))
        if len(ours) < len(names):
            results |= {name for name in ours if Path(name).parent in folders}
    return [each for each in images if not (each.inner and each.name in results)]


def _made_safe(planned: Iterable[Conversion], copies: bool) -> list[Conversion]:
    """Drop repeated inputs and earlier results, and mark the conversions that would lose data."""
    real_folder = cache(os.path.realpath)  # Each look-up is slow on a cluster's file system.
    by_files = {
        (_identity(each.source, real_folder), _identity(each.target, real_folder)): each
        for each in planned
    }
    sources = {source for source, _ in by_files}
    results = set()
    for (source, target), each in by_files.items():
        if target in sources and target != source and not each.problem:
            stamp = read_stamp(target)
            if _is_default_output(target) or (stamp and stamp.source == file_digest(source)):
                results.add(target)
            elif not stamp and is_result(target):
                results.add(target)
                by_files[source, target] = each._replace(doubtful=True)
    sources -= results
    kept = {files: each for files, each in by_files.items() if files[0] in sources}
    first_writers: dict[str, tuple[str, str]] = {}
    for files, each in kept.items():
        if each.problem:
            continue
        if (first := first_writers.setdefault(files[1], files)) != files:
            kept[first], kept[files] = _colliding(kept[first], each), _colliding(each, kept[first])
        elif files[0] == files[1] and _spelled_alike(each.source, each.target):
            kept[files] = each._replace(onto_itself=True)
        elif files[1] in sources:
            kept[files] = each._replace(problem=would_replace(each.source, each.target))
        elif copies and files[0] != _identity(each.copy, real_folder) in sources:
            kept[files] = each._replace(problem=would_replace(each.source, each.copy))
    return list(kept.values())


def would_replace(source: str, target: str) -> str:
    link = "" if _spelled_alike(target, os.path.realpath(target)) else ", through a link"
    return f"the output of {source} would replace the input {target}{link}; give it another name"


def _spelled_alike(one: str, other: str) -> bool:
    """Whether two names are the same without following a link, which the user may not know of."""
    return os.path.abspath(one) == os.path.abspath(other)  # noqa: PTH100


def _colliding(each: Conversion, rival: Conversion) -> Conversion:
    problem = f"{each.source} and {rival.source} would both be written to {each.target}"
    return each._replace(problem=f"{problem}; rename one, or convert them separately")


def _identity(name: str, real_folder: Callable[[str], str]) -> str:
    """The same text for all names of one file."""
    folder, file = os.path.split(name)
    is_link = Path(name).is_symlink()
    real = os.path.realpath(name) if is_link else f"{real_folder(folder).rstrip('/')}/{file}"
    return real.casefold() if sys.platform == "darwin" else real

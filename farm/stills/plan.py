"""Which files a batch reads and where each result goes. No two results share a name."""

import math
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from farm.errors import FarmError, InputError
from farm.media.names import IMAGE_NAME
from farm.media.stamp import read_stamp

STANDARD_STREAM = "-"


class Job(NamedTuple):
    """Strings, not Paths, which take several times the memory in a long batch."""

    source: str
    target: str
    problem: str | None = None  # why it cannot be done


class Outcome(NamedTuple):
    """How a job ended."""

    job: Job
    colors: int = 0
    mse: float = 0
    size: int = 0
    source_size: int = 0
    resumed: bool = False
    skipped: str | None = None  # why it was not written
    error: FarmError | None = None
    content: bytes = b""  # only for standard output

    @property
    def psnr(self) -> float:
        """In dB. `mse` is summed over the three channels."""
        return 10 * math.log10(3 * 255**2 / self.mse) if self.mse else math.inf


def names_one_file(inputs: Sequence[str], output: str | None) -> bool:
    """Whether `output` is the result's own name rather than a folder for results."""
    if output is None or len(inputs) > 1 or _is_folder(inputs[0]):
        return False
    return not (output.endswith(os.sep) or _is_folder(output))


def plan_jobs(inputs: Sequence[str], output: str | None, kind: str) -> list[Job]:
    """One job for each image of `inputs`. `kind` is png or gif."""
    if output == "":
        raise InputError("the output's name is empty")
    if inputs[0] == STANDARD_STREAM and output is None:
        output = STANDARD_STREAM
    if output and names_one_file(inputs, output):
        return [_named_job(inputs[0], output)]
    if STANDARD_STREAM in (*inputs, output):
        raise InputError("standard input and output (-) carry one image, to or from one file")
    if output and Path(output).exists() and not _is_folder(output):
        raise InputError(f"{output} is a file, but these inputs need a folder to go to")
    jobs = [job for name in inputs for job in _jobs_of(name, output, kind)]
    return _without_collisions(jobs) if len(jobs) > 1 else jobs


def _is_folder(name: str) -> bool:
    return name != STANDARD_STREAM and os.path.isdir(name)  # noqa: PTH112  Path's may raise.


def _named_job(source: str, target: str) -> Job:
    try:
        if source != STANDARD_STREAM:
            os.stat(source)  # noqa: PTH116  Path would take "" for this folder.
    except OSError as error:
        return Job(source, target, f"cannot read {source}: {error.strerror}")
    return Job(source, target)


def _jobs_of(name: str, output: str | None, kind: str) -> Iterator[Job]:
    def target(source: Path, inner: Path) -> str:
        if output is None:
            return str(source.parent / f"{source.stem}-farm.{kind}")
        return str(output / inner / f"{source.stem}.{kind}")

    if not _is_folder(name):
        yield _named_job(name, target(Path(name), Path()))
        return
    unreadable: list[OSError] = []
    results = output and Path(output).resolve()
    found = False
    for folder, folders, files in os.walk(name, onerror=unreadable.append):
        here = Path(folder)
        folders[:] = sorted(f for f in folders if f[0] != "." and (here / f).resolve() != results)
        inner = here.relative_to(name)
        for file in sorted(files):
            if IMAGE_NAME.fullmatch(file) and (output or not _is_default_output(here / file)):
                found = True
                yield Job(str(here / file), target(here / file, inner))
    for error in unreadable:
        yield Job(error.filename, "", f"cannot read {error.filename}: {error.strerror}")
    if not (found or unreadable):
        yield Job(name, "", f"{name} holds no images")


def _is_default_output(path: Path) -> bool:
    return path.stem.endswith("-farm") and read_stamp(path) is not None


def _without_collisions(jobs: list[Job]) -> list[Job]:
    """Drop repeated inputs and earlier results, and mark the jobs that would lose data."""
    real_folder = cache(os.path.realpath)  # Each look-up is slow on a cluster's file system.
    by_files = {
        (_identity(j.source, real_folder), _identity(j.target, real_folder)): j for j in jobs
    }
    written = {target for source, target in by_files if source != target}
    kept = {
        (source, target): job
        for (source, target), job in by_files.items()
        if not (source in written and read_stamp(Path(source)))
    }
    inputs_at_risk = {source for source, _ in kept if source in written}
    first_writers: dict[str, tuple[str, str]] = {}
    for files, job in kept.items():
        source, target = files
        if job.problem:
            continue
        if (first := first_writers.setdefault(target, files)) != files:
            kept[first], kept[files] = _colliding(kept[first], job), _colliding(job, kept[first])
        elif target in inputs_at_risk and target != source:
            problem = f"the output of {job.source} would replace the input {job.target}"
            kept[files] = job._replace(problem=problem)
    return list(kept.values())


def _colliding(job: Job, rival: Job) -> Job:
    problem = f"{job.source} and {rival.source} would both be written to {job.target}"
    return job._replace(problem=f"{problem}; rename one, or convert them apart")


def _identity(name: str, real_folder: Callable[[str], str]) -> str:
    """The same text for all names of one file."""
    folder, file = os.path.split(name)
    is_link = os.path.islink(name)  # noqa: PTH114  Path's may raise.
    real = os.path.realpath(name) if is_link else f"{real_folder(folder).rstrip('/')}/{file}"
    return real.casefold() if sys.platform == "darwin" else real

"""The settings of the papers' methods. The defaults are the papers' own."""

from dataclasses import dataclass
from typing import Literal, get_args

from farm.errors import InputError, check_whole
from farm.model.workload import Phase, Workload
from farm.papers.costs import paper_workload

Merge = Literal["proximity", "statistical", "weighted"]
SomStart = Literal["minvar", "threshold", "cube", "pixels"]

MAX_BATCHES = 16_384
MAX_SAMPLES = 100_000_000
MAX_PASSES = 1000
MAX_STEPS = 5_000_000_000


@dataclass(frozen=True)
class TwoLayerSettings:
    batches: int = 16
    batch_size: int = 1000
    colors: int = 256
    passes: int = 4
    merge_passes: int = 6
    merge: Merge = "proximity"
    seed: int = 0
    as_printed: bool = False  # the paper's text to the letter, without the repairs

    def __post_init__(self) -> None:
        check_whole("batches", self.batches, 1, MAX_BATCHES)
        check_whole("batch size", self.batch_size, 1, MAX_SAMPLES)
        check_whole("batches times batch size", self.samples, 1, MAX_SAMPLES)
        check_whole("colors", self.colors, 2, 256)
        check_whole("passes", self.passes, 1, MAX_PASSES)
        check_whole("merge passes", self.merge_passes, 1, MAX_PASSES)
        check_whole("training pixels times passes", self.samples * self.passes, 1, MAX_STEPS)
        _check_choice("merge", self.merge, get_args(Merge))

    @property
    def samples(self) -> int:
        return self.batches * self.batch_size

    def workload(self, width: int, height: int, merge: tuple[Phase, ...] = ()) -> Workload:
        sizes = self.batches, self.batch_size, self.colors, self.passes, self.merge_passes
        return paper_workload(width, height, *sizes, merge)


@dataclass(frozen=True)
class SomSettings:
    start: SomStart = "minvar"
    samples: int = 25_600
    radius: int = 1  # the paper's v0
    shrink: float = 2.0  # its v^(0): the winner learns alone after 1 / shrink of the samples

    def __post_init__(self) -> None:
        _check_choice("start", self.start, get_args(SomStart))
        check_whole("samples", self.samples, 1, MAX_SAMPLES)
        check_whole("radius", self.radius, 0, 255)
        if not 1 <= self.shrink <= MAX_SAMPLES:
            raise InputError(f"shrink must be from 1 to {MAX_SAMPLES:,}, not {self.shrink}")


def _check_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")

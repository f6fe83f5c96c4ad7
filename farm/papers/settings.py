"""The settings of the papers' methods: their defaults, which are the papers' own, and limits."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from farm.errors import InputError, check_whole

Merge = Literal["proximity", "statistical", "weighted"]
SomStart = Literal["minvar", "threshold", "cube", "pixels"]

MAX_SAMPLES = 100_000_000
MAX_STEPS = 5_000_000_000


class Size(NamedTuple):
    """One number of the two-layer LVQ. The model accepts jobs that are too large to run."""

    default: int
    lowest: int
    highest_run: int
    highest_modelled: int


SIZES = {
    "batches": Size(16, 1, 16_384, 100_000_000),
    "batch_size": Size(1000, 1, MAX_SAMPLES, MAX_SAMPLES),
    "colors": Size(256, 2, 256, 256),
    "passes": Size(4, 1, 1000, 10_000),
    "merge_passes": Size(6, 1, 1000, 10_000),
}
SIDE, MAX_SIDE = 256, 1_000_000  # of the paper's image, and of a modelled one
PAPER_DEFAULTS = {key: size.default for key, size in SIZES.items()} | {
    "width": SIDE,
    "height": SIDE,
}


@dataclass(frozen=True)
class TwoLayerSettings:
    batches: int = PAPER_DEFAULTS["batches"]
    batch_size: int = PAPER_DEFAULTS["batch_size"]
    colors: int = PAPER_DEFAULTS["colors"]
    passes: int = PAPER_DEFAULTS["passes"]
    merge_passes: int = PAPER_DEFAULTS["merge_passes"]
    merge: Merge = "proximity"
    seed: int = 0
    as_printed: bool = False  # the paper's text to the letter, without the repairs

    def __post_init__(self) -> None:
        for key, size in SIZES.items():
            check_whole(key.replace("_", " "), getattr(self, key), size.lowest, size.highest_run)
        check_whole("batches times batch size", self.samples, 1, MAX_SAMPLES)
        check_whole("training pixels times passes", self.samples * self.passes, 1, MAX_STEPS)
        _check_choice("merge", self.merge, get_args(Merge))

    @property
    def samples(self) -> int:
        return self.batches * self.batch_size

    @property
    def sizes(self) -> dict[str, int]:
        return {key: getattr(self, key) for key in SIZES}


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

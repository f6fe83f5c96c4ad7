"""Task times that vary at random, and the order in which tasks are handed out."""

import math
from dataclasses import dataclass

from farm.errors import InputError
from farm.model import keys, units

DISTRIBUTIONS = ("fixed", "exponential", "lognormal", "gamma", "uniform")
# Times spread evenly from zero to twice their mean vary this much.
WIDEST_UNIFORM = 1 / math.sqrt(3)
MAX_CV = 100
MAX_REPEATS = 100_000


@dataclass(frozen=True)
class Variation:
    """Each task's time is multiplied by a draw whose mean is 1 and whose deviation is `cv`."""

    distribution: str = "fixed"
    cv: float = 0.0
    repeats: int = 1
    seed: int = 0
    longest_first: bool = False

    def __post_init__(self) -> None:
        name, cv = self.distribution, self.cv
        if own := {"fixed": "0", "exponential": "1"}.get(name):
            if cv != float(own):
                raise InputError(f"cv: {name} times have a cv of {own}; use gamma or lognormal")
        elif cv > (most := WIDEST_UNIFORM if name == "uniform" else MAX_CV):
            raise InputError(f"cv: must be at most {most:.3g} for {name} times, not {cv:g}")


def usual_cv(distribution: str) -> float:
    return {"fixed": 0.0, "uniform": WIDEST_UNIFORM}.get(distribution, 1.0)


VARIATION_KEYS: dict[str, keys.Parser] = {
    "distribution": keys.one_of(*DISTRIBUTIONS),
    "cv": units.number,
    "repeats": units.whole(1, MAX_REPEATS),
    "seed": units.whole(0, 2**53),
    "longest_first": keys.yes_or_no,
}

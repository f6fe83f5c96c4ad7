"""The farms of the `networks` suite. Each is sized to last a second or two on its network."""

import random
from dataclasses import dataclass

import farm

EMPTY_S = 1e-6  # about what a task takes that does nothing


@dataclass(frozen=True)
class Case:
    name: str
    bound: str  # what it was designed to be bound by
    seconds: list[float]
    send: list[int]
    receive: list[int]
    shared: int = 0
    master_seconds: float = 0.0  # to make each item
    schedule: str = "auto"

    @property
    def task_bytes(self) -> int:
        return sum(self.send) + sum(self.receive)

    def workload(self) -> farm.Workload:
        tasks = {"seconds": self.seconds, "send": self.send, "receive": self.receive}
        phase = farm.Farm(self.name, tasks, self.shared, self.master_seconds, self.schedule)
        return farm.Workload(self.name, (phase,))


def cases(workers: int, bandwidth: float, seed: int = 0) -> list[Case]:
    """`bandwidth` is a link's nominal bytes per second, and only sets the sizes of the farms."""
    draw = random.Random(seed)

    def case(name, bound, count, seconds, send=100, receive=100, **others):
        columns = (
            [value() if callable(value) else value for _ in range(int(count))]
            for value in (seconds, send, receive)
        )
        return Case(name, bound, *columns, **others)

    def filling(size):
        """The messages of `size` that fill a link for a second and a half."""
        return 1.5 * bandwidth / size

    def lognormal(middle, sigma, kind=float):
        return lambda: kind(middle * min(draw.lognormvariate(0, sigma), 12))

    share = int(bandwidth / workers)  # A message of this size to each worker takes a second.
    dear_last = iter([EMPTY_S] * 2000 + [0.2] * 5 * workers)
    return [
        case("3 rounds of 0.5 s", "compute", 3 * workers, 0.5, 1000, 1000),
        case("tasks of 50 ms", "compute", 25 * workers, 0.05, 1000, 200),
        case("tasks of 5 ms", "compute", 250 * workers, 0.005, 20, 20),
        case("a last round of one", "compute", 2 * workers + 1, 0.45, 10_000, 10_000),
        case("sends of 300 kB", "sends", filling(300_000), 0.1, 300_000),
        case("sends of 40 kB", "sends", filling(40_000), 0.02, 40_000),
        case("sends of 3 kB", "sends", filling(3000), 0.001, 3000, 10),
        case("results of 300 kB", "results", filling(300_000), 0.1, 100, 300_000),
        case("results of 40 kB", "results", filling(40_000), 0.02, 100, 40_000),
        case("results of 3 kB", "results", filling(3000), 0.001, 10, 3000),
        case("200 kB each way", "both", filling(200_000), 0.05, 200_000, 200_000),
        case("20 kB each way", "both", filling(20_000), 0.01, 20_000, 20_000),
        case("links as slow as tasks", "both", 4 * workers, 0.25, share // 4, share // 4),
        case("one round", "both", workers, 0.4, share, share // 2),
        case("items take 5 ms", "the master", 300, 0.02, master_seconds=0.005),
        case("items take 0.5 ms", "the master", 3000, 0.001, master_seconds=0.0005),
        case("a message per empty task", "the master", 8000, EMPTY_S, 0, 0, schedule="dynamic"),
        case("lognormal times", "uneven tasks", 10 * workers, lognormal(0.07, 1), 2000, 2000),
        case("uneven sizes", "uneven tasks", filling(90_000), 0.1, lognormal(50_000, 1, int), 5000),
        case("cheap, then dear", "uneven tasks", 2000 + 5 * workers, lambda: next(dear_last), 20),
        case("static", "uneven tasks", 10 * workers, lognormal(0.06, 1), schedule="static"),
        case("factoring", "uneven tasks", 30 * workers, lognormal(0.03, 1), schedule="factoring"),
        case("shares 800 kB", "shared data", workers, 0.01, shared=800_000),
        case("shares 100 kB", "shared data", 4 * workers, 0.2, 5000, 5000, shared=100_000),
        case("shares 2 MB with 4", "shared data", 4, 0.3, shared=2_000_000),
    ]

"""The master's side of a run on real ranks, and the pool that it offers to a real job."""

import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from farm.errors import FarmError
from farm.studies.emulation.dispatch import Stage
from farm.studies.emulation.doorbell import new_doorbell
from farm.studies.emulation.master import Master
from farm.studies.emulation.messages import MASTER, Order
from farm.studies.emulation.processor import Log, State
from farm.studies.emulation.ranks import STATE_INTERVAL_S, Endpoint, Setup, Tag, follow

Job = Callable[[Any], Any]
"""A function of a pool. Its k-th call of `map` is the k-th farm phase, with one item per task."""

Watch = Callable[[str, float, list[State]], None]
"""Is shown the phase, the modelled time and the state of each node."""


class Ranks(Protocol):
    def on_every_rank(self, function: Callable[[Any], Any]) -> Any: ...


@dataclass(frozen=True)
class Record:
    """What the ranks did. The end of each stage is given by its time stamp and by the clock."""

    result: Any
    ends: list[float]
    wall_ends: list[float]
    logs: list[Log]


@dataclass
class Leader:
    """Runs the stages on all ranks: with a job's real tasks or, without a job, sleeping ones."""

    setup: Setup
    stages: Sequence[Stage]
    workers: int
    job: Job | None = None
    watch: Watch | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        # The other ranks get their own part, and none of the job's data.
        return partial, (follow, self.setup)

    def __call__(self, comm: Any) -> Record:
        machine = self.setup.machine
        self._endpoint = Endpoint(comm, self.setup.scale)
        self._master = Master(machine, True)
        self._left = deque(self.stages)
        self._ends: list[float] = []
        self._wall_ends: list[float] = []
        self._states = [State("idle", 0, 0, 0)] * len(machine.parents)
        self._show_at = 0.0
        with ExitStack() as ending:
            ending.callback(self._tell_all, Tag.STOP)
            bells = [ending.enter_context(new_doorbell()), *self._gather(Tag.READY)]
            self._endpoint.connect(bells)
            self._endpoint.start_clock()
            self._tell_all(Tag.START, bells)
            result = self.job(self) if self.job else None
            while self._left:
                if self.job and self._left[0].kind == "farm":
                    raise FarmError(f"the job never ran its phase {self._left[0].name!r}")
                self._run_stage(None)
            self._tell_all(Tag.LOG)
            logs = [self._master.log, *self._gather(Tag.LOG)]
        return Record(result, self._ends, self._wall_ends, logs)

    def map(self, task: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        """Run the stages up to the next farm, and then the farm itself."""
        items, function, broadcast = list(items), pickle.dumps(task, protocol=5), False
        while self._left and self._left[0].kind != "farm":
            broadcast |= self._left[0].kind == "broadcast"
            self._run_stage(lambda _: function)
        if not self._left or len(self._left[0].tasks) != len(items):
            raise FarmError(f"the job's {len(items)} tasks are not a phase of its workload")

        def pack(order: Order) -> bytes:
            chunk = items[order.task : order.task + order.tasks]
            return pickle.dumps((b"" if broadcast else function, chunk), protocol=5)

        self._run_stage(pack)
        results = sorted(self._master.results.items())
        return (result for _, data in results for result in pickle.loads(data))

    def _run_stage(self, data: Callable[[Order], bytes] | None) -> None:
        stage, master, endpoint = self._left.popleft(), self._master, self._endpoint
        master.begin(stage, data)
        while True:
            for source, tag, body in endpoint.step(master):
                if tag == Tag.STATE:
                    self._states[source] = body
            if master.finished(now := endpoint.now()):
                break
            if self.watch and endpoint.wall() >= self._show_at:
                self._show_at = endpoint.wall() + STATE_INTERVAL_S
                self._states[MASTER] = master.state(now)
                self.watch(stage.name, now, self._states)
            endpoint.nap(master.due())
        self._ends.append(master.clock)
        self._wall_ends.append(endpoint.wall())

    def _tell_all(self, tag: Tag, body: Any = None) -> None:
        for rank in range(1, len(self._states)):
            self._endpoint.send(rank, tag, body)

    def _gather(self, wanted: Tag) -> list[Any]:
        bodies: dict[int, Any] = {}
        while len(bodies) < len(self._states) - 1:
            self._endpoint.nap()
            bodies |= {rank: body for rank, tag, body in self._endpoint.messages() if tag == wanted}
        return [bodies[rank] for rank in sorted(bodies)]

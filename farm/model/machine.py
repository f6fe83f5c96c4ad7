"""A topology as arrays, and the running of one phase on it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from farm.errors import FarmError, InputError
from farm.kernels.broadcast import BROADCAST, RELAY, run_broadcast
from farm.kernels.events import EVENT
from farm.kernels.farm_state import CHUNK, PACING, STATE, WANTING, WORKER
from farm.kernels.farming import run_farm
from farm.kernels.transport import new_traffic
from farm.model.steps import Step
from farm.model.timeline import BATCH, SPAN
from farm.model.topology import Topology
from farm.model.wiring import along_routes, link_nodes
from farm.pools import schedule

# Python regains control this often, in a few hundredths of a second, so that Ctrl-C works.
_STEPS_PER_CALL = 200_000
_MOST_CHUNKS_UNDER_AUTO = 2
_NO_SPANS = np.empty(0, SPAN)


@dataclass
class Stop:
    """Ends the simulations that other threads are running, which a signal does not reach."""

    requested: bool = False


@dataclass(frozen=True, eq=False)
class Outcome:
    """One phase's run. `tasks` and `busy` are for the master and each worker."""

    seconds: float
    messages: int
    tasks: np.ndarray
    busy: np.ndarray
    link_bytes: np.ndarray
    """(nodes, 2): down and up the link between each node and its parent."""
    chunks: int = 0
    failures: int = 0


class Machine:
    def __init__(self, topology: Topology, stop: Stop | None = None) -> None:
        self.topology, self.stop = topology, stop or Stop()
        self.nodes, self.children = link_nodes(topology)
        self.one_way = along_routes(topology.network, self.nodes["latency"])
        self.speeds = np.resize(np.array(topology.speeds, float), topology.workers)
        self.capacity = float(self.speeds.sum())

    def run(self, step: Step, seed: int | None = None) -> Outcome:
        """Run a phase from time 0. Workers fail only if there is a `seed` to draw failures from."""
        if step.along_tree:
            return self._broadcast(step)
        run = _FarmRun(self, step, seed, _NO_SPANS)
        while not run.advance():
            pass
        return run.outcome()

    def spans(self, step: Step, seed: int | None, start: float) -> Iterator[np.ndarray]:
        """Run a phase from `start`, and yield its spans in batches."""
        if step.along_tree:
            return
        run, ended = _FarmRun(self, step, seed, np.empty(BATCH, SPAN)), False
        while not ended:
            ended = run.advance()
            spans = run.take_spans()
            spans["start"] += start
            spans["end"] += start
            yield spans

    def link_busy(self, link_bytes: np.ndarray) -> np.ndarray:
        """For each node, how long the link to its parent was at one of its limits."""
        down, up = link_bytes.T
        one_way = np.maximum(down, up) * self.nodes["byte_time"]
        return np.maximum(one_way, (down + up) * self.nodes["duplex_byte_time"])

    def round_trip(self) -> float:
        """Of an empty message to the last worker, or 0 if that shares the master's computer."""
        topology = self.topology
        if topology.workers <= topology.workers_with_master:
            return 0.0
        return 2 * (float(self.one_way[topology.workers]) + topology.overhead)

    def idle_network(self, messages: int, timers: int) -> tuple[np.ndarray, ...]:
        """The last arguments of either kernel. The traffic record is the fifth."""
        channels, slots, traffic, *queue = new_traffic(len(self.nodes), messages, timers)
        settings, topology = traffic[0], self.topology
        settings["overhead"], settings["header"] = topology.overhead, topology.header
        settings["cut_through"] = topology.routing == "cut-through"
        return self.nodes, self.children, channels, slots, traffic, *queue

    def allow_steps(self, traffic: np.ndarray) -> None:
        if self.stop.requested:
            raise FarmError("the simulation was stopped")
        traffic["steps_left"] = _STEPS_PER_CALL

    def _broadcast(self, step: Step) -> Outcome:
        topology, group = self.topology, step.groups[0]
        network = self.idle_network(in_flight(step, topology), 2 * step.workers + 1)
        channels, _, traffic = network[2:5]
        settings, relays = np.zeros(1, BROADCAST), np.zeros(step.workers + 1, RELAY)
        settings["workers_per_node"] = topology.workers_per_node
        settings["workers_with_master"] = topology.workers_with_master
        settings["records"], settings["size"] = group["sends"], group["send"]
        while not run_broadcast(settings, relays, self.one_way, *network):
            self.allow_steps(traffic)
        tasks, busy = np.zeros((2, topology.workers + 1))
        busy[0] = settings["master_busy"][0]
        seconds, messages = float(settings["end"][0]), int(traffic["posted"][0])
        return Outcome(seconds, messages, tasks, busy, channels["bytes"].reshape(-1, 2))


def most_chunks(step: Step, topology: Topology) -> int:
    """How many chunks can be out at once."""
    depth = max(topology.prefetch, _MOST_CHUNKS_UNDER_AUTO if step.schedule == "auto" else 1)
    return min(step.tasks, step.workers * depth)


def in_flight(step: Step, topology: Topology) -> int:
    """A bound: every chunk that is out has all its messages of one direction under way."""
    per_chunk = step.longest_train + (step.schedule == "auto")  # One more hands tasks back.
    return min(step.most_messages, most_chunks(step, topology) * per_chunk)


class _FarmRun:
    """The state of one farm phase between calls of its kernel."""

    def __init__(self, machine: Machine, step: Step, seed: int | None, spans: np.ndarray) -> None:
        topology, count = machine.topology, machine.topology.workers
        self.machine, self.step, self.spans = machine, step, spans
        self.states = np.zeros(1, STATE)
        self.state = state = self.states[0]
        state["schedule"] = schedule.NAMES.index(step.schedule)
        state["wanted"] = 1 if step.schedule == "auto" else step.chunk
        state["prefetch"] = state["depth"] = topology.prefetch
        near = min(topology.workers_with_master, count) if step.paced else count
        state["first_paced_worker"] = near + 1
        state["round_trip"] = round_trip = machine.round_trip()
        state["master_seconds"], state["startup"] = step.master_seconds, topology.startup
        state["mtbf"], state["random"] = (math.inf, 0) if seed is None else (topology.mtbf, seed)
        state["remaining"], state["requests"] = step.tasks, count

        self.workers = workers = np.zeros(count + 1, WORKER)
        workers["speed"][1:], workers["one_way"] = machine.speeds, machine.one_way[: count + 1]
        workers["wanting_since"][1:] = workers["next"][:-1] = np.arange(1, count + 1)
        workers["next"][near] = 0
        self.wanting = np.array([(near > 0, near), ((near + 1) * (near < count), count)], WANTING)
        chunks = most_chunks(step, topology)
        self.chunks, self.returned = np.empty(chunks + 1, CHUNK), np.empty(4, EVENT)
        self.pacing = np.array([(schedule.pacing_window(0, math.inf, round_trip), 0)] * 2, PACING)
        self.network = machine.idle_network(in_flight(step, topology), 2 * chunks * step.paced)
        self.channels, _, self.traffic = self.network[2:5]

    def advance(self) -> bool:
        """Run for a moment, and say whether the phase has ended."""
        state = self.state
        self.machine.allow_steps(self.traffic)
        if state["returned"] == len(self.returned):
            self.returned = np.resize(self.returned, 2 * len(self.returned))
        finished = state["answered"] - state["failures"]
        if state["failures"] > 10_000 + 100 * finished + 20 * self.step.workers:
            raise InputError(
                f"with this mtbf almost every chunk of {self.step.name!r} is lost, and the job "
                "would not end; use shorter tasks or smaller chunks"
            )
        farm = self.states, self.step.groups, self.workers, self.chunks, self.returned
        return run_farm(*farm, self.wanting, self.pacing, self.spans, *self.network)

    def take_spans(self) -> np.ndarray:
        count, self.state["spans"] = self.state["spans"], 0
        return self.spans[:count].copy()

    def outcome(self) -> Outcome:
        return Outcome(
            float(max(self.traffic["now"][0], self.workers["free"][0])),
            int(self.traffic["posted"][0]),
            self.workers["tasks"],
            self.workers["busy"],
            self.channels["bytes"].reshape(-1, 2),
            int(self.state["answered"]),
            int(self.state["failures"]),
        )

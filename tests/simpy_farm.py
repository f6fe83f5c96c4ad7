"""The model written plainly in SimPy: an oracle for the compiled event loop, and its peer."""

import math
from collections import Counter, deque
from dataclasses import dataclass

import simpy

from farm.model.workload import Broadcast, Serial, Tasks
from farm.pools import schedule as rules


def published_sizes(schedule, total, workers, least):
    """Chunk sizes as their authors define them, written apart from the product's schedule."""
    left, first = total, max(least, math.ceil(total / 2 / workers))
    step = (first - least) // max(1, math.ceil(2 * total / (first + least)) - 1)
    for number in range(total):
        if number % workers == 0:
            factor = math.ceil(left / 2 / workers)
        size = {
            "dynamic": least,
            "static": len(range(number, total, workers)),
            "guided": math.ceil(left / workers),
            "factoring": factor,
            "trapezoid": first - number * step,
        }[schedule]
        yield (size := min(left, max(size, least)))
        left -= size


@dataclass
class Chunk:
    worker: int
    first: int
    tasks: list
    left_at: float = 0
    done: int = 0
    seconds: float = 0
    split: bool = False

    @property
    def send(self):
        return sum(task.send for task in self.tasks)

    @property
    def receive(self):
        return sum(task.receive for task in self.tasks[: self.done])


class Link:
    def __init__(self, env, topology, listed, local):
        self.bandwidth = (listed and listed.bandwidth) or topology.bandwidth
        self.latency = topology.latency if not listed or listed.latency is None else listed.latency
        self.directions = {"down": simpy.Resource(env), "up": simpy.Resource(env)}
        self.duplex = self.turn = None
        if local:
            self.bandwidth, self.latency = topology.local_bandwidth, topology.local_latency
        elif topology.duplex < 2 * topology.bandwidth:
            self.duplex = self.bandwidth * topology.duplex / topology.bandwidth
            self.turn = simpy.Resource(env)


class SimpyFarm:
    def __init__(self, topology):
        self.env, self.topology = simpy.Environment(), topology
        network = topology.network
        links = {
            node: Link(self.env, topology, network.listed_link(node), network.local[node])
            for node in range(1, len(network.names))
        }
        self.workers = range(1, topology.workers + 1)
        self.upward = {0: []}
        for worker in self.workers:
            node, self.upward[worker] = worker, []
            while node:
                self.upward[worker].append(links[node])
                node = network.parent[node]
        self.inbox = {node: simpy.Store(self.env) for node in (0, *self.workers)}
        self.phase_ends, self.computed, self.routes = [], [], {}
        self.auto = topology.schedule == "auto"
        last_is_remote = topology.workers > topology.workers_with_master
        self.round_trip = 2 * (self.latency(0, topology.workers) + topology.overhead)
        self.round_trip *= last_is_remote
        self.slice = rules.slice_seconds(self.round_trip)

    def run(self, workload):
        """The time of the end. `computed` gets (start, end, worker) for every chunk."""
        for worker in self.workers:
            self.env.process(self.worker(worker))
        self.env.run(self.env.process(self.master(workload)))
        return self.env.now

    def master(self, workload):
        for phase in workload.phases:
            if isinstance(phase, Serial):
                yield self.env.timeout(self.seconds(phase))
            elif isinstance(phase, Broadcast):
                yield from self.broadcast(Tasks(send=phase.size, send_records=phase.records))
            else:
                tasks = [tasks for tasks in phase.tasks for _ in range(tasks.count)]
                yield from self.farm(tasks, phase.master_seconds)
            self.phase_ends.append(self.env.now)

    def broadcast(self, data):
        topology, arrived = self.topology, {worker: self.env.event() for worker in self.workers}
        beside, per_node = topology.workers_with_master, topology.workers_per_node
        remote = self.workers[beside:]
        nodes = [[0, *self.workers[:beside]]]
        nodes += [remote[first : first + per_node] for first in range(0, len(remote), per_node)]

        def relay(place):
            sender, *neighbours = nodes[place]
            if sender:
                yield arrived[sender]
            steps = [1 << power for power in range(place.bit_length(), 20)]
            children = [nodes[place + step][0] for step in steps if place + step < len(nodes)]
            for goal in children + neighbours:
                yield from self.send(sender, goal, [data], arrived[goal].succeed)
                yield arrived[goal]
                yield self.env.timeout(self.latency(sender, goal))

        if topology.broadcast == "tree":
            for place in range(len(nodes)):
                self.env.process(relay(place))
        else:
            for worker in self.workers:
                yield from self.send(0, worker, [data], arrived[worker].succeed)
        yield self.env.all_of(arrived.values())

    def farm(self, tasks, master_seconds):
        topology, workers, total = self.topology, len(self.workers), len(tasks)
        sizes = published_sizes(topology.schedule, total, workers, topology.chunk or 1)
        ranges, remaining, unfinished = [range(total)], total, total
        wanting, held = deque(self.workers), Counter()
        wanted, depth, owed = 1, topology.prefetch, 0
        self.window = dict.fromkeys(("down", "up"), rules.pacing_window(0, 9e9, self.round_trip))
        self.under_way, self.announced = Counter(), deque()
        while True:
            blocked = False
            while ranges:
                ready = (w for w in wanting if not blocked or w <= topology.workers_with_master)
                if not (worker := next(ready, 0)):
                    break
                if held[worker] < depth:
                    if self.auto:
                        size = rules.chunk_size(rules.AUTO, wanted, total, remaining, workers, 0)
                    taken = ranges[0][: size if self.auto else next(sizes)]
                    chunk = Chunk(
                        worker, taken.start, tasks[taken.start : taken.stop], self.env.now
                    )
                    if self.is_paced(worker, chunk.send):
                        if self.under_way["down"] >= self.window["down"]:
                            blocked = True
                            continue
                        self.under_way["down"] += 1
                    ranges[:1] = filter(None, [ranges[0][len(taken) :]])
                    remaining -= len(taken)
                    held[worker] += 1
                    blocked = False
                    yield from self.send(0, worker, chunk.tasks, lambda c=chunk: self.arrive(c))
                wanting.remove(worker)
                if held[worker] < depth:
                    wanting.append(worker)
            if owed:
                yield self.env.timeout(owed)
                owed = 0
            if not unfinished:
                return
            kind, chunk, delivery = yield self.inbox[0].get()
            yield self.env.timeout(topology.overhead)
            if kind == "acknowledgement":
                self.note_delivery("down", delivery)
            elif kind != "part":
                back = range(chunk.first + chunk.done, chunk.first + len(chunk.tasks))
                if back and not chunk.split:
                    ranges = sorted([*ranges, back], key=lambda tasks: tasks.start)
                    remaining += len(back)
                if kind == "stuck":
                    wanted, chunk.split = 1, True
                    continue
                unfinished, owed = unfinished - chunk.done, chunk.done * master_seconds
                if self.auto:
                    send = chunk.send
                    if chunk.split:
                        send, back = send * chunk.done / len(chunk.tasks), ()
                    measured = chunk.seconds, max(send, chunk.receive)
                    wanted = rules.auto_size(wanted, chunk.done, len(back), *measured, self.slice)
                    depth = rules.prefetch(*measured, self.round_trip, remaining, workers)
                    depth = max(depth, topology.prefetch)
                held[chunk.worker] -= 1
                if held[chunk.worker] < depth and chunk.worker not in wanting:
                    wanting.append(chunk.worker)

    def send(self, source, goal, tasks, on_arrival):
        count = self.messages(max(task.send_records for task in tasks))
        size = sum(task.send for task in tasks) / count
        for number in range(1, count + 1):
            yield self.env.timeout(self.topology.overhead)
            self.post(source, goal, size, on_arrival if number == count else lambda: None)

    def arrive(self, chunk):
        if self.is_paced(chunk.worker, chunk.send):
            way_back = self.latency(0, chunk.worker)
            message = "acknowledgement", chunk, self.env.now + way_back - chunk.left_at
            self.after(way_back, lambda: self.inbox[0].put(message))
        self.inbox[chunk.worker].put(chunk)

    def worker(self, worker):
        speed = self.topology.speeds[(worker - 1) % len(self.topology.speeds)]
        while True:
            chunk = yield self.inbox[worker].get()
            for task in chunk.tasks:
                chunk.seconds += self.seconds(task) / speed
                chunk.done += 1
                if self.auto and chunk.seconds > rules.HAND_BACK_SLICES * self.slice:
                    break
            start, stuck = self.env.now, rules.STUCK_SLICES * self.slice
            if chunk.done < len(chunk.tasks) and chunk.seconds > stuck:
                self.after(stuck, lambda c=chunk: self.hand_back(c))
            yield self.env.timeout(chunk.seconds)
            self.computed.append((start, self.env.now, worker))
            if self.is_paced(worker, chunk.receive):
                self.after(self.latency(0, worker), lambda c=chunk: self.admit_results(c))
            else:
                self.answer(chunk)

    def hand_back(self, chunk):
        self.post(chunk.worker, 0, 0, lambda: self.inbox[0].put(("stuck", chunk, None)))

    def admit_results(self, *announced):
        self.announced += announced
        while self.announced and self.under_way["up"] < self.window["up"]:
            chunk = self.announced.popleft()
            chunk.left_at = self.env.now
            self.under_way["up"] += 1
            self.after(self.latency(0, chunk.worker), lambda c=chunk: self.answer(c))

    def answer(self, chunk):
        def arrive_whole():
            self.inbox[0].put(("answer", chunk, None))
            if self.is_paced(chunk.worker, chunk.receive):
                self.note_delivery("up", self.env.now - chunk.left_at)
                self.admit_results()

        count = self.messages(max(task.receive_records for task in chunk.tasks[: chunk.done]))
        for arrive in [lambda: self.inbox[0].put(("part", chunk, None))] * (count - 1):
            self.post(chunk.worker, 0, chunk.receive / count, arrive)
        self.post(chunk.worker, 0, chunk.receive / count, arrive_whole)

    def is_paced(self, worker, size):
        return (
            self.auto and worker > self.topology.workers_with_master and size >= rules.LARGE_BYTES
        )

    def note_delivery(self, way, seconds):
        self.under_way[way] -= 1
        self.window[way] = rules.pacing_window(self.window[way], seconds, self.round_trip)

    def after(self, seconds, action):
        self.env.timeout(seconds).callbacks.append(lambda _: action())

    def route(self, source, goal):
        if (source, goal) not in self.routes:
            up, down = self.upward[source], self.upward[goal]
            self.routes[source, goal] = [(link, "up") for link in up if link not in down] + [
                (link, "down") for link in reversed(down) if link not in up
            ]
        return self.routes[source, goal]

    def latency(self, source, goal):
        return sum(link.latency for link, _ in self.route(source, goal))

    def post(self, source, goal, size, on_arrival):
        route, size = self.route(source, goal), size + self.topology.header
        self.env.process(self.hop(0, self.env.now, route, size, on_arrival))

    def hop(self, wait, whole_at, route, size, on_arrival):
        """Carry a message over the first link of `route`; it is all here at `whole_at`."""
        env, (link, direction) = self.env, route[0]
        if wait:
            yield env.timeout(wait)
        cutting = self.topology.routing == "cut-through" and len(route) > 1
        with link.directions[direction].request() as request:
            yield request
            if link.turn:
                turn = link.turn.request()
                yield turn
                self.after(size / link.duplex, lambda: link.turn.release(turn))
            lasts = max(size / link.bandwidth, whole_at - env.now)
            onward = (env.now + lasts + link.latency, route[1:], size, on_arrival)
            if cutting:
                env.process(self.hop(self.topology.header / link.bandwidth + link.latency, *onward))
            yield env.timeout(lasts)
        if len(route) == 1:
            yield env.timeout(link.latency)
            on_arrival()
        elif not cutting:
            env.process(self.hop(link.latency, *onward))

    def messages(self, records):
        return records if self.topology.messages == "record" else 1

    def seconds(self, work):
        return work.operations * (self.topology.operation_time or 0) + work.seconds

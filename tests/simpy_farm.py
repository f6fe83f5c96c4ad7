"""The model written plainly in SimPy: an oracle for the compiled event loop, and its peer."""

import simpy

from farm.model.workload import Broadcast, Serial, Tasks


class Link:
    def __init__(self, env, topology, listed):
        self.bandwidth = (listed and listed.bandwidth) or topology.bandwidth
        self.latency = topology.latency if not listed or listed.latency is None else listed.latency
        self.directions = {"down": simpy.Resource(env), "up": simpy.Resource(env)}
        self.duplex = self.turn = None
        if topology.duplex < 2 * topology.bandwidth:
            self.duplex = self.bandwidth * topology.duplex / topology.bandwidth
            self.turn = simpy.Resource(env)


class SimpyFarm:
    def __init__(self, topology):
        self.env, self.topology = simpy.Environment(), topology
        network = topology.network
        links = {
            node: Link(self.env, topology, network.listed_link(node))
            for node in range(1, len(network.names))
        }
        self.workers = range(1, topology.workers + 1)
        self.routes = {}
        for worker in self.workers:
            node, upward = worker, []
            while node:
                upward.append(links[node])
                node = network.parent[node]
            self.routes[worker] = {"up": upward, "down": upward[::-1]}
        self.inbox = {node: simpy.Store(self.env) for node in (0, *self.workers)}
        self.phase_ends, self.computed = [], []

    def run(self, workload):
        """The time of the end. `computed` gets (start, end, worker) for every task."""
        for worker in self.workers:
            self.env.process(self.worker(worker))
        self.env.run(self.env.process(self.master(workload)))
        return self.env.now

    def master(self, workload):
        for phase in workload.phases:
            if isinstance(phase, Serial):
                yield self.env.timeout(self.seconds(phase))
            elif isinstance(phase, Broadcast):
                copy = Tasks(send=phase.size, send_records=phase.records)
                deliveries = simpy.Store(self.env)
                for worker in self.workers:
                    yield from self.send(worker, copy, deliveries)
                for _ in range(len(self.workers) * self.messages(phase.records)):
                    yield deliveries.get()
            else:
                yield from self.farm([tasks for tasks in phase.tasks for _ in range(tasks.count)])
            self.phase_ends.append(self.env.now)

    def farm(self, tasks):
        unsent, unfinished = iter(tasks), len(tasks)
        for worker, task in zip([*self.workers] * self.topology.prefetch, unsent, strict=False):
            yield from self.send(worker, task, self.inbox[worker])
        while unfinished:
            worker, last = yield self.inbox[0].get()
            yield self.env.timeout(self.topology.overhead)
            if last:
                unfinished -= 1
                if task := next(unsent, None):
                    yield from self.send(worker, task, self.inbox[worker])

    def send(self, worker, task, inbox):
        count = self.messages(task.send_records)
        for number in range(1, count + 1):
            yield self.env.timeout(self.topology.overhead)
            self.post(worker, "down", task.send / count, inbox, (task, number == count))

    def worker(self, worker):
        speed = self.topology.speeds[(worker - 1) % len(self.topology.speeds)]
        while True:
            task, last = yield self.inbox[worker].get()
            if last:
                start = self.env.now
                yield self.env.timeout(self.seconds(task) / speed)
                self.computed.append((start, self.env.now, worker))
                count = self.messages(task.receive_records)
                for number in range(1, count + 1):
                    content = (worker, number == count)
                    self.post(worker, "up", task.receive / count, self.inbox[0], content)

    def post(self, worker, direction, size, inbox, content):
        route, size = self.routes[worker][direction], size + self.topology.header
        self.env.process(self.hop(0, self.env.now, route, direction, size, inbox, content))

    def hop(self, wait, whole_at, route, direction, size, inbox, content):
        """Carry a message over the first link of `route`; it is all here at `whole_at`."""
        env, link = self.env, route[0]
        if wait:
            yield env.timeout(wait)
        cutting = self.topology.routing == "cut-through" and len(route) > 1
        with link.directions[direction].request() as request:
            yield request
            if link.turn:
                turn = link.turn.request()
                yield turn
                env.timeout(size / link.duplex).callbacks.append(lambda _: link.turn.release(turn))
            lasts = max(size / link.bandwidth, whole_at - env.now)
            onward = (env.now + lasts + link.latency, route[1:], direction, size, inbox, content)
            if cutting:
                env.process(self.hop(self.topology.header / link.bandwidth + link.latency, *onward))
            yield env.timeout(lasts)
        if len(route) == 1:
            yield env.timeout(link.latency)
            inbox.put(content)
        elif not cutting:
            env.process(self.hop(link.latency, *onward))

    def messages(self, records):
        return records if self.topology.messages == "record" else 1

    def seconds(self, work):
        return work.operations * (self.topology.operation_time or 0) + work.seconds

"""A farm in SimGrid, for Debian's own Python: an independent check, and a peer.

It reads {"parent", "speeds", "latency", "bandwidth", "overhead", "tasks": [[seconds, send,
receive], ...]} from standard input, and prints the modelled time and the wall time. SimGrid shares
a busy link where the model queues, so the two agree only while no messages meet.
"""

import json
import sys
import time

import simgrid
from simgrid import this_actor

FLAGS = (
    "--cfg=network/model:CM02",
    "--cfg=network/crosstraffic:0",
    "--cfg=network/TCP-gamma:1e15",
    "--cfg=surf/precision:1e-12",
    "--log=root.thres:error",
)


def serve(number):
    """The master's dealings with one worker. A mailbox each lets results overtake one another."""
    orders, results = mailboxes(number)
    received = 0
    while True:
        with master:
            task = next(unsent, None)
            if busy := farm["overhead"] * (received + bool(task)):
                this_actor.sleep_for(busy)
        if not task:
            ends.append(simgrid.Engine.clock)
            return orders.put([], 1)
        orders.put(task, task[1])
        received = results.get()


def work(number):
    orders, results = mailboxes(number)
    while task := orders.get():
        this_actor.execute(task[0])
        results.put(1, task[2])


def mailboxes(number):
    return [simgrid.Mailbox.by_name(f"{kind}{number}") for kind in ("orders", "results")]


farm = json.load(sys.stdin)
engine = simgrid.Engine([sys.argv[0], *FLAGS])
zone = simgrid.NetZone.create_full_zone("farm")
hosts = [zone.create_host(str(n), speed).seal() for n, speed in enumerate([1.0, *farm["speeds"]])]
routes = {0: []}
for node in range(1, len(hosts)):
    link = zone.create_split_duplex_link(f"link{node}", farm["bandwidth"])
    link.set_latency(farm["latency"]).seal()
    hop = simgrid.LinkInRoute(link, simgrid.LinkInRoute.Direction.UP)
    routes[node] = [*routes[farm["parent"][node]], hop]
    zone.add_route(hosts[0].netpoint, hosts[node].netpoint, None, None, routes[node], True)
zone.seal()
master, unsent, ends = simgrid.Mutex(), iter(farm["tasks"]), []
for node in range(1, len(hosts)):
    simgrid.Actor.create(f"master{node}", hosts[0], serve, node)
    simgrid.Actor.create(f"worker{node}", hosts[node], work, node)
started = time.perf_counter()
engine.run()
print(json.dumps({"farm_s": max(ends), "wall_s": time.perf_counter() - started}))

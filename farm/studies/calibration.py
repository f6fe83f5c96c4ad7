"""Measures running ranks into a topology.

Messages go through the pool, so the figures are those that a farm meets: MPI's own costs with the
pool's pickling and polling.
"""

import time
from collections.abc import Callable
from functools import partial
from statistics import median

from farm.model.topology import Topology
from farm.pools.mpi import MpiPool

_ROUND_TRIPS = 200
_BURST = 32
_SMALLEST, _LARGEST = 1 << 12, 1 << 22
_LONG_ENOUGH_S = 0.25
_COMPUTE_S = 1.0


def measure_links(pool: MpiPool) -> Topology:
    """The pool's workers behind one switch, as seen between the master and the last of them.

    Launchers fill the master's node first, so the last rank is the one most likely to be remote.
    """
    pool.settle()
    worker = pool.workers - 1
    round_trip = _echo_time(pool, worker, 0, _ROUND_TRIPS)
    overhead = min(_overhead(pool, worker, round_trip), round_trip / 2)
    return Topology(
        name="calibrated",
        shape="switch",
        workers=pool.workers,
        routing="cut-through",
        messages="batch",
        overhead=overhead,
        latency=(round_trip - 2 * overhead) / 4,
        bandwidth=_bandwidth(pool, worker),
        origins={
            "shape": "assumed: all messages share the master's one link",
            "overhead": "measured: the master's time to send or receive an empty message",
            "latency": "measured: an empty round trip, less two overheads, over its four hops",
            "bandwidth": "measured: the extra bytes of a long message over its extra time",
        },
    )


def measure_operation(
    pool: MpiPool, workers: int, work: Callable[[], object], operations: float
) -> float:
    """The time of one operation, from `work` that is counted as `operations`.

    `workers` run it at once, as they do in a farm: a core is slower when its neighbours are busy.
    """
    task = partial(_mean_time, work)
    for seconds in (0.0, _COMPUTE_S):  # The first round loads the kernels.
        for worker in range(workers):
            pool.submit(worker, task, seconds)
        times = [pool.collect()[1] for _ in range(workers)]
    return median(times) / operations


def _mean_time(work: Callable[[], object], seconds: float) -> float:
    total, calls = _timed(work), 1
    while total < seconds:
        total, calls = total + _timed(work), calls + 1
    return total / calls


def _echo(payload: bytes) -> bytes:
    return payload


def _echo_time(pool: MpiPool, worker: int, size: int, repeats: int) -> float:
    payload = bytes(size)

    def round_trip() -> None:
        pool.submit(worker, _echo, payload)
        pool.collect()

    return median(_timed(round_trip) for _ in range(repeats))


def _overhead(pool: MpiPool, worker: int, round_trip: float) -> float:
    """The master's part alone: a burst of sends, then receives with nothing to wait for."""
    times = []
    for _ in range(15):
        sending = sum(_timed(partial(pool.submit, worker, _echo, b"")) for _ in range(_BURST))
        time.sleep(2 * _BURST * round_trip)
        times.append(sending + sum(_timed(pool.collect) for _ in range(_BURST)))
        _echo_time(pool, worker, 0, 2)  # Wakes the worker for the next burst.
    return median(times) / (2 * _BURST)


def _bandwidth(pool: MpiPool, worker: int) -> float:
    """A slope, so that neither a fixed cost nor a shaper's free burst counts."""
    size = _SMALLEST
    while (once := _echo_time(pool, worker, size, 1)) < _LONG_ENOUGH_S and size < _LARGEST:
        size *= 2
    repeats = 3 if once > _LONG_ENOUGH_S / 10 else 15
    short, long = (_echo_time(pool, worker, length, repeats) for length in (size // 4, size))
    # A link that is all latency shows no slope; then the whole time gives a lower bound.
    return 2 * (size - size // 4) / (long - short) if long > short else 2 * size / long


def _timed(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start

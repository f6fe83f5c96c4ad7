"""The calibrated model beside real farms, on hosts behind a switch. Needs root and iproute2.

Each network is calibrated by `farm calibrate`. Then `farm.imap` runs farms that the calibration
never saw, and the model predicts each from its description alone. Tasks sleep, so that two cores
can stand in for many. Run this file with arguments such as `4x4 20` for one layout and rate.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

import farm
from farm.cluster.launcher import find_mpiexec, library

sys.path.append(str(Path(__file__).parents[1]))

from harness import FARM, Options, table
from hosts import switched_hosts
from network_farms import EMPTY_S, Case, cases

# The ranks on each host. The master is the first rank of the first host.
LAYOUTS = {"16x1": [1] * 17, "4x4": [4] * 4, "8x4": [1] + [4] * 8}
RATES_MBIT = (20, 100)


def run(options: Options) -> None:
    if os.geteuid() != 0:
        print("networks: skipped, because only root can make network namespaces")
        return
    networks = [(layout, rate) for layout in LAYOUTS for rate in RATES_MBIT]
    summarise([row for each in networks[: 1 if options.quick else None] for row in compare(*each)])


def compare(layout: str, mbit: int, *names: str) -> list[dict[str, object]]:
    """Calibrate one network, and run and predict its farms: all of them, or those named."""
    ranks = LAYOUTS[layout]
    chosen = chosen_cases(layout, mbit, *names)
    with tempfile.TemporaryDirectory() as folder, switched_hosts(ranks, f"{mbit}mbit") as hosts:
        launch = hosts.launcher(find_mpiexec(), library().vendor)
        machine = Path(folder, "machine.toml")
        subprocess.run([*launch, *FARM, "calibrate", "-o", machine], check=True)
        before = hosts.bytes_carried()
        job = [*FARM, "python", __file__, "--on-ranks", layout, str(mbit), *names]
        measured = json.loads(subprocess.check_output([*launch, *job]))
        if hosts.bytes_carried() - before < sum(case.task_bytes for case in chosen) / 2:
            sys.exit("the messages did not cross the network")
        modelled = [farm.simulate(case.workload(), machine).farm_s for case in chosen]
    rows = [
        {"farm": case.name, "bound by": case.bound, "measured s": real, "modelled s": model}
        | {"error %": round(100 * (model / real - 1), 1)}
        for case, real, model in zip(chosen, measured, modelled, strict=True)
    ]
    table(f"{layout} at {mbit} Mbit/s", rows)
    summarise(rows)
    return rows


def summarise(rows: list[dict[str, object]]) -> None:
    errors = [abs(row["error %"]) for row in rows]
    print(f"{len(rows)} farms: median error {median(errors):.1f}%, worst {max(errors):.1f}%")


def chosen_cases(layout: str, mbit: int, *names: str) -> list[Case]:
    every = cases(sum(LAYOUTS[layout]) - 1, mbit * 1e6 / 8)
    return [case for case in every if not names or {case.name, case.bound} & set(names)]


def measure(case: Case) -> float:
    """The wall time of one real farm."""

    def items():
        for seconds, send, receive in zip(case.seconds, case.send, case.receive, strict=True):
            # Computing, not sleeping: a sleep's overshoot would add up over the tasks.
            until = time.perf_counter() + case.master_seconds
            while time.perf_counter() < until:
                pass
            yield seconds, bytes(send), receive

    source = items() if case.master_seconds else list(items())
    task = partial(work, os.urandom(case.shared))
    start = time.perf_counter()
    sizes = list(map(len, farm.imap(task, source, schedule=case.schedule)))
    seconds = time.perf_counter() - start
    assert sizes == case.receive
    return seconds


def work(shared: bytes, item: tuple[float, bytes, int]) -> bytes:
    seconds, _, receive = item
    if seconds > EMPTY_S:
        time.sleep(seconds)
    return bytes(receive)


if __name__ == "__main__":
    if sys.argv[1] == "--on-ranks":
        # The first call opens the connections, which is start-up and no part of any farm.
        farm.map(partial(work, bytes(20_000)), [(0.05, b"", 0)] * 64)
        farms = chosen_cases(sys.argv[2], int(sys.argv[3]), *sys.argv[4:])
        print(json.dumps([measure(case) for case in farms]))
    else:
        compare(sys.argv[1], int(sys.argv[2]), *sys.argv[3:])

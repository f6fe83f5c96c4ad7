"""Running the SimGrid farm, which needs Debian's Python and its python3-simgrid."""

import json
import subprocess
from pathlib import Path

SYSTEM_PYTHON = "/usr/bin/python3"


def has_simgrid():
    command = [SYSTEM_PYTHON, "-I", "-c", "import simgrid"]
    return Path(SYSTEM_PYTHON).exists() and not subprocess.call(command, stderr=subprocess.DEVNULL)


def run_simgrid(tasks, topology):
    """`farm_s` and `wall_s` of a farm of Tasks, on a topology whose nodes all work."""
    speeds = topology.speeds
    farm = {key: getattr(topology, key) for key in ("latency", "bandwidth", "overhead")} | {
        "parent": topology.network.parent.tolist(),
        "speeds": [speeds[worker % len(speeds)] for worker in range(topology.workers)],
        "tasks": [[t.seconds, int(t.send), int(t.receive)] for t in tasks for _ in range(t.count)],
    }
    command = [SYSTEM_PYTHON, "-I", Path(__file__).with_name("simgrid_farm.py")]
    return json.loads(subprocess.check_output(command, input=json.dumps(farm), text=True))

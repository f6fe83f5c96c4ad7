"""Two hosts on one machine, for MPI jobs that must really cross a network. Needs root and iproute2.

Each host is a network namespace of this process's making, with a host name of its own.
"""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

MASTER, WORKERS = "10.77.0.1", "10.77.0.2"


@dataclass(frozen=True)
class Hosts:
    master_space: str
    rsh: Path

    def launcher(self, mpiexec: str, vendor: str) -> list[str]:
        """The words that start one rank on the first host and two on the second."""
        # Left to itself, UCX would see one machine and use shared memory.
        words = ["ip", "netns", "exec", self.master_space, "env", "UCX_TLS=tcp,self", mpiexec]
        if vendor == "Open MPI":
            words += ["--allow-run-as-root", "--bind-to", "none", "--mca", "plm_rsh_agent"]
        else:
            words += ["-launcher", "rsh", "-iface", "wire", "-launcher-exec"]
        return [*words, str(self.rsh), "-host", f"{MASTER}:1,{WORKERS}:2", "-n", "3"]

    def bytes_carried(self) -> int:
        counters = json.loads(ip(f"-n {self.master_space} -json -stats link show wire"))[0]
        return counters["stats64"]["rx"]["bytes"] + counters["stats64"]["tx"]["bytes"]


@contextmanager
def two_hosts(shaper: str | None = None) -> Iterator[Hosts]:
    """Make the hosts and a link between them, with `shaper` as the queue discipline of each end."""
    spaces = {MASTER: f"farm-{os.getpid()}-master", WORKERS: f"farm-{os.getpid()}-workers"}
    near, far = spaces.values()
    with ExitStack() as cleanup:
        for space in spaces.values():
            ip(f"netns add {space}")
            cleanup.callback(ip, f"netns delete {space}")
        ip(f"link add wire netns {near} type veth peer name wire netns {far}")
        for address, space in spaces.items():
            ip(f"-n {space} address add {address}/24 dev wire")
            ip(f"-n {space} link set lo up")
            ip(f"-n {space} link set wire up")
            if shaper:
                ip(f"netns exec {space} tc qdisc add dev wire root {shaper}")
        while not all("state UP" in ip(f"-n {space} link show wire") for space in (near, far)):
            time.sleep(0.1)
        # Launchers start a remote host's ranks with: rsh HOST COMMAND...
        rsh = Path(cleanup.enter_context(tempfile.TemporaryDirectory()), "rsh")
        rsh.write_text(
            f'#!/bin/sh\n[ "$1" = {MASTER} ] && space={near} || space={far}\nhost=$1\nshift\n'
            'exec ip netns exec "$space" unshare --uts sh -c "hostname $host; $*"\n'
        )
        rsh.chmod(0o755)
        yield Hosts(near, rsh)


def ip(words: str) -> str:
    return subprocess.check_output(["ip", *words.split()], text=True)

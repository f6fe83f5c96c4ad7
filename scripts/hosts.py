"""Hosts behind a switch on one machine, for MPI jobs that must really cross a network.

Each host, and the switch, is a network namespace that this process makes and removes. It needs root
and iproute2.
"""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

SUBNET = "10.77.0"

# Launchers start a remote host's ranks with: rsh HOST COMMAND...
_RSH = """#!/bin/sh
host=$1
shift
exec ip netns exec "{prefix}-${{host##*.}}" unshare --uts sh -c "hostname $host; $*"
"""


@dataclass(frozen=True)
class Hosts:
    prefix: str  # of the namespaces' names
    ranks: Sequence[int]  # on each host; the master is on the first
    rsh: Path

    def launcher(self, mpiexec: str, vendor: str) -> list[str]:
        """The words that start the ranks on their hosts."""
        # Left to itself, UCX would see one machine and use shared memory between hosts.
        words = ["ip", "netns", "exec", f"{self.prefix}-1", "env", "UCX_TLS=tcp,self", mpiexec]
        if vendor == "Open MPI":
            words += ["--allow-run-as-root", "--bind-to", "none", "--mca", "plm_rsh_agent"]
        else:
            words += ["-launcher", "rsh", "-iface", "wire", "-launcher-exec"]
        places = ",".join(f"{SUBNET}.{host}:{ranks}" for host, ranks in enumerate(self.ranks, 1))
        return [*words, str(self.rsh), "-host", places, "-n", str(sum(self.ranks))]

    def bytes_carried(self) -> int:
        """All that has crossed the link of the master's host, both ways."""
        counters = json.loads(ip(f"-n {self.prefix}-1 -json -stats link show wire"))[0]["stats64"]
        return counters["rx"]["bytes"] + counters["tx"]["bytes"]


@contextmanager
def switched_hosts(ranks: Sequence[int], rate: str | None = None) -> Iterator[Hosts]:
    """Make a host for each count of `ranks`, with a link that carries `rate`, such as 20mbit."""
    prefix = f"farm-{os.getpid()}"
    switch = f"{prefix}-switch"
    spaces = [f"{prefix}-{host}" for host in range(1, len(ranks) + 1)]
    with ExitStack() as cleanup:
        for space in (switch, *spaces):
            ip(f"netns add {space}")
            cleanup.callback(ip, f"netns delete {space}")
        ip(f"-n {switch} link add hub up type bridge")
        for host, space in enumerate(spaces, 1):
            ip(f"link add wire netns {space} type veth peer name port{host} netns {switch}")
            ip(f"-n {switch} link set port{host} master hub up")
            ip(f"-n {space} address add {SUBNET}.{host}/24 dev wire")
            ip(f"-n {space} link set lo up")
            ip(f"-n {space} link set wire up")
            if rate:
                shaper = f"root tbf rate {rate} burst 4kb latency 400ms"
                ip(f"netns exec {space} tc qdisc add dev wire {shaper}")
                ip(f"netns exec {switch} tc qdisc add dev port{host} {shaper}")
        while not all("state UP" in ip(f"-n {space} link show wire") for space in spaces):
            time.sleep(0.1)
        rsh = Path(cleanup.enter_context(tempfile.TemporaryDirectory()), "rsh")
        rsh.write_text(_RSH.format(prefix=prefix))
        rsh.chmod(0o755)
        yield Hosts(prefix, ranks, rsh)


def ip(words: str) -> str:
    return subprocess.check_output(["ip", *words.split()], text=True)

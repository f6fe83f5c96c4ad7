"""Turns a request into the options of OpenPBS and PBS Professional, and reads their replies."""

import re

from farm.cluster.jobscript import Option, clock, job_script, users_options
from farm.cluster.request import UNLIMITED, Request
from farm.errors import InputError

REPLY = re.compile(r"^\s*(?P<id>\d+(?:\[\])?(?:\.[\w.-]+)?)\s*$")
MAX_NAME = 230

_FLAGS = {"-N": "name", "-o": "output", "-q": "queue", "-A": "account", "walltime": "time"}


def script(request: Request) -> str:
    _check(request)
    theirs = users_options(request, "#PBS")
    taken = {key for option in theirs for key in _keys(option)}
    scattered = request.nodes or request.ranks_per_node
    values = [
        ("-N", request.name),
        ("-l", f"select={_chunks(request)}"),
        ("-l", f"place={'scatter' if scattered else 'free'}"),
        ("-l", request.seconds and f"walltime={clock(request.seconds)}"),
        ("-q", request.partition),
        ("-A", request.account),
        ("-o", request.output),
        ("-S", "/bin/bash"),
        ("-j", "oe"),
    ]
    ours: list[Option] = [(flag, value) for flag, value in values if value]
    given = {key for option in ours for key in _keys(option)} | {"-o"}
    if clashes := sorted(taken & given & _FLAGS.keys()):
        key = clashes[0]
        raise InputError(f"the directive {key} clashes with --{_FLAGS[key]}; use only that flag")
    if "select" in taken and (scattered or request.megabytes):
        raise InputError(
            "a directive with select takes the place of --nodes, --ranks-per-node and --mem"
        )
    # -V and cd do what Slurm does by default: keep the environment and the working folder.
    options = [*(option for option in ours if not taken & _keys(option)), ("-V",), *theirs]
    hosts = ' -machinefile "$PBS_NODEFILE"'
    return job_script(request, "#PBS", options, ['cd "$PBS_O_WORKDIR"'], hosts)


def command(request: Request, wait: bool) -> list[str]:
    return ["qsub", *["-W", "block=true"] * wait]


def log_name(request: Request, job_id: str) -> str:
    return request.output or f"{request.name}.o{job_id.partition('.')[0]}"


def final_status(job_id: str, cluster: str | None, status: int) -> int:
    """A blocking qsub exits as the job did."""
    return status


def _check(request: Request) -> None:
    if not re.fullmatch(rf"[\w+.-]{{1,{MAX_NAME}}}", request.name, re.ASCII):
        raise InputError(
            f"a PBS job's name has up to {MAX_NAME} letters, digits and -_+. and no spaces, "
            f"unlike {request.name!r}"
        )
    if request.requeue:
        raise InputError("--requeue needs Slurm; on PBS, submit the same line again with --resume")
    if UNLIMITED in (request.seconds, request.megabytes):
        raise InputError("PBS needs an amount for --time and --mem; leave one out for the default")
    if request.megabytes and not (request.nodes or request.ranks_per_node):
        raise InputError("--mem is per node, so on PBS it needs --nodes or --ranks-per-node")
    if request.output and re.search("%[jAxu]|:", request.output):
        raise InputError("on PBS, --output takes no pattern such as %j, and no colon")


def _keys(option: Option) -> set[str]:
    """What an option sets: its flag or, for -l, its resources."""
    text = "".join(option)
    if not text.startswith("-l"):
        return {text[:2]}
    return {resource.partition("=")[0] for resource in text[2:].split(",")}


def _chunks(request: Request) -> str:
    """One chunk per node, or else per rank. They share the ranks as evenly as they can."""
    count = request.nodes or -(-request.ranks // (request.ranks_per_node or 1))
    per_chunk, larger = divmod(request.ranks, count)
    memory = f":mem={request.megabytes}mb" if request.megabytes else ""
    sizes = {per_chunk + 1: larger, per_chunk: count - larger}
    return "+".join(f"{n}:ncpus={size}:mpiprocs={size}{memory}" for size, n in sizes.items() if n)

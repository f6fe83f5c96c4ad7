"""Prints the mpiexec command for N ranks, one word per line: python -m farm.pools.jobscript N

A job script runs this on its node, once its set-up lines have chosen the MPI library. Users save
those scripts, and queued jobs hold them, so this module must keep its name.
"""

import sys

from farm.cluster.launcher import mpiexec_command
from farm.errors import InputError

if __name__ == "__main__":
    try:
        print(*mpiexec_command(int(sys.argv[1])), sep="\n")
    except InputError as error:
        print(f"farm: {error}", file=sys.stderr)
        sys.exit(error.exit_status)

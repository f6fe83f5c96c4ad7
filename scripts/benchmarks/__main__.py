"""Time transputer-farm beside its peers. Run as scripts/bench."""

import argparse
import os
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from harness import Options

HERE = Path(__file__).parent
SUITES = sorted(path.stem for path in HERE.glob("*.py") if "\ndef run(" in path.read_text())


def main() -> None:
    parser = argparse.ArgumentParser("scripts/bench", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of {SUITES}; default all")
    parser.add_argument(
        "--data", type=Path, required=True, help="folder with photos/, large/, graphics/, video/"
    )
    parser.add_argument("--quick", action="store_true", help="fewer inputs and repeats")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"no suite {unknown.pop()}; choose from {', '.join(SUITES)}")
    if len(arguments.suites) != 1:
        # A process a suite, so that one's memory does not count towards another's peaks.
        flags = ["--data", str(arguments.data), *["--quick"] * arguments.quick]
        suites = arguments.suites or SUITES
        sys.exit(max(subprocess.call([sys.executable, HERE, suite, *flags]) for suite in suites))
    with tempfile.TemporaryDirectory() as scratch:
        options = Options(arguments.data.resolve(), Path(scratch), arguments.quick)
        import_module(arguments.suites[0]).run(options)


main()

"""Outputs do not depend on the processor. It runs when named, since it compiles every kernel."""

import os
import subprocess
import sys

# Without numba's vector instructions of this processor, such as AVX2.
GENERIC = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
REHEARSE = """
import pathlib
from farm.cli import warm
from farm.cli.main import execute

warm.write_inputs(pathlib.Path())
assert not any(execute(words.split()) for words in warm.REHEARSALS)
assert not execute("simulate --shape torus --workers 3,15 --csv times.csv".split())
assert not execute("run --backend local -o two-layer.png".split())
"""


def outputs(folder, variables):
    folder.mkdir()
    subprocess.check_call([sys.executable, "-c", REHEARSE], cwd=folder, env=os.environ | variables)
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_generic_processor_writes_the_same_bytes(tmp_path):
    native, generic = outputs(tmp_path / "native", {}), outputs(tmp_path / "generic", GENERIC)
    assert {"1.png", "2.gif", "times.csv", "two-layer.png"} < set(native)
    assert [name for name in native if native[name] != generic[name]] == []

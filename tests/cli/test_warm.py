"""`farm warm`."""

import subprocess
import sys

# In a process of its own, where no other test has called a kernel.
UNCALLED = """
import importlib, pathlib, pkgutil, sys
import farm.kernels
from farm.cli import warm
from farm.cli.main import execute
from farm.kernels.jit import _SharedDispatcher

folder = pathlib.Path(sys.argv[1])
warm.write_inputs(folder)
assert not any(execute(warm.in_folder(folder, words)) for words in warm.REHEARSALS)
found = pkgutil.iter_modules(farm.kernels.__path__, "farm.kernels.")
values = [value for each in found for value in vars(importlib.import_module(each.name)).values()]
kernels = {value for value in values if isinstance(value, _SharedDispatcher)}
assert len(kernels) > 20
uncalled = [kernel.__name__ for kernel in kernels if not kernel.signatures]
# A private kernel is cached as part of the kernels that call it.
print("uncalled:", sorted(name for name in uncalled if not name.startswith("_")))
"""


def test_the_rehearsals_call_every_kernel(tmp_path):
    printed = subprocess.check_output([sys.executable, "-c", UNCALLED, tmp_path], text=True)
    assert printed.splitlines()[-1] == "uncalled: []"

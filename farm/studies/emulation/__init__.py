"""MPI ranks stand in for a machine's processors, and pass its messages hop by hop.

Nothing here uses the simulator's timing code, so their agreement checks both. Times are modelled
seconds since the start of the run, except those called `wall`. docs/emulation.md has the design.
"""

"""MPI launchers, and job scripts for cluster schedulers."""

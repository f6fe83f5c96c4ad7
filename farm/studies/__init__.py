"""Studies that join pools and the model: sweeps, calibration, scaling and emulation."""

"""Measurements beside other tools, run by hand with `python -m benchmarks.NAME`."""

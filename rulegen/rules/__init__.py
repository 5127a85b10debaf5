"""Sigma in and out, backtests, compiling and the pack."""

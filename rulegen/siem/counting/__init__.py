"""Backtests in the server."""

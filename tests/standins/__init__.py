"""Servers that stand in for those that cannot be installed. They listen on 127.0.0.1 only."""

"""Provenance graphs, and hunting in them for known attacks."""

"""Aligning a small query graph with a candidate graph: SGMNet, and a Poirot-style baseline."""

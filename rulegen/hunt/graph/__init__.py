"""Provenance graphs: what each process did to which file, socket, key or other process, and when."""

"""`watch` from end to end: packets in, explained alerts out."""

"""`learn` from end to end: read, split, mine, write, measure."""

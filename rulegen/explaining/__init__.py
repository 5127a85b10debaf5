"""`explain`: a pack and events in, explained alerts out."""

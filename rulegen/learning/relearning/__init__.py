"""Learning into a pack that has rules already."""

"""Learning from attack captures and a baseline, where no event has a label."""

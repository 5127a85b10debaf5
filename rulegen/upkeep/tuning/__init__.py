"""Filters for a noisy rule, from analysts' verdicts."""

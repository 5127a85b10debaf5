"""Keeping deployed rules healthy: filters from verdicts, and checks for decay."""

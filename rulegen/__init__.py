"""Learn short, tested Sigma rules from your own traffic."""

__version__ = "0.1.0"

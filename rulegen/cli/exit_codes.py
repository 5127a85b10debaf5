"""What a command returns to the shell, besides 0."""

FAILED_GATE = 1
BAD_INPUT = 2
INTERRUPTED = 130

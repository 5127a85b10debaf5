"""Where host logs name the program that acted."""

# The first that an event fills counts.
PROGRAM_FIELDS = "SourceImage Image NewProcessName ProcessName CallerProcessName Application process.executable"

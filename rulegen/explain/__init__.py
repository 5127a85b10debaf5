"""Why a detector raised an alert, after EXP-SEC."""

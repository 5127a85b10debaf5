"""One note on each notable or alert, with the explanation of the flow behind it."""

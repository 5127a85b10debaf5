"""Every script imports this first, before it reads its input: the process may be replaced by one that has NumPy."""

import os
import sys

sys.path.insert(0, os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "lib"))

from addon.splunk.interpreter import move_to_numpy

move_to_numpy()

import sys

import rulegen_bootstrap  # noqa: F401

from addon.enrich.action import main

sys.exit(main())

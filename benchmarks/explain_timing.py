"""Times the engine alone, so that any interpreter can run it: MODEL GROUPS ALERTS, all files."""

import json
import sys
import time
from pathlib import Path

import numpy as np

from rulegen.core.model import Model
from rulegen.explain.engine import Explainer

if __name__ == "__main__":
    model_file, groups_file, alerts_file = map(Path, sys.argv[1:])
    model, alerts = Model.from_bytes(model_file.read_bytes()), np.load(alerts_file)
    started = time.process_time()
    Explainer.of_model(model, json.loads(groups_file.read_text()), b"0").explain(alerts)
    print(json.dumps({"numpy": np.__version__, "seconds": (time.process_time() - started) / len(alerts)}))

import os
import shutil
import subprocess
import sys
from pathlib import Path

import rulegen


def test_with_nowhere_to_keep_compiled_code_the_message_names_the_way_out(tmp_path):
    shutil.copytree(Path(rulegen.__file__).parent, tmp_path / "rulegen", ignore=shutil.ignore_patterns("__pycache__"))
    for blocked in ("rulegen/packets/__pycache__", "home"):  # a file in a folder's place stops even root
        (tmp_path / blocked).touch()

    def features(**variables):
        command = [sys.executable, "-m", "rulegen", "features", "absent.pcap", "--out", "features.csv"]
        environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path / "home"), **variables}
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)

    refused = features()
    assert refused.returncode == 2 and "Set NUMBA_CACHE_DIR" in refused.stderr
    assert "absent.pcap" in features(NUMBA_CACHE_DIR=str(tmp_path / "cache")).stderr

import os
import subprocess
import sys
from pathlib import Path


def test_no_damaged_capture_makes_compiled_code_read_out_of_bounds(tmp_path):
    checked = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_OPT": "0"}
    command = [sys.executable, "-m", "tests.packets.mutations", "400", "0"]
    result = subprocess.run(command, env=os.environ | checked, cwd=Path(__file__).parents[2], capture_output=True)
    assert result.returncode == 0, result.stderr.decode()

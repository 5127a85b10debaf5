import os
import subprocess
import sys
from pathlib import Path

import pytest

# What bash does when Tab is pressed. `compopt -o default` hands over to its own completion of file names.
PRESS_TAB = """
eval "$(_RULEGEN_COMPLETE=bash_source rulegen)"
compopt() { echo "<$2>"; }
COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
_rulegen_completion rulegen
echo "${COMPREPLY[@]}"
"""


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("back", "backtest"),
        ("dep", "deploy"),
        ("learn --max-f", "--max-fpr"),
        ("compile pack --target s", "spl"),
        ("backtest pack fl", "<default>"),
        ("learn flows.csv --test f", "<default>"),
        ("app build --pack p", "<default>"),
        ("learn flows.csv --label l", ""),
    ],
)
def test_bash_completes(typed, offered):
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    command = ["bash", "-c", PRESS_TAB, "bash", "rulegen", *typed.split()]
    assert subprocess.run(command, env=environment, capture_output=True, text=True).stdout.strip() == offered


def test_help_loads_no_heavy_library():
    code = "import sys; from rulegen.cli.main import main; main(['--help']); print(*sys.modules, file=sys.stderr)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stderr.split()
    assert "rulegen.cli.hunt" in loaded
    assert not {"numpy", "pyarrow", "yaml", "rich", "jinja2"} & set(loaded)

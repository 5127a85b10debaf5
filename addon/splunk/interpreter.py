"""Finding NumPy: in this interpreter, else in that of the Python for Scientific Computing add-on."""

from __future__ import annotations

import os
import platform
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from addon.splunk.home import FOLDER
from rulegen.core.errors import BadInput

_MOVED = "RULEGEN_IN_SCIENTIFIC_PYTHON"


def numpy_version() -> str:
    try:
        import numpy
    except ImportError as error:
        raise BadInput(
            "NumPy cannot be loaded. Install Splunk's add-on Python for Scientific Computing, 4.2.3 or later, "
            "on the search head."
        ) from error
    return numpy.__version__


def move_to_numpy() -> None:
    """Where no interpreter has it, the script goes on here, so that it can pass its rows on with the reason."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the matrices are small, and searches run side by side
    with suppress(BadInput):
        numpy_version()
        return
    if _MOVED in os.environ:
        return
    python = str(_scientific_python())
    environment = {name: value for name, value in os.environ.items() if name not in ("PYTHONHOME", "PYTHONPATH")}
    environment[_MOVED] = "1"
    with suppress(OSError, subprocess.SubprocessError):
        # There is no way back from an interpreter that does not start.
        subprocess.run([python, "-c", ""], env=environment, input=b"", capture_output=True, timeout=10, check=True)
        if os.name == "nt":
            sys.exit(subprocess.call([python, *sys.argv], env=environment))
        os.execve(python, [python, *sys.argv], environment)


def _scientific_python() -> Path:
    system = f"{platform.system()}_{platform.machine()}".lower().replace("amd64", "x86_64")
    folder = FOLDER.parent / f"Splunk_SA_Scientific_Python_{system}" / "bin" / system
    return folder / "python.exe" if os.name == "nt" else folder / "bin" / "python"

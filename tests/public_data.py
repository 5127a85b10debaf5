"""The public data sets, which are not part of the project. Tests on them skip where they are absent."""

import os
from pathlib import Path

import pytest

DATA = Path(os.environ.get("RULEGEN_DATA", Path(__file__).parents[2] / "shared" / "data"))


def public(relative):
    path = DATA / relative
    if not path.exists():
        pytest.skip(f"public data set {relative} is absent; set RULEGEN_DATA to its folder")
    return path

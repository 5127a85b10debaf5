"""The Python that goes into the app: what its scripts import from this project, and splunklib."""

import ast
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path

_ROOT = Path(__file__).parents[2]
_OURS = ("addon", "connectors", "rulegen")
_DATA = ("rulegen/core/**/*.json", "rulegen/explain/**/*.json")
_UNUSED_SDK = ("modularinput", "results.py")  # the latter needs a package that Splunk lacks


def library_files(scripts: Iterable[bytes]) -> dict[str, bytes]:
    """By their paths below lib/."""
    files: dict[str, bytes] = {}
    unread = list(scripts)
    while unread:
        for path in _imported(unread.pop()):
            if path not in files and (_ROOT / path).is_file():
                files[path] = (_ROOT / path).read_bytes()
                unread.append(files[path])
    files |= {path.relative_to(_ROOT).as_posix(): path.read_bytes() for data in _DATA for path in _ROOT.glob(data)}
    spec = find_spec("splunklib")
    assert spec and spec.origin
    sdk = Path(spec.origin).parent
    for file in sdk.rglob("*.py"):
        if file.relative_to(sdk).parts[0] not in _UNUSED_SDK:
            files[file.relative_to(sdk.parent).as_posix()] = file.read_bytes()
    return files


def _imported(source: bytes) -> Iterator[str]:
    """Every path at which a module of ours that it names could be."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                parts = (f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name).split(".")
                for depth in range(1, len(parts) + 1) if parts[0] in _OURS else ():
                    yield from ("/".join(parts[:depth]) + ending for ending in (".py", "/__init__.py"))

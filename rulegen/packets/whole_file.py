"""An output file that appears complete or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from rulegen.core.errors import BadInput


@contextmanager
def whole_file(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    target = Path(path)
    if not target.parent.is_dir() or (target.exists() and not target.is_file()):
        raise BadInput(f"{path}: cannot be written. Name a file in a folder that exists.")
    try:
        with tempfile.TemporaryDirectory(prefix=".rulegen-", dir=target.parent) as scratch:
            draft = Path(scratch, "draft")
            with draft.open("wb") as file:
                yield file
            draft.replace(target)
    except OSError as error:
        raise BadInput(f"{path}: cannot be written ({error.strerror}). Make room, or name another file.") from error

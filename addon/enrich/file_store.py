"""The sweep's records as files, where there is no KV store."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from addon.enrich.store import Record
from rulegen.core.errors import BadInput


class FileStore:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def get(self, key: str) -> Record | None:
        try:
            return json.loads(self._path(key).read_bytes())
        except FileNotFoundError:
            return None
        except ValueError:
            raise BadInput(f"{self._path(key)} is damaged. Delete it, and pass --since to catch up.") from None

    def put(self, key: str, document: Record) -> None:
        with self._draft(document) as draft:
            draft.replace(self._path(key))

    def add(self, key: str, document: Record) -> bool:
        with self._draft(document) as draft:
            try:
                os.link(draft, self._path(key))
            except FileExistsError:
                return False
        return True

    def delete(self, key: str) -> None:
        self._path(key).unlink(missing_ok=True)

    def _path(self, key: str) -> Path:
        return self._folder / f"{key}.json"

    @contextmanager
    def _draft(self, document: Record) -> Iterator[Path]:
        """Whole on the disk before it gets its name."""
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=self._folder, delete=False) as file:
            json.dump(document, file)
            file.flush()
            os.fsync(file.fileno())
        try:
            yield Path(file.name)
        finally:
            Path(file.name).unlink(missing_ok=True)

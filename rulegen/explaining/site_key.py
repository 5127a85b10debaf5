"""The secret that seeds explanations, so that an outsider cannot predict their probes."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from rulegen.core.errors import BadInput
from rulegen.siem.profiles import config_path

VARIABLE = "RULEGEN_SITE_KEY"


def site_key() -> bytes:
    """From the environment, else from a file beside the profiles that is made on first use."""
    if key := os.environ.get(VARIABLE, "").strip():
        return os.fsencode(key)
    path = config_path().with_name("site.key")
    try:
        if not path.exists():
            _create(path)
        stored = path.read_bytes().strip()
    except OSError as error:
        raise BadInput(f"The site key {path} cannot be used ({error.strerror}). Put a secret in {VARIABLE}.") from None
    if not stored:
        raise BadInput(f"The site key {path} is empty. Restore it, or delete it to get a new one.")
    return stored


def _create(path: Path) -> None:
    """Whole or not at all, and the first of two processes wins. A temporary file has mode 0600."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
        draft.write(secrets.token_hex(32) + "\n")
        draft.flush()
        os.link(draft.name, path)

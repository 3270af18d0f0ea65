"""Ways to recognise a file or a value again."""

import hashlib
import json
from pathlib import Path
from typing import Any


def of_contents(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def of_value(value: Any) -> str:
    """A short name for anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def of_status(path: Path) -> tuple[str, int, int, int]:
    """Changes whenever a file does, and costs no reading. Unlike the time of writing, that of change cannot be set."""
    status = path.stat()
    return str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns

"""Digests of sound files, remembered so that a run need not read tens of gigabytes to recognise its data."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from data_pipeline import files, fingerprints, parallel
from data_pipeline.errors import InputError


def of_files(paths: Sequence[Path], memory: Path) -> list[str]:
    """Reads only the files that have changed since `memory` was written."""
    known: dict[str, str] = {}
    with contextlib.suppress(InputError):
        known = files.read_json(memory)
    keys = [repr(fingerprints.of_status(path)) for path in paths]
    if new := {key: path for key, path in zip(keys, paths, strict=True) if key not in known}:
        known |= zip(new, parallel.ordered_map(fingerprints.of_contents, new.values()), strict=True)
        with contextlib.suppress(OSError):  # A finished cache may be read-only.
            files.write_json(memory, {key: known[key] for key in keys})
    return [known[key] for key in keys]

"""One file that holds a tree of arrays and a JSON header: a NumPy `.npz`, with no pickle."""

import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from flax import traverse_util

from data_pipeline import files, require
from data_pipeline.errors import InputError


def save(path: Path, header: Mapping[str, Any], arrays: dict[str, Any]) -> None:
    with files.replacing(path) as partial, partial.open("wb") as file:
        np.savez(file, header=json.dumps(header), **traverse_util.flatten_dict(arrays, sep="/"))


def load(path: Path, *, kind: str, version: int) -> tuple[dict[str, Any], dict[str, Any]]:
    """The header, which must name this kind and format version, and the arrays."""
    if not path.is_file():
        raise InputError(f"{path}: no such {kind} file. Check the path.")
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as contents:
            arrays = dict(contents)
        header = json.loads(str(arrays.pop("header")))
        if header["kind"] != kind:
            raise KeyError(kind)
    except (zipfile.BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a saved {kind}, or is damaged. Save it again.") from error
    require.version(header, version, path)
    return header, traverse_util.unflatten_dict(arrays, sep="/")

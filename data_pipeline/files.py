"""Finding and reading files, and writing them whole or not at all."""

import contextlib
import json
import os
import shutil
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

import filelock
import platformdirs

from data_pipeline import require
from data_pipeline.errors import InputError


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a name to write to, which replaces `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{threading.get_native_id()}.{path.name}")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):  # A full disk names no file.
            error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def writing_text(path: Path) -> Iterator[TextIO]:
    with replacing(path) as partial, partial.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file:
        yield file


def write_text(path: Path, text: str) -> None:
    with writing_text(path) as file:
        file.write(text)


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, allow_nan=False) + "\n")


def read_text(path: Path) -> str:
    if not path.is_file():
        raise InputError(f"{path}: no such file. Check the path.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: byte {error.start} is not UTF-8 text. Save the file as UTF-8.") from error


def read_json(path: Path) -> Any:
    text = read_text(path)
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}). Repair or replace it.") from error
    except (RecursionError, ValueError) as error:
        raise InputError(f"{path}: its JSON is nested too deeply or holds a huge number. Replace it.") from error


@contextlib.contextmanager
def building(folder: Path) -> Iterator[Path | None]:
    """Yields an empty folder that becomes `folder` if the block succeeds, or None if `folder` exists.

    A second process waits for the first, and what a killed one left is discarded.
    """
    if folder.is_dir():  # Without the lock, so that a finished cache may be read-only.
        yield None
        return
    require.writable(folder)
    partial = folder.with_name(f"{folder.name}.partial")
    with filelock.FileLock(folder.with_name(f"{folder.name}.lock")):
        if folder.is_dir():
            yield None
            return
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir()
        try:
            yield partial
            partial.rename(folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)


def cache_folder(data_dir: str) -> Path:
    """The folder that `--data_dir` names, or the user's cache."""
    return Path(data_dir) if data_dir else platformdirs.user_cache_path("few-shot-sound")


def visible_files(folder: Path) -> list[Path]:
    """Every file below a folder, in order, through links too, but none that is hidden (such as macOS's `._` files)."""
    found, seen = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True, onerror=_raise):
        seen.add(Path(parent).resolve())
        folders[:] = sorted(name for name in folders if name[0] != "." and Path(parent, name).resolve() not in seen)
        found += [Path(parent, name) for name in names if name[0] != "."]
    return sorted(found)


def _raise(error: OSError) -> None:
    raise error

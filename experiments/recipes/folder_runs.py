"""What the commands that go through a user's recordings share: safe outputs, and files that fail."""

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from data_pipeline import progress, require
from data_pipeline.audio import reading
from data_pipeline.errors import InputError


def require_outputs(outputs: Mapping[str, Path | str], inputs: Sequence[Path | str]) -> None:
    """Refuses, before any work, an output that could not be written or would replace an input. Empty names pass."""
    flags: dict[Path, str] = {}
    for flag, name in outputs.items():
        if not name:
            continue
        if (earlier := flags.setdefault((path := Path(name)).resolve(), flag)) != flag:
            raise InputError(f"{flag} and {earlier} name the same file. Change one of them.")
        if path.suffix.lower() in reading.SUFFIXES:
            raise InputError(f"{flag}: {path} is the name of a sound file. Choose another name.")
        require.not_input(path, map(Path, filter(None, inputs)), flag)
        require.writable(path)


def duration_s(path: Path) -> float:
    """For a progress bar. An unreadable file takes no time, and is reported when its turn comes."""
    with contextlib.suppress(InputError, OSError):
        return reading.info(path).duration_s
    return 0.0


def status(failures: Sequence[InputError], verb: str) -> int:
    """Lists the failures, and returns the exit status."""
    if failures:
        progress.say("\n".join([f"{len(failures)} file(s) could not be {verb}:", *(f"  {e}" for e in failures)]))
    return int(bool(failures))

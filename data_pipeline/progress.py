"""Progress bars, on standard error."""

import sys
from collections.abc import Iterable
from typing import Any

import tqdm


def bar(items: Iterable[Any] | None = None, *, title: str, unit: str, total: int, done: int = 0) -> tqdm.tqdm:
    """A bar with the time left. It redraws rarely when it goes to a log file."""
    interval_s = 0.1 if sys.stderr.isatty() else 15.0
    return tqdm.tqdm(
        items, desc=title, unit=unit, total=total, initial=done, mininterval=interval_s, maxinterval=4 * interval_s
    )


def say(message: str) -> None:
    """Prints a line without breaking a bar."""
    tqdm.tqdm.write(message, file=sys.stderr)

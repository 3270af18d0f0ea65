"""Which sound file a table means. Paths come from other machines and formats get converted, so stems decide."""

import collections
import itertools
from collections.abc import Callable, Iterable
from pathlib import Path, PureWindowsPath

from data_pipeline.audio import reading


def matcher(paths: Iterable[Path], *, preferred: Path | None = None) -> Callable[[str], list[Path]]:
    """From a name as written to the paths that fit it best: one, unless it is ambiguous or unknown."""
    by_stem = collections.defaultdict(list)
    for path in paths:
        by_stem[path.stem.casefold()].append(path)

    def matches(name: str) -> list[Path]:
        written = PureWindowsPath(name)  # It takes either kind of slash.
        found = by_stem[reading.stem(written).casefold()]
        fits = [(path == preferred, *_agreement(path.resolve(), written)) for path in found]
        best = max(fits, default=None)
        return [path for path, fit in zip(found, fits, strict=True) if fit == best]

    return matches


def _agreement(path: Path, written: PureWindowsPath) -> tuple[int, bool]:
    """How many of the innermost folders agree, and whether the suffix does."""
    pairs = zip(reversed(path.parent.parts), reversed(written.parent.parts), strict=False)
    depth = sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))
    return depth, path.suffix.lower() == written.suffix.lower()

"""From a table of marks to the shots of one call type, each tied to its sound file."""

import collections
import functools
import itertools
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path, PureWindowsPath

from data_pipeline import progress
from data_pipeline.annotations import mark_tables
from data_pipeline.annotations.events import check_times
from data_pipeline.annotations.marks import Mark, Selection
from data_pipeline.audio import reading
from data_pipeline.errors import InputError
from data_pipeline.tables import Table


def read_shots(table: Path | str, audio: Path | str, *, label: str = "", label_column: str = "") -> Selection:
    """Reads a Raven, Audacity, DCASE or plain CSV table.

    Args:
        table: The marks.
        audio: The recording that they describe or, if the table names its sound files, a folder that holds them.
        label: The call type, if the table has several. Marks with another label become `others`; those with none
            are left out.
        label_column: The column of labels, if it is not the obvious one.
    """
    cells, rows = mark_tables.read(Path(table), label=label, label_column=label_column)
    label = _choose(cells.path, [row.label for row in rows if not row.absent], label)
    locate, info = _locator(cells, rows, Path(audio)), functools.cache(reading.info)
    shots, others, channels, labelled = [], [], set(), any(row.label for row in rows)
    for row in rows:
        same = not labelled or _key(row.label) == _key(label)
        doubtful = _key(row.label.strip("? ")) in ("", _key(label))  # "wren?" is no evidence against a wren.
        is_shot, is_other = same and not row.absent, same if row.absent else not (same or doubtful)
        if not (is_shot or is_other) or not (path := locate(row)):
            continue
        check_times(cells, row.index, row.start_s, row.end_s, info(path).duration_s)
        start_s, end_s = max(row.start_s, 0.0), min(row.end_s, info(path).duration_s)
        if is_shot and end_s <= start_s:
            raise cells.error(row.index, "the mark is a point. Mark the call from its start to its end.")
        if is_shot:
            shots.append(Mark(path, start_s, end_s, label, row.band_hz, cells.place(row.index)))
            channels.add(row.channel)
        elif end_s > start_s:
            others.append(Mark(path, start_s, end_s, "" if row.absent else row.label, row.band_hz))
    if not shots:
        raise InputError(f"{table} marks no {label or 'call'} in {audio}. Check --audio.")
    channel = channels.pop() if len(channels) == 1 else 0
    return Selection(shots, others, channel if channel > 1 else 0)


def _key(label: str) -> str:
    label = unicodedata.normalize("NFKC", label).removesuffix(".") or label
    return label.casefold() if len(label) > 1 else label  # Song syllables are lettered, and a is not A.


def _choose(table: Path, labels: Sequence[str], wanted: str) -> str:
    """The target's label. In a table with no labels every mark is a shot, and `wanted` only names them."""
    counts = collections.Counter(map(_key, labels))
    written = {_key(label): label for label in reversed(labels)}
    if not labels:
        raise InputError(f"{table} holds no marks. Mark at least one call, and save the table again.")
    if not any(labels):
        return wanted
    if wanted and _key(wanted) in written:
        return written[_key(wanted)]
    if not wanted and len(counts) == 1:
        return labels[0]
    listed = ", ".join(f"{written[key] or 'no label'} ({count})" for key, count in counts.most_common(12))
    cause = f"has no label {wanted!r}" if wanted else "has several labels"
    raise InputError(f"{table} {cause}: {listed}. Choose one with --label, or another column with --label_column.")


def _locator(table: Table, rows: Sequence[mark_tables.Row], audio: Path) -> Callable[[mark_tables.Row], Path | None]:
    """Finds each row's sound file by its stem, since paths come from other machines and formats get converted."""
    names = {row.file for row in rows}
    if not audio.is_dir():
        reading.info(audio)
        if len(names) == 1:  # One recording, whatever the table calls it.
            return lambda row: audio
    by_stem = collections.defaultdict(list)
    for path in reading.find(audio) if audio.is_dir() else reading.beside(audio):
        by_stem[path.stem.casefold()].append(path)
    located: dict[str, Path | None] = {}

    def locate(row: mark_tables.Row) -> Path | None:
        if row.file not in located:
            written = PureWindowsPath(row.file)  # It takes either kind of slash.
            found = by_stem[reading.stem(written).casefold()]
            depths = [_shared_depth(path.resolve(), written) for path in found]
            best = [path for path, depth in zip(found, depths, strict=True) if depth == max(depths)]
            if audio in found or len(best) == 1:
                located[row.file] = audio if audio in found else best[0]
            elif best:
                raise table.error(row.index, f"{row.file!r} could be {best[0]} or {best[1]}. Write its folder too.")
            elif audio.is_dir():
                cause = f"{row.file!r} is not in {audio}" if row.file else "the row names no sound file"
                raise table.error(row.index, f"{cause}. Give the recording itself as --audio, or correct the table.")
            else:
                progress.say(f"Leaving out the marks of {row.file!r}, which is not beside {audio}.")
                located[row.file] = None
        return located[row.file]

    return locate


def _shared_depth(path: Path, written: PureWindowsPath) -> tuple[int, bool]:
    """How many of the innermost folders agree, and whether the suffix does."""
    pairs = zip(reversed(path.parent.parts), reversed(written.parent.parts), strict=False)
    depth = sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))
    return depth, path.suffix.lower() == written.suffix.lower()

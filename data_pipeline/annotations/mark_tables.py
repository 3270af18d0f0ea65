"""The rows of Raven, Audacity, DCASE and plain CSV tables, in one form."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from data_pipeline import tables
from data_pipeline.annotations import dcase
from data_pipeline.errors import InputError

_TIME_SUFFIXES = ("", "s", "(s)", "time", "times", "time(s)", "sec", "seconds")
_START = tuple(stem + suffix for stem in ("begin", "start", "onset") for suffix in _TIME_SUFFIXES)
_END = tuple(stem + suffix for stem in ("end", "stop", "offset") for suffix in _TIME_SUFFIXES)
_DURATION = tuple(stem + suffix for stem in ("duration", "delta") for suffix in _TIME_SUFFIXES)
_HZ_SUFFIXES = ("hz", "freq", "freqhz", "freq(hz)", "frequency", "frequency(hz)")
_LOW, _HIGH = (
    tuple(stem + end for stem in stems for end in _HZ_SUFFIXES) for stems in (("low", "min"), ("high", "max"))
)
TIMES = (_START, _END + _DURATION)  # A table needs a column of each.
FILE = ("beginpath", "beginfile", "file", "filename", "audiofilename", "audiofile", "audio", "path", "recording")
LABEL = ("label", "annotation", "species", "calltype", "soundtype", "class", "commonname")
_NEVER_LABEL = (
    *FILE,
    "selection",
    "view",
    "channel",
    "endfile",
    "endpath",
    "note",
    "notes",
    "comment",
    "comments",
    "annotator",
    "observer",
    "verdict",
)


@dataclasses.dataclass(frozen=True)
class Row:
    index: int  # In the table, for errors.
    file: str  # As written; empty if the table names none.
    start_s: float
    end_s: float
    label: str
    band_hz: tuple[float, float] | None = None
    channel: int = 0
    absent: bool = False  # DCASE's NEG: the row says where its label is not.


def read(path: Path, *, label: str = "", label_column: str = "") -> tuple[tables.Table, list[Row]]:
    """Recognises the format by its contents. A selection that Raven lists under several views counts once."""
    table = tables.find(path, TIMES) or _audacity(path)
    starts, ends = times(table)
    names = table.optional(FILE)
    # In other tables, "unk" may be an ordinary label.
    if table.named(["starttime"]) and not table.named(LABEL) and (classes := dcase.class_columns(table)):
        return table, [
            Row(row, names[row], starts[row], ends[row], name, absent=mark == "NEG")
            for row, name, mark in dcase.marks(table, classes)
            if mark != "UNK"
        ]
    column = label_column or _label_column(table, label)
    labels = [tables.from_text_cell(cell) for cell in table.texts(column)] if column else [""] * len(starts)
    channels = table.numbers("channel", blank=0) if table.named(["channel"]) and table.named(["view"]) else None
    rows: dict[tuple[object, ...], Row] = {}
    for index, (name, start_s, end_s, text, band) in enumerate(
        zip(names, starts, ends, labels, _bands(table), strict=True)
    ):
        key = (name, start_s, end_s, text)
        if key not in rows or not rows[key].band_hz:
            rows[key] = Row(index, name, start_s, end_s, text, band, int(channels[index]) if channels else 0)
    return table, list(rows.values())


def times(table: tables.Table) -> tuple[list[float], list[float]]:
    """Seconds from the start of each row's own sound file."""
    starts = table.numbers(table.named(_START))
    if column := table.named(_END):
        ends = table.numbers(column)
    else:
        ends = [start + duration for start, duration in zip(starts, table.numbers(table.named(_DURATION)), strict=True)]
    if column := table.named(["fileoffset(s)"]):
        # Raven's own times run on through a sequence of files. Its offsets do not, but have fewer decimals.
        leads = [start - offset for start, offset in zip(starts, table.numbers(column), strict=True)]
        leads = [lead if abs(lead) > 0.001 else 0.0 for lead in leads]
        return [t - lead for t, lead in zip(starts, leads, strict=True)], [
            t - lead for t, lead in zip(ends, leads, strict=True)
        ]
    if (column := table.named(["beginpath", "beginfile"])) and len(set(table.texts(column))) > 1:
        raise InputError(f"{table.path} spans several sound files. In Raven, add the measurement File Offset (s).")
    return starts, ends


def _bands(table: tables.Table) -> Sequence[tuple[float, float] | None]:
    low, high = table.named(_LOW), table.named(_HIGH)
    if not (low and high):
        return [None] * len(table.rows)
    limits = zip(table.numbers(low, blank=-1), table.numbers(high, blank=-1), strict=True)
    return [(low, high) if 0 <= low < high else None for low, high in limits]  # Audacity writes -1 for no limit.


def _label_column(table: tables.Table, wanted: str) -> str:
    """The first column in use with a label's usual name, or else the first of the user's own that holds words.

    One that holds the wanted label goes before them all.
    """
    usual = [column for name in LABEL if (column := table.named([name])) and any(table.texts(column))]
    cells = {
        name: {row[index] for row in table.rows}
        for index, name in enumerate(table.header)
        if name and "(" not in name and tables.canonical(name) not in _NEVER_LABEL + _START + _END + _DURATION
    }
    holding = [name for name in [*usual, *cells] if wanted and wanted in cells[name]]
    worded = [name for name in cells if any(cell[:1].isalpha() for cell in cells[name])]
    return next(iter(holding + usual + worded), "")


def _audacity(path: Path) -> tables.Table:
    """A label track has no header. A line that starts with a backslash gives the band of the label above it."""
    rows: list[list[str]] = []
    lines = []
    for line, cells in tables.tab_separated(path):
        if cells[0] == "\\" and rows:
            rows[-1][3:] = [*cells[1:3], "", ""][:2]
        elif rows or (len(cells) > 1 and any(map(tables.is_number, cells[:2]))):  # Anything earlier is a title.
            rows.append([*cells[:3], "", "", "", ""][:5])
            lines.append(line)
    if not rows:
        raise InputError(
            f"{path}: found no marks. Give a Raven selection table, an Audacity label track, or a CSV file "
            "whose header names start_s and end_s."
        )
    return tables.Table(path, ("start", "end", "label", "low_hz", "high_hz"), rows, lines)

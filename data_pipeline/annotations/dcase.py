"""DCASE Task 5's tables: references, with POS, NEG or UNK for each class, and three-column predictions."""

import math
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from data_pipeline import tables
from data_pipeline.annotations.events import SHOTS, Event, check_times
from data_pipeline.errors import InputError

COLUMNS = ("Audiofilename", "Starttime", "Endtime")
_MARKS = frozenset({"POS", "NEG", "UNK"})


def read_events(path: Path, duration_s: float = math.inf) -> tuple[Event, ...]:
    """The POS and UNK events of every class, in order of time. Audiofilename is often wrong, and is not read."""
    return _events(tables.read(path, COLUMNS[1:]), duration_s)


def read_target_events(path: Path, duration_s: float = math.inf) -> tuple[Event, ...]:
    """The same for a table of one class, which must hold five shots."""
    table = tables.read(path, COLUMNS[1:])
    events = _events(table, duration_s)
    if len(labels := sorted({event.label for event in events})) > 1:
        raise InputError(f"{path}: a test table marks one class, and this marks {', '.join(labels)}. Keep one column.")
    if (found := sum(event.certain for event in events)) < SHOTS:
        line = table.lines[-1] if table.lines else 1
        raise InputError(f"{path}, line {line}: the table ends after {found} POS events. Mark at least five shots.")
    return events


def read_predictions(path: Path) -> Iterator[tuple[int, str, Event]]:
    """Yields each prediction's line, file name and times."""
    table = tables.read(path, COLUMNS)
    for row, (name, start_s, end_s) in enumerate(zip(table.texts(COLUMNS[0]), *_times(table), strict=True)):
        check_times(table, row, start_s, end_s)
        yield table.lines[row], name, Event(start_s, end_s)


def write_predictions(path: Path, predictions: Mapping[str, Iterable[Event]]) -> None:
    rows = (
        (tables.file_cell(name), f"{e.start_s:.6f}", f"{e.end_s:.6f}")
        for name, events in predictions.items()
        for e in events
    )
    tables.write(path, COLUMNS, rows)


def class_columns(table: tables.Table) -> list[int]:
    """A column with no POS, NEG or UNK in it holds something else, such as notes."""
    return [c for c in range(len(table.header)) if any(cells[c].upper() in _MARKS for cells in table.rows)]


def marks(table: tables.Table, columns: Iterable[int]) -> Iterator[tuple[int, str, str]]:
    """Yields each cell's row, class and mark."""
    for column in columns:
        for row, cells in enumerate(table.rows):
            if (mark := cells[column].upper()) not in _MARKS:
                raise table.error(row, f"{table.header[column]} is {cells[column]!r}. Write POS, NEG or UNK.")
            yield row, table.header[column], mark


def _times(table: tables.Table) -> tuple[list[float], list[float]]:
    return table.numbers(COLUMNS[1]), table.numbers(COLUMNS[2])


def _events(table: tables.Table, duration_s: float) -> tuple[Event, ...]:
    starts, ends = _times(table)
    for row in range(len(starts)):
        check_times(table, row, starts[row], ends[row], duration_s)
    columns = class_columns(table)
    if table.rows and not columns:
        raise table.error(0, "no column holds POS, NEG or UNK. Add one for each class.")
    marked = ((row, label, mark) for row, label, mark in marks(table, columns) if mark != "NEG")
    return tuple(sorted(Event(max(starts[row], 0.0), ends[row], label, mark == "POS") for row, label, mark in marked))

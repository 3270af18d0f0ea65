"""Delimited text as people save it: any common separator, letter case or decimal mark, titles and empty rows."""

import csv
import dataclasses
import io
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from data_pipeline import files
from data_pipeline.errors import InputError

_SEPARATORS = ",;\t|"
_HEADER_WITHIN_ROWS = 50
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")


def canonical(name: str) -> str:
    """The form in which headers and keywords are compared: `Start time` equals `starttime`."""
    return re.sub(r"[\s_-]+", "", name).casefold()


@dataclasses.dataclass(frozen=True)
class Table:
    """Cells as text, with the line that each row came from."""

    path: Path
    header: tuple[str, ...]
    rows: Sequence[Sequence[str]]
    lines: Sequence[int]

    def error(self, row: int, message: str) -> InputError:
        return InputError(f"{self.path}, line {self.lines[row]}: {message}")

    def texts(self, column: str) -> list[str]:
        matches = [i for i, name in enumerate(self.header) if canonical(name) == canonical(column)]
        if len(matches) != 1:
            raise InputError(f"{self.path}: {len(matches)} columns are named {column!r}. Keep exactly one.")
        return [row[matches[0]] for row in self.rows]

    def numbers(self, column: str) -> list[float]:
        cells = self.texts(column)
        has_points = any("." in cell for cell in cells)
        values = []
        for row, cell in enumerate(cells):
            if has_points and "," in cell:
                raise self.error(
                    row, f"{column} mixes commas ({cell!r}) and points. Use one decimal mark and no other."
                )
            if not _NUMBER.fullmatch(cell) or not math.isfinite(value := float(cell.replace(",", "."))):
                raise self.error(row, f"{column} is {cell!r}. Write a number.")
            values.append(value)
        return values


def read(path: Path, required: Sequence[str]) -> Table:
    """Reads a table. Its header is the first row, under any separator, that names every required column."""
    text = files.read_text(path)
    wanted = {canonical(name) for name in required}
    for separator in _SEPARATORS:
        rows = _rows(path, text, separator)
        for _, header in itertools.islice(rows, _HEADER_WITHIN_ROWS):
            if wanted <= {canonical(name) for name in header}:
                return _table(path, header, rows)
    raise InputError(f"{path}: found no header with the columns {', '.join(required)}. Add or rename them.")


def write(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header, *rows])
    files.write_text(path, text.getvalue())


def _rows(path: Path, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Check its quotation marks.") from error


def _table(path: Path, header: list[str], body: Iterator[tuple[int, list[str]]]) -> Table:
    rows, lines = [], []
    for line, cells in body:
        if cells == header:  # Tables joined end to end repeat it.
            continue
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells under {len(header)} headers. "
                "Quote cells that hold the separator, such as numbers with a decimal comma."
            )
        rows.append(cells + [""] * (len(header) - len(cells)))
        lines.append(line)
    return Table(path, tuple(header), rows, lines)

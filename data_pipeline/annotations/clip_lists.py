"""Labelled clips, from a folder for each label or from a table of files and labels."""

import collections
import dataclasses
import functools
import os
import re
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path

from data_pipeline import tables
from data_pipeline.audio import reading
from data_pipeline.errors import InputError
from data_pipeline.taxonomy import Taxonomy, spelling

MAX_LABELS = 2000
SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val"), "validation"),
    **dict.fromkeys(("test", "testing", "evaluation", "eval"), "test"),
}
_FILE = ("file", "filename", "path", "filepath", "audio", "audiofile", "audiofilename", "fname", "clip")
_LABELS = ("labels", "label", "tags", "tag", "classes", "class", "categories", "category", "species")
_FLAGS = {"1": True, "true": True, "yes": True, "x": True, "0": False, "false": False, "no": False, "": False}


@dataclasses.dataclass(frozen=True)
class Clip:
    path: Path
    labels: tuple[str, ...]  # Empty for a clip that holds none of the sounds.
    split: str = ""
    group: str = ""  # Shared by clips cut from one recording.


def read(source: Path, flag: str, taxonomy: Taxonomy | None = None) -> list[Clip]:
    """The clips in order of path. The taxonomy tells a label with a comma from a list of labels."""
    if not source.exists():
        raise InputError(f"{flag}: {source} does not exist. Check the path.")
    clips = _from_folders(source) if source.is_dir() else _from_table(source, taxonomy)
    if not (labels := {label for clip in clips for label in clip.labels}):
        raise InputError(f"{flag}: {source} holds no labelled clips. Give a folder of sound files for each label.")
    if len(labels) > MAX_LABELS:
        raise InputError(f"{flag}: {source} has {len(labels):,} labels, and the limit is {MAX_LABELS:,}. Merge some.")
    return sorted(clips, key=lambda clip: clip.path)


def _from_folders(root: Path) -> list[Clip]:
    """`<label>/...`, or `<split>/<label>/...`."""
    places = [path.relative_to(root).parts for path in reading.find(root)]
    is_split = all(parts[0].casefold() in SPLITS and len(parts) > 2 for parts in places)
    first_spelling, clips = functools.partial(tables.first_spelling, seen={}, key=spelling), []
    for parts in places:
        if len(parts) == 1:
            raise InputError(f"{root / parts[0]} is in no label's folder. Move it into one.")
        split = SPLITS[parts[0].casefold()] if is_split else ""
        clips.append(Clip(root.joinpath(*parts), (first_spelling(parts[is_split]),), split))
    return clips


def _from_table(path: Path, taxonomy: Taxonomy | None) -> list[Clip]:
    """A file may have several rows, several labels in a cell, or a column of 0 and 1 for each label."""
    table = tables.find(path, [_FILE, _LABELS]) or tables.find(path, [_FILE])
    if table is None:
        raise InputError(f"{path}: found no header with the columns file and labels. Add or rename them.")
    splits, groups = (table.texts(n) if table.named([n]) else [""] * len(table.rows) for n in ("split", "group"))
    locate, first_spelling = _locator(table), functools.partial(tables.first_spelling, seen={}, key=spelling)
    clips: dict[Path, Clip] = {}
    for row, (name, labels) in enumerate(zip(table.texts(table.named(_FILE)), _labels(table, taxonomy), strict=True)):
        if any(splits) and splits[row].casefold() not in SPLITS:
            raise table.error(row, f"split is {splits[row]!r}. Write train, validation or test.")
        clip = Clip(locate(row, name), (), SPLITS.get(splits[row].casefold(), ""), groups[row])
        earlier = clips.get(clip.path, clip)
        if (earlier.split, earlier.group) != (clip.split, clip.group):
            raise table.error(row, f"{name} has another split or group in an earlier row. Make them agree.")
        merged = {*earlier.labels, *map(first_spelling, labels)}
        clips[clip.path] = dataclasses.replace(clip, labels=tuple(sorted(merged)))
    return list(clips.values())


def _labels(table: tables.Table, taxonomy: Taxonomy | None) -> list[list[str]]:
    if not (column := table.named(_LABELS)):
        return _ticked(table)
    cells = table.texts(column)
    whole = {spelling(taxonomy.name(node)) for node in taxonomy.parents} if taxonomy else set()
    between = "[;|]" if any(re.search("[;|]", cell) for cell in cells) else ","
    lists = ([cell] if spelling(cell) in whole else re.split(between, cell) for cell in cells)
    if table.named(["present"]):  # The output of `tag`, corrected by hand.
        lists = (labels if yes else [] for labels, yes in zip(lists, _flags(table, "present"), strict=True))
    return [[label.strip() for label in labels if label.strip()] for labels in lists]


def _ticked(table: tables.Table) -> list[list[str]]:
    skipped = {*_FILE, "split", "group", ""}
    columns = [name for name in table.header if tables.canonical(name) not in skipped]
    columns = [name for name in columns if any(_FLAGS.get(cell.casefold()) for cell in table.texts(name))]
    if table.rows and not columns:
        raise InputError(f"{table.path}: found no column of labels. Name it labels, or give each label 0s and 1s.")
    rows = zip(*(_flags(table, name) for name in columns), strict=True)
    return [[name for name, yes in zip(columns, row, strict=True) if yes] for row in rows]


def _flags(table: tables.Table, column: str) -> list[bool]:
    cells = table.texts(column)
    for row, cell in enumerate(cells):
        if cell.casefold() not in _FLAGS:
            raise table.error(row, f"{column} is {cell!r}. Write 0 or 1.")
    return [_FLAGS[cell.casefold()] for cell in cells]


def _locator(table: tables.Table) -> Callable[[int, str], Path]:
    """Paths start at the table's folder. One that leads nowhere may lack folders or a suffix, or differ in case."""
    folder = table.path.parent

    def key(name: str) -> str:
        return unicodedata.normalize("NFC", name).casefold()

    @functools.cache
    def by_ending() -> dict[str, Sequence[Path]]:
        found = collections.defaultdict(list)
        for path in reading.find(folder):
            for written in (path.relative_to(folder), path.relative_to(folder).with_suffix("")):
                for depth in range(len(written.parts)):
                    found[key("/".join(written.parts[depth:]))].append(path)
        return dict(found)

    def locate(row: int, name: str) -> Path:
        name = name.replace("\\", "/")
        if os.path.isfile(path := folder / name):  # noqa: PTH113 - Path.is_file raises on an overlong name.
            return path
        if len(found := by_ending().get(key(name.removeprefix("./")), ())) == 1:
            return found[0]
        cause = f"could be {found[0]} or {found[1]}" if found else f"is not a sound file in {folder}"
        raise table.error(row, f"{name!r} {cause}. Write its path from the table's folder.")

    return locate

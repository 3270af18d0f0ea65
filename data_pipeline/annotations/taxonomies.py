"""Taxonomy files: AudioSet's JSON, and tables of child and parent."""

import functools
from pathlib import Path

from data_pipeline import downloads, files, require, tables
from data_pipeline.errors import InputError
from data_pipeline.taxonomy import Taxonomy, spelling

AUDIOSET = downloads.Remote(
    "https://raw.githubusercontent.com/audioset/ontology/d417d32bf59c711abb5910fd2f76a0eb44697991/ontology.json",
    "sha256:9c685f4403eecc3ca9be37fd7285cf212feaaea6ff7229d3e7ca89e0d1f2d15d",
)
_COLUMNS = ("child", "parent")
_MAX_BYTES = 32 << 20


def read(path: Path | str) -> Taxonomy:
    """Recognises the format by its contents."""
    path = Path(path).expanduser()
    require.at_most(path, _MAX_BYTES, "taxonomy")
    is_json = path.suffix.lower() == ".json" or files.read_text(path).lstrip().startswith(("[", "{"))
    return _from_json(path) if is_json else _from_table(path)


def download_audioset(data_dir: Path) -> Taxonomy:
    return read(downloads.fetch(AUDIOSET, data_dir / "downloads", remedy="give a copy with --ontology"))


def _from_json(path: Path) -> Taxonomy:
    nodes = files.read_json(path)
    if not isinstance(nodes, list) or not all(map(_is_node, nodes)):
        raise InputError(f"{path}: not an AudioSet ontology. Give a JSON list of objects with id and child_ids.")
    parents: dict[str, list[str]] = {node["id"]: [] for node in nodes}
    for node in nodes:
        for child in node.get("child_ids", []):
            if child not in parents:
                raise InputError(f"{path}: {node['id']!r} has the unknown child {child!r}. Add that node or remove it.")
            parents[child].append(node["id"])
    return _taxonomy(parents, path, {node["id"]: str(node["name"]) for node in nodes if node.get("name")})


def _from_table(path: Path) -> Taxonomy:
    """A row with no parent declares a top-level node; so does being only a parent."""
    table = tables.find(path, [[name] for name in _COLUMNS]) or tables.headerless(path, _COLUMNS)
    first_spelling = functools.partial(tables.first_spelling, seen={}, key=spelling)
    parents: dict[str, list[str]] = {}
    for row, (child, parent) in enumerate(zip(*map(table.texts, _COLUMNS), strict=True)):
        if not child:
            raise table.error(row, f"the parent {parent!r} has no child. Write the child first, then its parent.")
        above = parents.setdefault(first_spelling(child), [])
        if parent:
            above.append(first_spelling(parent))
            parents.setdefault(above[-1], [])
    if parents and not any(parents.values()):
        raise InputError(f"{path}: no row gives a parent. Write two columns, child and parent.")
    return _taxonomy(parents, path, {})


def _taxonomy(parents: dict[str, list[str]], path: Path, names: dict[str, str]) -> Taxonomy:
    if not parents:
        raise InputError(f"{path}: the taxonomy is empty. List each label under its parent.")
    return Taxonomy({node: tuple(dict.fromkeys(above)) for node, above in parents.items()}, str(path), names)


def _is_node(node: object) -> bool:
    if not isinstance(node, dict) or not isinstance(children := node.get("child_ids", []), list):
        return False
    return all(isinstance(name, str) for name in [node.get("id"), *children])

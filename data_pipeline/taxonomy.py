"""Sound taxonomies, as the parent and distance arrays that the losses take."""

import dataclasses
import graphlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from data_pipeline import downloads, files
from data_pipeline.errors import InputError

AUDIOSET = downloads.Remote(
    "https://raw.githubusercontent.com/audioset/ontology/d417d32bf59c711abb5910fd2f76a0eb44697991/ontology.json",
    "sha256:9c685f4403eecc3ca9be37fd7285cf212feaaea6ff7229d3e7ca89e0d1f2d15d",
)


@dataclasses.dataclass(frozen=True)
class Taxonomy:
    """Nodes by id. A node may have several parents; those with none hang from one unnamed root."""

    parents: Mapping[str, tuple[str, ...]]
    origin: str  # What to call it in an error.

    def __post_init__(self) -> None:
        try:
            graphlib.TopologicalSorter(self.parents).prepare()
        except graphlib.CycleError as error:
            cycle = " > ".join(error.args[1])
            raise InputError(f"{self.origin}: the taxonomy has a cycle, {cycle}. Remove one of its links.") from error

    def parent_matrix(self, nodes: Sequence[str]) -> np.ndarray:
        """[nodes, nodes], True where the column is a direct parent of the row."""
        return np.array([[other in self.parents[node] for other in nodes] for node in nodes])

    def distance_matrix(self, nodes: Sequence[str]) -> np.ndarray:
        """[nodes, nodes], the fewest edges from one node up to a common ancestor and down to the other."""
        below: dict[str | None, list[tuple[int, int]]] = {}
        for index, node in enumerate(nodes):
            for ancestor, edges in self._ancestors(node).items():
                below.setdefault(ancestor, []).append((index, edges))
        distances = np.full((len(nodes), len(nodes)), np.iinfo(np.int32).max, np.int32)
        for descendants in below.values():
            indices, heights = np.array(descendants).T
            block = np.ix_(indices, indices)
            distances[block] = np.minimum(distances[block], heights[:, None] + heights)
        return distances

    def _ancestors(self, node: str) -> dict[str | None, int]:
        """The fewest edges to the node itself, to each ancestor, and to the root (None)."""
        found: dict[str | None, int] = {node: 0}
        queue = [node]
        for child in queue:
            for parent in self.parents[child] or (None,):
                if parent not in found:
                    found[parent] = found[child] + 1
                    if parent is not None:
                        queue.append(parent)
        return found


def read_ontology(path: Path) -> Taxonomy:
    """Reads AudioSet's format: a JSON list of nodes, each with an `id` and its `child_ids`."""
    nodes = files.read_json(path)
    if not isinstance(nodes, list) or not all(map(_is_node, nodes)):
        raise InputError(f"{path}: not an AudioSet ontology. Give a JSON list of objects with id and child_ids.")
    parents: dict[str, list[str]] = {node["id"]: [] for node in nodes}
    for node in nodes:
        for child in node.get("child_ids", []):
            if child not in parents:
                raise InputError(f"{path}: {node['id']!r} has the unknown child {child!r}. Add that node or remove it.")
            parents[child].append(node["id"])
    return Taxonomy({node: tuple(dict.fromkeys(above)) for node, above in parents.items()}, str(path))


def download_audioset(data_dir: Path) -> Taxonomy:
    return read_ontology(downloads.fetch(AUDIOSET, data_dir / "downloads", remedy="give a copy with --ontology"))


def _is_node(node: object) -> bool:
    if not isinstance(node, dict) or not isinstance(children := node.get("child_ids", []), list):
        return False
    return all(isinstance(name, str) for name in [node.get("id"), *children])

"""Lays a model's commonest mistakes out on an outline of the taxonomy."""

import collections
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from data_pipeline.taxonomy import Taxonomy

_MOST_MISTAKES = 15


class Line(NamedTuple):
    name: str
    depth: int
    parent: int  # The number of its parent's line, or -1.
    label: str  # The test class that it stands for, or "" for a branch.


class Mistake(NamedTuple):
    true: int  # Numbers of lines.
    named: int
    share: float  # Of the true class's queries, in percent.
    edges: int


def outline(taxonomy: Taxonomy, nodes: Mapping[str, str]) -> list[Line]:
    """The labels below their ancestors, depth first. A node with several parents appears under the first."""
    children: dict[str | None, set[str]] = collections.defaultdict(set)
    labels = collections.defaultdict(list)
    for label, node in nodes.items():
        labels[node].append(label)
        while taxonomy.parents[node]:
            children[parent := taxonomy.parents[node][0]].add(node)
            node = parent
        children[None].add(node)
    lines: list[Line] = []

    def add(below: str | None, depth: int, parent: int) -> None:
        for node in sorted(children[below], key=taxonomy.name):
            lines.extend(Line(label or taxonomy.name(node), depth, parent, label) for label in labels[node] or [""])
            add(node, depth + 1, len(lines) - 1)

    add(None, 0, -1)
    return lines


def commonest(
    lines: list[Line], classes: Mapping[str, Any], taxonomy: Taxonomy, nodes: Mapping[str, str]
) -> list[Mistake]:
    """From `classes` of results.json."""
    numbers = {line.label: number for number, line in enumerate(lines)}

    def pairs() -> Iterator[tuple[float, str, str]]:
        for true, figures in classes.items():
            yield from ((share, true, named) for named, share in figures["mistaken_for"].items())

    return [
        Mistake(numbers[true], numbers[named], share, taxonomy.distance_matrix([nodes[true], nodes[named]])[0, 1])
        for share, true, named in sorted(pairs(), reverse=True)[:_MOST_MISTAKES]
    ]

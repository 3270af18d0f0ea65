import csv
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csgraph

from data_pipeline import taxonomy
from data_pipeline.errors import InputError


def test_audioset_reproduces_the_released_distances(shared):
    with (shared / "fsd50k" / "fsd_fs_distances.csv").open() as file:
        (_, *nodes), *rows = csv.reader(file)
    distances = taxonomy.read_ontology(shared / "audioset" / "ontology.json").distance_matrix(nodes)
    assert [row[0] for row in rows] == nodes
    np.testing.assert_array_equal(distances, np.array(rows)[:, 1:].astype(int))


@given(st.lists(st.floats(0, 1, exclude_max=True), min_size=1, max_size=20))
def test_distances_in_a_tree_are_shortest_paths(draws):
    parents = {node: int(draw * node) for node, draw in enumerate(draws, start=1)}  # Node 0 is the root.
    edges = np.zeros((len(draws) + 1,) * 2)
    edges[list(parents), list(parents.values())] = 1
    tree = taxonomy.Taxonomy({str(n): (str(p),) if p else () for n, p in parents.items()}, "test")
    nodes = list(tree.parents)
    np.testing.assert_array_equal(tree.distance_matrix(nodes), csgraph.shortest_path(edges, directed=False)[1:, 1:])
    np.testing.assert_array_equal(tree.parent_matrix(nodes), edges[1:, 1:])


def test_a_shared_child_is_no_shortcut_between_its_parents():
    graph = taxonomy.Taxonomy({"A": (), "B": (), "a": ("A",), "b": ("B",), "both": ("a", "b")}, "test")
    np.testing.assert_array_equal(graph.distance_matrix(["a", "b", "both"]), [[0, 4, 1], [4, 0, 1], [1, 1, 0]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps([{"id": "a", "child_ids": ["b"]}, {"id": "b", "child_ids": ["a"]}]), "cycle, a > b > a"),
        (json.dumps([{"id": "a", "child_ids": ["b"]}]), "unknown child 'b'"),
        (json.dumps([{"name": "a"}]), "not an AudioSet ontology"),
        ("[\n{", "line 2: not valid JSON"),
    ],
)
def test_a_bad_ontology_is_refused_with_its_cause(text, message, tmp_path):
    (tmp_path / "o.json").write_text(text)
    with pytest.raises(InputError, match=message):
        taxonomy.read_ontology(tmp_path / "o.json")

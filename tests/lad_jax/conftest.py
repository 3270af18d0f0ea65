import numpy as np
import pytest

from data_pipeline.datasets import labels
from data_pipeline.datasets.recordings import Recording
from data_pipeline.taxonomy import Taxonomy


@pytest.fixture(scope="session")
def tangled():
    """Labels and hierarchy of a set with two sounds in some clips, two clips to a recording and two-parent classes."""
    leaves = {f"leaf{i}": (f"branch{i % 3}", "branch3")[: 1 + (i < 2)] for i in range(10)}
    graph = Taxonomy({f"branch{i}": () for i in range(4)} | leaves, "test")
    rng = np.random.default_rng(0)
    recordings = [
        Recording(
            name=str(i),
            split="train",
            group=str(i // 2),
            labels=tuple({f"leaf{i // 12}", f"leaf{rng.integers(10) if i % 5 == 0 else i // 12}"}),
        )
        for i in range(120)
    ]
    return labels.for_training(recordings, graph, {})

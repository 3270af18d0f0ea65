"""The report of a LaD-ProtoNet run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from data_pipeline.datasets.labels import Labels
from data_pipeline.taxonomy import Taxonomy
from experiments.reports import mistake_map, run_page
from lad_jax.evaluation import protocol

_PICTURED_CLIPS = 300


def write(
    workdir: Path,
    settings: Mapping[str, Any],
    results: Mapping[str, Any],
    *,
    embed: protocol.Embed,
    test: Labels,
    taxonomy: Taxonomy,
    nodes: Mapping[str, str],
) -> None:
    """`nodes` places each label in the taxonomy; without them, the labels are shown side by side."""
    if not nodes:
        taxonomy, nodes = Taxonomy.flat(test.classes), {label: label for label in test.classes}
    lines = mistake_map.outline(taxonomy, {label: nodes[label] for label in test.classes})
    mistakes = mistake_map.commonest(lines, results["classes"], taxonomy, nodes)
    clouds = run_page.clouds(_sample(embed, test))
    run_page.write(workdir, "lad_run.html", settings, results=results, lines=lines, mistakes=mistakes, clouds=clouds)


def _sample(embed: protocol.Embed, test: Labels) -> dict[str, np.ndarray]:
    """Embeddings of some classes. A clip with several labels stands for its rarest."""
    rng, narrowest = np.random.default_rng(0), test.narrowest()
    classes = np.sort(rng.permutation(np.unique(narrowest))[: run_page.MOST_GROUPS])
    chosen = [rng.permutation(test.clips[narrowest == own])[: _PICTURED_CLIPS // len(classes)] for own in classes]
    return {test.classes[own]: embed(clips[:, None]) for own, clips in zip(classes, chosen, strict=True)}

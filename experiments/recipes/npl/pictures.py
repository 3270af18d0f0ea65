"""The embeddings that pictures of a run show. Only the pictures see the references beyond the shots."""

from typing import Any

import numpy as np

from data_pipeline.annotations.events import first_shots
from data_pipeline.datasets import dcase
from data_pipeline.datasets.recordings import Catalogue
from data_pipeline.shards.store import Store
from experiments.recipes.npl.searching import Searcher
from npl_jax import spans
from npl_jax.inference import search

_RECORDINGS, _WINDOWS = 6, 120


def embeddings(searcher: Searcher, variables: Any, test: Catalogue, store: Store) -> dict[str, np.ndarray]:
    """[2, windows, features], within and outside the events, for each subset's first recording."""
    firsts: dict[str, int] = {}
    for index, recording in enumerate(test.recordings):
        firsts.setdefault(dcase.subset(test, recording), index)
    pictured = {}
    for index in list(firsts.values())[:_RECORDINGS]:
        events, features, rng = test.recordings[index].events, store.features(index), np.random.default_rng(0)
        encode, support = searcher.encoder(variables, store, index, first_shots(events), adapt=False)
        marked = spans.of_events(events, store.frame_rates[index], len(features))
        if not len(gaps := spans.gaps(marked, len(features))):
            continue
        positives = spans.evenly(rng, marked[[event.certain for event in events]], _WINDOWS)
        sides = spans.with_context(positives, support.window, len(features)), spans.by_length(rng, gaps, _WINDOWS)
        embedded = [search.embed_spans(rng, encode, features, side, support.window) for side in sides]
        pictured[test.recordings[index].name] = np.stack(embedded)
    return pictured

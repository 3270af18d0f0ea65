"""The paper's inference: slide a window over a recording and compare it with prototypes."""

from collections.abc import Callable, Iterator, Sequence

import jax
import numpy as np

from data_pipeline.annotations.events import Event
from data_pipeline.arrays import batching
from npl_jax import spans
from npl_jax.config import Inference
from npl_jax.inference import events, scores
from npl_jax.inference.windows import Support

# From [windows, frames, mels] to [windows, features].
Encode = Callable[[np.ndarray], jax.Array]

_POSITIVE_WINDOWS = 120
_NEGATIVE_PROTOTYPES, _WINDOWS_PER_PROTOTYPE = 6, 30

_probability = jax.jit(scores.positive_probability)


def embed_spans(
    rng: np.random.Generator, encode: Encode, features: np.ndarray, chosen: np.ndarray, window: int
) -> np.ndarray:
    """[spans, features], the embedding of one window from each span of a [frames, mels] recording."""
    return batching.apply(encode, features[spans.cut(rng, chosen, window)])


def search(
    rng: np.random.Generator,
    encode: Encode,
    features: np.ndarray,
    support: Support,
    shots: Sequence[Event],
    *,
    frame_rate: float,
    config: Inference,
) -> list[Event]:
    """The events after the last shot of a [frames, mels] recording, in true seconds."""
    if support.query_start >= len(features) or not len(support.negatives):
        return []  # The shots reach the end, so nothing is left to search.
    positive = embed_spans(
        rng, encode, features, spans.evenly(rng, support.positives, _POSITIVE_WINDOWS), support.window
    )
    drawn = spans.by_length(rng, support.negatives, _NEGATIVE_PROTOTYPES * _WINDOWS_PER_PROTOTYPE)
    negatives = embed_spans(rng, encode, features, drawn, support.window)
    prototypes = positive.mean(axis=0), negatives.reshape(_NEGATIVE_PROTOTYPES, _WINDOWS_PER_PROTOTYPE, -1).mean(axis=1)
    step = max(support.window // config.steps_per_window, 1)

    def probabilities() -> Iterator[np.ndarray]:
        # A window speaks for the step at its centre, which gives finer edges than its whole length would.
        first = support.query_start - (support.window - step) // 2
        for rows, real in batching.fixed_batches(-(-(len(features) - support.query_start) // step)):
            frames = np.clip(first + step * rows[:, None] + np.arange(support.window), 0, len(features) - 1)
            yield np.asarray(_probability(encode(features[frames]), *prototypes))[real]

    shortest = min(shot.end_s - shot.start_s for shot in shots) * frame_rate
    min_length = config.shortest_share * shortest / step
    [runs] = events.find(probabilities(), thresholds=[config.threshold], min_length=min_length)
    edges = spans.table(runs) * step + support.query_start
    return [Event(*times) for times in (np.minimum(edges - 0.5, len(features) - 1) / frame_rate).tolist()]

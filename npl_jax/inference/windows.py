"""What the paper's inference takes from a recording's shots: a window length, positives and negatives."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from data_pipeline.annotations.events import Event
from npl_jax import encoders, spans

_PADDING_S = 0.025
_ENOUGH_GAPS_S = 5.0


class Support(NamedTuple):
    """In frames."""

    window: int
    positives: np.ndarray  # Spans of the padded shots.
    negatives: np.ndarray  # Spans taken to lack the target.
    query_start: int  # Where the last shot ends.


def window_length(longest_shot: int) -> int:
    """The window for a longest shot, both in frames.

    It is rounded to 8, 12, 16, 24, 32, 48 and so on, so that all recordings share a few compiled shapes.
    """
    divisor = 1 if longest_shot < 30 else 2 if longest_shot <= 60 else 4 if longest_shot < 500 else 8
    wanted = max(longest_shot / divisor, encoders.MINIMUM_FRAMES)
    octave = 2 ** int(np.log2(wanted))
    return min((octave, octave * 3 // 2, 2 * octave), key=lambda size: abs(np.log(size / wanted)))


def support(features: np.ndarray, shots: Sequence[Event], *, frame_rate: float, played_frame_rate: float) -> Support:
    """Finds the support of a [frames, mels] recording.

    Args:
        features: Only read if the gaps between the shots are too few.
        shots: The only labels that are known.
        frame_rate: Frames for each true second, for the shots' times.
        played_frame_rate: Frames for each second as the model hears it. It is lower for slowed recordings.
    """
    marked = spans.of_events(shots, frame_rate, len(features))
    positives = spans.widen(marked, round(_PADDING_S * played_frame_rate), len(features))
    window, query_start = window_length(int(spans.lengths(positives).max())), int(marked[:, 1].max())
    negatives = spans.gaps(marked, query_start)
    if (missing := _ENOUGH_GAPS_S * played_frame_rate - spans.lengths(negatives).sum()) > 0:
        negatives = np.concatenate([negatives, _quietest(features, query_start, window, int(missing))])
    return Support(window, positives, negatives, query_start)


def _quietest(features: np.ndarray, start: int, window: int, frames: int) -> np.ndarray:
    """Windows after `start`: enough for `frames`, but at most the quietest third, since calls may be dense."""
    count = (len(features) - start) // window
    levels = features[start : start + count * window].reshape(count, window * features.shape[1]).max(axis=1)
    chosen = np.argsort(levels, kind="stable")[: min(frames // window, count // 3) + 1]
    return start + window * (chosen[:, None] + [0, 1])

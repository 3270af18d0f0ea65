"""One pass of the networks over a stream of frames, in pieces of one shape."""

import functools
from collections.abc import Iterable, Iterator, Sequence

import jax
import numpy as np
from scipy import ndimage

from data_pipeline.audio import streams
from npl_jax.detection import network

MOST_SMOOTHING = 24  # Decisions.
_MARGIN = 96  # Frames: more than the network's reach and the smoothing's together.
_PIECE = 4096


def scan(
    ratios: Iterable[np.ndarray],
    members: Sequence[network.Member],
    *,
    encoder_name: str,
    smoothing: int,
) -> Iterator[np.ndarray]:
    """Yields [decisions, 2]: the members' mean log odds, and its mean over `smoothing` decisions."""
    members = jax.device_put(members)

    def decide(frames: np.ndarray) -> np.ndarray:
        odds = np.mean([_log_odds(member, frames, encoder_name) for member in members], axis=0)
        return np.stack([odds, ndimage.uniform_filter1d(odds, smoothing)], axis=1)

    return streams.with_context(ratios, decide, size=_PIECE, margin=_MARGIN, stride=network.STRIDE)


@functools.partial(jax.jit, static_argnums=2)
def _log_odds(member: network.Member, frames: jax.Array, encoder_name: str) -> jax.Array:
    embeddings = network.Network(encoder_name).apply(member.variables, frames[None])
    return network.log_odds(embeddings[0], member.sums, member.counts)

"""Several channels as one."""

from collections.abc import Iterable, Iterator

import numpy as np

_OPPOSED = -0.5  # A correlation that microphones give only if one is wired the other way round.
_STRIDE = 7


def mono(blocks: Iterable[np.ndarray], channel: int) -> Iterator[np.ndarray]:
    """From [samples, channels]: one channel, from 1, or for 0 their mean, inverting any that would cancel."""
    signs = None
    for block in blocks:
        if channel or block.shape[1] == 1:
            yield np.ascontiguousarray(block[:, max(channel - 1, 0)])
        else:
            signs = _signs(block, np.ones(block.shape[1], np.float32) if signs is None else signs)
            yield block @ (signs / len(signs))


def _signs(block: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """Inverts the channels that oppose the loudest. Differences ignore DC offsets and the rumble of wind."""
    changes = (block[1::_STRIDE] - block[:-1:_STRIDE]) * signs
    with np.errstate(all="ignore"):
        energies = np.einsum("tc,tc->c", changes, changes)
        loudest = energies.argmax()
        correlations = changes[:, loudest] @ changes / np.sqrt(energies) / np.sqrt(energies[loudest])
    signs = np.where(correlations < _OPPOSED, -signs, signs)
    return signs * signs[0]

"""The example clips, the labels that they define, and what a listener makes of them."""

import collections
import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from data_pipeline import parallel
from data_pipeline.annotations import clip_lists
from data_pipeline.audio import reading, synthesis
from data_pipeline.errors import InputError
from data_pipeline.taxonomy import Taxonomy
from lad_jax import model
from lad_jax.tagging import classifier, listening

MAX_EXAMPLES = 5000
Source = Path | str | Mapping[str, Iterable[Path | str]]


@dataclasses.dataclass(frozen=True, eq=False)
class Examples:
    paths: Sequence[Path]
    labels: tuple[str, ...]  # Those with examples, then the ancestors that they imply.
    carried: np.ndarray  # [examples, labels with examples], bool.
    implied: np.ndarray  # [labels with examples, labels], True for the label itself and its ancestors.


def gather(source: Source, taxonomy: Taxonomy | None) -> Examples:
    by_path = collections.defaultdict(set)
    if isinstance(source, Mapping):
        for label, paths in source.items():
            for path in [paths] if isinstance(paths, str | Path) else paths:
                by_path[Path(path)].add(label)
    else:
        by_path.update({clip.path: set(clip.labels) for clip in clip_lists.read(Path(source), "--examples", taxonomy)})
    if not 0 < len(by_path) <= MAX_EXAMPLES:
        raise InputError(f"--examples: there are {len(by_path):,}. Give 1 to {MAX_EXAMPLES:,}; five a label will do.")
    own = sorted(set().union(*by_path.values()))
    taxonomy = taxonomy or Taxonomy.flat(own)
    nodes = list(taxonomy.locate(own).values())
    above = sorted(taxonomy.above(nodes).parents.keys() - set(nodes), key=taxonomy.name)
    implied = taxonomy.lineage_matrix(nodes + above)[: len(own)]
    given = np.array([[label in by_path[path] for label in own] for path in sorted(by_path)], np.float32)
    return Examples(sorted(by_path), (*own, *map(taxonomy.name, above)), given @ implied[:, : len(own)] > 0, implied)


def fit(examples: Examples, listener: listening.Listener, channel: int) -> tuple[classifier.Classifier, np.ndarray]:
    """The classifier, and the [labels with examples] amplitude of each one's loudest example."""
    amplitudes = np.zeros(len(examples.paths))

    def describe(index: int) -> listening.Description:
        """A long example is the mean of its segments, the louder counting for more."""
        path, total, embeddings, spectra = examples.paths[index], 0.0, np.float32(0), np.float32(0)
        for segments, heard in listener.hear(reading.blocks(path, channel=channel), reading.info(path).sample_rate):
            weights = np.sqrt([np.ptp(segment.samples) for segment in segments], dtype=np.float32)
            total, amplitudes[index] = total + weights.sum(), max(amplitudes[index], weights.max() ** 2)
            embeddings += np.tensordot(weights, heard.embeddings, 1)[None]
            spectra += np.tensordot(weights, heard.spectra, 1)[None]
        if not total and examples.carried[index].any():
            raise InputError(f"{path} is silent, so it cannot be an example. Remove it, or check --channel.")
        return listening.Description(model.to_sphere(embeddings, 1.0), np.asarray(spectra / (total or 1.0)))

    described = listening.join(parallel.ordered_map(describe, range(len(examples.paths))))
    fitted = classifier.fit(described, examples.carried, listener.describe(_strangers(listener)))
    return fitted, np.max(examples.carried * amplitudes[:, None], axis=0)


def _strangers(listener: listening.Listener) -> list[np.ndarray]:
    """Plain tones, sweeps and noises. Without sounds that carry no label, every sound would get one."""
    rng, rate, length = np.random.default_rng(0), listener.sample_rate, listener.length
    tones = [
        synthesis.sound(rng, kind, hz=share * rate, duration_s=length / rate, sample_rate=rate, harmonics=harmonics)
        for kind in synthesis.KINDS
        for share, harmonics in ((0.015, 4), (0.1, 1))
    ]
    noises = [synthesis.noise(rng, length, rate, low_hz=share * rate, high_hz=rate / 2) for share in (0.002, 0.02, 0.1)]
    return [*tones, *noises, rng.standard_normal(length)]

"""A built-in tagging set: 36 synthetic sounds under a two-level taxonomy, often two to a clip."""

import itertools
from pathlib import Path

import numpy as np

from data_pipeline import files
from data_pipeline.audio import synthesis
from data_pipeline.datasets.recordings import Catalogue, Recording, Split
from data_pipeline.taxonomy import Taxonomy

_VERSION = 1  # Raise it with any change to the sounds: it names their folder in the cache.
_SAMPLE_RATE = 16_000
_CLIP_S = 1.27
_CLIPS_PER_CLASS = 24
_PITCHES_HZ = {"low": 350.0, "middle": 800.0, "high": 1800.0}
_HARMONICS = {"pure": 1, "rich": 3}
_FAMILIES = {"steady": ("tone", "noise"), "sweep": ("rising", "falling"), "rhythmic": ("trill", "pulses")}
_CLASSES = ["_".join(parts) for parts in itertools.product(synthesis.KINDS, _PITCHES_HZ, _HARMONICS)]

TAXONOMY = Taxonomy(
    dict.fromkeys(_FAMILIES, ())
    | {kind: (family,) for family, kinds in _FAMILIES.items() for kind in kinds}
    | {label: (label.partition("_")[0],) for label in _CLASSES},
    "the demo taxonomy",
)


def create(data_dir: Path) -> Catalogue:
    """Lists the clips, and synthesises them into the cache if they are not there."""
    recordings = _recordings()
    folder = data_dir / "synthesised" / f"demo-{_VERSION}"
    with files.building(folder) as partial:
        if partial:
            import soundfile

            for index, recording in enumerate(recordings):
                clip = _clip(np.random.default_rng(index), recording.labels)
                soundfile.write(partial / recording.name, clip, _SAMPLE_RATE)
    return Catalogue("demo", folder, recordings)


def _recordings() -> tuple[Recording, ...]:
    rng = np.random.default_rng(0)
    order = rng.permutation(_CLASSES).tolist()
    splits: dict[Split, list[str]] = {"train": order[:22], "validation": order[22:28], "test": order[28:]}
    recordings = []
    for split, classes in splits.items():
        for label, take in itertools.product(classes, range(_CLIPS_PER_CLASS)):
            other = str(rng.choice([name for name in classes if name != label]))
            name = f"{label}_{take:02}.wav"
            labels = (label, other) if take % 4 == 0 else (label,)
            recordings.append(Recording(name=name, split=split, group=name, labels=labels))
    return tuple(recordings)


def _clip(rng: np.random.Generator, labels: tuple[str, ...]) -> np.ndarray:
    samples = round(_CLIP_S * _SAMPLE_RATE)
    clip = rng.uniform(0.005, 0.04) * synthesis.noise(rng, samples, _SAMPLE_RATE, low_hz=50, high_hz=8000)
    for label in labels:
        kind, pitch, timbre = label.split("_")
        wave = synthesis.sound(
            rng,
            kind,
            hz=_PITCHES_HZ[pitch] * 2 ** rng.uniform(-0.25, 0.25),
            duration_s=rng.uniform(0.3, 0.8),
            sample_rate=_SAMPLE_RATE,
            harmonics=_HARMONICS[timbre],
        )
        start = rng.integers(samples - len(wave))
        clip[start : start + len(wave)] += rng.uniform(0.1, 0.35) * wave
    return clip

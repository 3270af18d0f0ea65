"""A built-in detection set in DCASE's layout: synthetic calls among other calls, at several sample rates."""

from pathlib import Path

import numpy as np

from data_pipeline import files, tables
from data_pipeline.annotations import dcase
from data_pipeline.audio import synthesis

_VERSION = 1  # Raise it with any change to the sounds: it names their folder in the cache.
_CALLS = 20  # Of each class in a recording.
# Each recording's sample rate and classes: a kind of sound, its pitch in Hz and its length in seconds.
_Class = tuple[str, float, float]
_TRAINING: dict[str, tuple[int, list[_Class]]] = {
    f"{kind}s": (22_050, [(kind, 700, 0.3), (other, 1700, 0.1), (kind, 3800, 0.15)])
    for kind, other in zip(synthesis.KINDS, reversed(synthesis.KINDS), strict=True)
}
_VALIDATION: dict[str, tuple[int, list[_Class]]] = {  # The first class is the target, and the only one marked.
    "birds/trill": (44_100, [("trill", 2600, 0.3), ("falling", 1100, 0.2)]),
    "birds/upsweep": (22_050, [("rising", 2400, 0.12), ("noise", 5000, 0.12)]),
    "bats/sweep": (192_000, [("falling", 40_000, 0.02), ("tone", 15_000, 0.03)]),
}


def create(data_dir: Path) -> Path:
    """The folder that holds Training_Set and Validation_Set. They are synthesised into the cache if need be."""
    folder = data_dir / "synthesised" / f"demo-calls-{_VERSION}"
    with files.building(folder) as partial:
        if partial:
            rng = np.random.default_rng(0)
            for name, (rate, classes) in _TRAINING.items():
                labels = [f"{kind}_{hz}" for kind, hz, _ in classes]
                _write(rng, partial / "Training_Set" / "mixed" / name, rate, classes, labels)
            for name, (rate, classes) in _VALIDATION.items():
                _write(rng, partial / "Validation_Set" / name, rate, classes, ["Q"])
    return folder


def _write(rng: np.random.Generator, stem: Path, rate: int, classes: list[_Class], labels: list[str]) -> None:
    import soundfile

    pieces, rows, position = [], [], 0
    for index in rng.permutation(np.repeat(np.arange(len(classes)), _CALLS)):
        kind, hz, duration_s = classes[index]
        gap = np.zeros(round(rate * classes[0][2] * rng.uniform(1, 3)))
        pitch, length = rng.uniform(0.9, 1.1, 2)
        call = synthesis.sound(rng, kind, hz=hz * pitch, duration_s=duration_s * length, sample_rate=rate, harmonics=2)
        pieces += [gap, rng.uniform(0.05, 0.4) * call]
        position += len(gap) + len(call)
        if index < len(labels):
            marks = ["POS" if column == index else "NEG" for column in range(len(labels))]
            rows.append([f"{stem.name}.wav", f"{(position - len(call)) / rate:.5f}", f"{position / rate:.5f}", *marks])
    wave = np.concatenate([*pieces, pieces[0]])
    wave += 0.02 * synthesis.noise(rng, len(wave), rate, low_hz=50, high_hz=rate / 2)
    tables.write(stem.with_suffix(".csv"), [*dcase.COLUMNS, *labels], rows)
    soundfile.write(stem.with_suffix(".wav"), wave, rate)

"""The field detector."""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from scipy import special

from data_pipeline import archives, parallel, progress
from data_pipeline.annotations.marks import Detection, Mark, Verdict, divided
from data_pipeline.audio import reading
from data_pipeline.errors import InputError
from npl_jax.detection import feedback, fitting, limits, material, network, salience, scanning, spectra
from npl_jax.detection.config import Fitting
from npl_jax.detection.rules import Rules, shots_threshold

FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Detector:
    """Finds one call type. Make one with `fit` or `load`; it does not change, and threads may share it."""

    label: str
    band_hz: tuple[float, float]
    channel: int
    resolution: spectra.Resolution
    rules: Rules
    encoder_name: str
    members: Sequence[network.Member] = dataclasses.field(repr=False)

    @classmethod
    def fit(
        cls,
        shots: Sequence[Mark],
        others: Sequence[Mark] = (),
        *,
        verdicts: Sequence[Verdict] = (),
        channel: int = 0,
        config: Fitting | None = None,
        pretrained: fitting.Pretrained | None = None,
        advance: Callable[[], object] = lambda: None,
    ) -> "Detector":
        """Fits a detector. Beside the marks, it reads a sample of their recordings, and no other audio.

        Args:
            shots: One or more calls, from one or several recordings, in any order. The first gives the label.
            others: Sounds that are known not to be the call.
            verdicts: Answers to an earlier detector's candidates. They teach the networks, and set the threshold.
            channel: Counted from 1; 0 averages the channels. It is also the default for `detect`.
            config: The seed, and how much work to do.
            pretrained: An encoder to start from.
            advance: Called after each of the `networks * steps` training steps.
        """
        limits.check(shots, [*others, *(mark for mark, _ in verdicts)])
        label, shots, others = shots[0].label, limits.ordered(shots), limits.sample(others)
        durations_s = [shot.duration_s for shot in shots]
        sample_rate = min(reading.info(path).sample_rate for path in {shot.audio for shot in shots})
        band_hz = _band(shots, spectra.survey(durations_s, sample_rate), channel)
        resolution = spectra.around(band_hz, durations_s, sample_rate)
        confirmed, rejected = map(limits.sample, divided(verdicts))
        gathered = material.gather(
            shots, others, resolution, channel=channel, unlabelled=True, confirmed=confirmed, rejected=rejected
        )
        members = fitting.fit(
            gathered,
            octave=resolution.bands_per_octave,
            config=config or Fitting(),
            pretrained=pretrained,
            advance=advance,
        )
        name = pretrained.encoder_name if pretrained else ""
        return cls(
            label=label,
            band_hz=band_hz,
            channel=channel,
            resolution=resolution,
            rules=_rules(gathered, members, name),
            encoder_name=name,
            members=members,
        )

    @property
    def threshold(self) -> float:
        """The score that a call must pass, as set from the shots or the verdicts."""
        return float(special.expit(self.rules.threshold))

    def detect(
        self,
        audio: Path | str,
        *,
        channel: int | None = None,
        threshold: float | None = None,
        advance: Callable[[float], object] = lambda seconds: None,
    ) -> list[Detection]:
        """Searches a sound file of any length and sample rate. `advance` is told the seconds of each block read."""
        path = Path(audio)
        sample_rate = reading.info(path).sample_rate
        blocks = reading.blocks(path, channel=self.channel if channel is None else channel)
        return self._search(blocks, sample_rate, str(path), threshold, advance)

    def detect_samples(
        self, samples: np.ndarray, sample_rate: int, *, threshold: float | None = None
    ) -> list[Detection]:
        """Searches mono [samples]."""
        return self._search(reading.from_array(samples), sample_rate, "The audio", threshold, lambda seconds: None)

    def save(self, path: Path | str) -> None:
        arrays = {str(index): member._asdict() for index, member in enumerate(self.members)}
        archives.save(Path(path), self._header(), arrays)

    @classmethod
    def load(cls, path: Path | str) -> "Detector":
        header, arrays = archives.load(Path(path), kind="detector", version=FORMAT_VERSION)
        return cls(
            label=header["label"],
            band_hz=tuple(header["band_hz"]),
            channel=header["channel"],
            resolution=spectra.Resolution(**header["resolution"]),
            rules=Rules(**header["rules"]),
            encoder_name=header["encoder_name"],
            members=[network.Member(**arrays[str(index)]) for index in range(len(arrays))],
        )

    def fingerprint(self) -> str:
        """Differs between any two detectors that could give different results."""
        weights = b"".join(np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(self.members))
        return hashlib.sha256(json.dumps(self._header()).encode() + weights).hexdigest()[:16]

    def _header(self) -> dict[str, Any]:
        settings = dataclasses.asdict(dataclasses.replace(self, members=()))
        del settings["members"]
        return {"kind": "detector", "format_version": FORMAT_VERSION, **settings}

    def _search(
        self,
        blocks: Iterable[np.ndarray],
        sample_rate: int,
        name: str,
        threshold: float | None,
        advance: Callable[[float], object],
    ) -> list[Detection]:
        if threshold is not None and not 0 < threshold < 1:
            raise InputError(f"The threshold must be between 0 and 1; got {threshold}.")
        self._require_band(sample_rate, name)
        samples = 0

        def counted() -> Iterator[np.ndarray]:
            nonlocal samples
            for block in blocks:
                samples += len(block)
                advance(len(block) / sample_rate)
                yield block

        # Three stages at once: decoding, the spectrogram, and the networks.
        ratios = parallel.ahead(spectra.ratios(parallel.ahead(counted()), sample_rate, self.resolution))
        decisions = scanning.scan(ratios, self.members, encoder_name=self.encoder_name, smoothing=self.rules.smoothing)
        log_odds = self.rules.threshold if threshold is None else special.logit(threshold)
        with parallel.one_blas_thread():
            runs = self.rules.calls(decisions, log_odds)

        def seconds(decision: int) -> float:
            return min(self.resolution.edge_s(network.STRIDE * decision), samples / sample_rate)

        found = (Detection(seconds(run.start), seconds(run.stop), float(special.expit(run.peak))) for run in runs)
        return [detection for detection in found if detection.end_s > detection.start_s]

    def _require_band(self, sample_rate: int, name: str) -> None:
        low_hz, high_hz = self.band_hz
        cause = f"{name} ends at {sample_rate / 2:.0f} Hz, and the calls are at {low_hz:.0f} to {high_hz:.0f} Hz"
        if sample_rate / 2 <= low_hz:
            raise InputError(f"{cause}. Search recordings made at a higher sample rate.")
        if sample_rate / 2 < high_hz:
            progress.say(f"Warning: {cause}, so some may be missed.")


def _rules(gathered: material.Material, members: Sequence[network.Member], encoder_name: str) -> Rules:
    rules = Rules.from_shots(gathered.shots)
    pieces = scanning.scan([gathered.ratios], members, encoder_name=encoder_name, smoothing=rules.smoothing)
    decisions = np.concatenate(list(pieces))
    threshold = feedback.threshold(gathered, decisions, from_shots=shots_threshold(gathered.shots, decisions))
    return dataclasses.replace(rules, threshold=threshold)


def _band(shots: Sequence[Mark], survey: spectra.Resolution, channel: int) -> tuple[float, float]:
    """The marked band, or else the one that stands out. A mark on a waveform spans everything, and says nothing."""
    nyquist_hz = survey.sample_rate / 2
    marked = [band for shot in shots if (band := shot.band_hz) and (band[0] > 0 or band[1] < 0.99 * nyquist_hz)]
    if not marked:
        nearby = material.gather(shots, (), survey, channel=channel, unlabelled=False)
        return salience.call_band(nearby.ratios, nearby.shots, survey.centres_hz)
    low_hz, high_hz = np.quantile([band[0] for band in marked], 0.25), np.quantile([band[1] for band in marked], 0.75)
    if low_hz >= nyquist_hz:
        raise InputError(
            f"The shots are marked above {low_hz:.0f} Hz, but their audio ends at {nyquist_hz:.0f} Hz. Check --audio."
        )
    return float(low_hz), float(min(high_hz, nyquist_hz))

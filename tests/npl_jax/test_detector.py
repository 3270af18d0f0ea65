import dataclasses
import tracemalloc

import numpy as np
import pytest
import soundfile
import soxr

from data_pipeline.audio import reading
from data_pipeline.datasets import dcase
from data_pipeline.errors import InputError
from npl_jax import Detector, Fitting, Mark, read_shots
from npl_jax.detection import detector as detectors
from npl_jax.detection import material, scanning
from npl_jax.detection.config import PARTS
from tests import scenery

QUICK = Fitting(networks=2, steps=120)
BIRD = {"rate": 22_050, "hz": 3000, "length_s": 0.12}


@pytest.fixture(scope="module")
def marks(tmp_path_factory):
    return scenery.record(tmp_path_factory.mktemp("bird") / "bird.wav", count=30, **BIRD)


@pytest.fixture(scope="module")
def detector(marks):
    return Detector.fit(marks[:5], config=QUICK)


def test_it_finds_the_calls_with_sharp_onsets_up_to_the_last_sample(detector, marks):
    found = detector.detect(marks[0].audio)
    assert scenery.f_measure(found, marks) == 1
    assert np.abs([f.start_s - m.start_s for f, m in zip(found, marks, strict=True)]).mean() < 0.015
    assert found[-1].end_s <= marks[-1].end_s
    assert detector.band_hz[0] < 3000 < detector.band_hz[1]


@pytest.mark.parametrize(
    "setting",
    [
        {"rate": 500_000, "hz": 60_000, "length_s": 0.003, "duty": 0.03},  # A bat.
        {"rate": 2500, "hz": 400, "length_s": 0.4, "kind": "tone"},  # An insect's wingbeat.
        {"rate": 4000, "hz": 700, "length_s": 30.0, "kind": "pulses", "rival": "noise", "count": 10, "duty": 0.25},
        {**BIRD, "duty": 0.7, "rival": None, "count": 600},
        {**BIRD, "rate": 11_025, "duty": 0.003},
    ],
    ids=["3ms", "2500Hz", "30s", "dense", "sparse"],
)
def test_resolution_follows_the_shots(setting, tmp_path):
    marks = scenery.record(tmp_path / "a.wav", **setting)
    assert scenery.f_measure(Detector.fit(marks[:5]).detect(tmp_path / "a.wav"), marks) >= 0.9


def test_every_part_of_the_ablation_changes_the_fit(marks):
    configs = [Fitting(networks=1, steps=20, complete=True, without=part) for part in ("nothing", *PARTS)]
    assert len({Detector.fit(marks[:5], config=config).fingerprint() for config in configs}) == len(configs)


def test_scattered_shots_from_two_recordings_at_two_rates_will_do(marks, tmp_path):
    more = scenery.record(tmp_path / "b.flac", **BIRD | {"rate": 48_000}, seed=1)
    detector = Detector.fit([marks[25], more[7], marks[3]], config=QUICK)
    assert min(scenery.f_measure(detector.detect(each[0].audio), each) for each in (marks, more)) >= 0.9


def test_one_shot_will_do(marks):
    assert scenery.f_measure(Detector.fit(marks[4:5], config=QUICK).detect(marks[0].audio), marks) >= 0.9


def test_a_marked_band_picks_one_of_two_sounds_that_coincide_in_the_shots(tmp_path):
    high = scenery.record(tmp_path / "high.wav", **BIRD, rival=None, count=20)
    scenery.record(tmp_path / "low.wav", **BIRD | {"hz": 900}, rival=None, count=20)  # At the same times.
    both, low = (soundfile.read(tmp_path / name)[0] for name in ("high.wav", "low.wav"))
    cut = round(high[4].end_s * BIRD["rate"]) + 500
    both[:cut] += 2 * low[:cut]
    both[cut:] += np.roll(low[cut:], 8000)
    soundfile.write(tmp_path / "high.wav", both / 2, BIRD["rate"])
    detector = Detector.fit([dataclasses.replace(mark, band_hz=(2000, 4500)) for mark in high[:5]], config=QUICK)
    assert detector.band_hz == (2000, 4500)
    assert scenery.f_measure(detector.detect(tmp_path / "high.wav"), high) >= 0.9


def test_other_marks_become_negatives(marks, tmp_path):
    similar = scenery.record(tmp_path / "similar.wav", **BIRD | {"hz": 3600}, rival=None, seed=2)
    alone, taught = (
        len(Detector.fit(marks[:5], others, config=QUICK).detect(similar[0].audio)) for others in ([], similar[:5])
    )
    assert taught < alone / 2


@pytest.mark.parametrize("rate", [11_025, 44_100, 96_000])
def test_recordings_at_other_rates_give_the_same_calls(rate, detector, marks):
    samples = soxr.resample(soundfile.read(marks[0].audio)[0], BIRD["rate"], rate)
    assert scenery.f_measure(detector.detect_samples(samples, rate), marks) >= 0.95


def test_a_rate_too_low_for_the_calls_is_refused(detector):
    with pytest.raises(InputError, match="ends at 1000 Hz"):
        detector.detect_samples(np.zeros(2000), 2000)


def test_pieces_give_the_result_of_the_whole(detector, marks, monkeypatch):
    samples = np.tile(soundfile.read(marks[0].audio)[0], 3)
    results = []
    for block, piece in ((1 << 30, 1 << 14), (10_007, 256)):
        monkeypatch.setattr(reading, "BLOCK_SAMPLES", block)
        monkeypatch.setattr(scanning, "_PIECE", piece)
        results.append(np.array(detector.detect_samples(samples, BIRD["rate"])))
    np.testing.assert_array_equal(results[0][:, :2], results[1][:, :2])
    np.testing.assert_allclose(results[0][:, 2], results[1][:, 2], atol=1e-4)


def test_a_long_recording_costs_no_more_memory_no_compilation_and_no_drift(detector, marks, tmp_path):
    samples, peaks = soundfile.read(marks[0].audio)[0], []
    compiled = scanning._log_odds._cache_size()
    for repeats in (6, 48):
        soundfile.write(tmp_path / "long.wav", np.tile(samples, repeats), BIRD["rate"])
        tracemalloc.start()
        found = detector.detect(tmp_path / "long.wav")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.25 * peaks[0]
    assert scanning._log_odds._cache_size() == compiled
    assert found[-2].start_s == pytest.approx(47 * marks[-1].end_s + marks[-2].start_s, abs=0.03)


def test_fitting_reads_a_bounded_sample_and_gives_the_same_shots(detector, marks, monkeypatch):
    whole = material.gather(marks[10:12], [], detector.resolution, channel=0, unlabelled=True)
    monkeypatch.setattr(material, "_UNLABELLED_FRAMES", 500)
    part = material.gather(marks[10:12], [], detector.resolution, channel=0, unlabelled=True)
    assert len(part.ratios) < len(whole.ratios) / 2
    peaks = [[np.log(m.ratios[start:stop].max()) for start, stop in m.shots] for m in (whole, part)]
    np.testing.assert_allclose(*peaks, atol=0.7)


@pytest.mark.parametrize("samples", [np.zeros(50_000), np.zeros(1), np.full(300, 0.5)])
def test_silence_and_scraps_hold_no_calls(samples, detector):
    assert detector.detect_samples(samples, BIRD["rate"]) == []


def test_a_channel_can_be_chosen(detector, marks, tmp_path):
    samples = soundfile.read(marks[0].audio)[0]
    soundfile.write(tmp_path / "stereo.wav", np.stack([0 * samples, samples], axis=1), BIRD["rate"])
    assert detector.detect(tmp_path / "stereo.wav", channel=1) == []
    assert detector.detect(tmp_path / "stereo.wav", channel=2) == detector.detect(marks[0].audio)
    with pytest.raises(InputError, match="--channel=3 does not exist"):
        detector.detect(tmp_path / "stereo.wav", channel=3)


def test_fitting_repeats_exactly_whatever_the_order_of_the_shots(detector, marks):
    assert Detector.fit(marks[4::-1], config=QUICK).fingerprint() == detector.fingerprint()


def test_a_saved_detector_is_the_same_and_other_files_are_refused(detector, marks, tmp_path, monkeypatch):
    detector.save(tmp_path / "saved")
    loaded = Detector.load(tmp_path / "saved")
    assert (loaded.fingerprint(), loaded.detect(marks[0].audio)) == (
        detector.fingerprint(),
        detector.detect(marks[0].audio),
    )
    with pytest.raises(InputError, match="not a saved detector"):
        Detector.load(marks[0].audio)
    monkeypatch.setattr(detectors, "FORMAT_VERSION", 0)
    with pytest.raises(InputError, match="format version 1"):
        Detector.load(tmp_path / "saved")


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ([], "from 1 to 1000 shots"),
        ([(1, 99)], "not within the recording"),
        ([(1, 1)], "must last"),
        ([(1, 2)], "No sound"),
    ],
)
def test_unusable_shots_are_refused(times, message, tmp_path):
    soundfile.write(tmp_path / "silence.wav", np.zeros(40_000), 8000)
    with pytest.raises(InputError, match=message):
        Detector.fit([Mark(tmp_path / "silence.wav", *pair) for pair in times])


def test_a_real_cisticola_is_found_among_other_birds(shared):
    test = dcase.read_test(shared / "calls" / "Validation_Set" / "NS")
    [recording] = [recording for recording in test.recordings if recording.name.startswith("Cisjun")]
    marks = [Mark(test.folder / recording.name, e.start_s, e.end_s) for e in recording.events if e.certain]
    assert scenery.f_measure(Detector.fit(marks[:5], config=QUICK).detect(marks[0].audio), marks) > 0.7


@pytest.mark.parametrize(
    "spoil",
    [
        lambda x: x + 0.4,
        lambda x: np.clip(8 * x, -1, 1),
        lambda x: np.append(x, np.zeros(200_000)),
        lambda x: np.stack([x, -x], axis=1),
    ],
    ids=["DC offset", "clipping", "silent tail", "opposed channels"],
)
def test_a_spoilt_recording_gives_the_same_calls(spoil, detector, marks, tmp_path):
    samples, rate = soundfile.read(marks[0].audio)
    soundfile.write(tmp_path / "a.wav", spoil(samples), rate)
    assert scenery.f_measure(detector.detect(tmp_path / "a.wav"), marks) >= 0.9


def test_a_shot_may_start_at_zero_and_one_too_short_is_refused_by_line(marks, tmp_path):
    (tmp_path / "t.txt").write_text("0\t0.1\twren\n0.5\t0.5001\twren\n")
    with pytest.raises(InputError, match=r"t\.txt, line 2: .* must last from 16 samples"):
        Detector.fit(read_shots(tmp_path / "t.txt", marks[0].audio).shots)

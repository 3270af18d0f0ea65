"""Sound files as recorders, editors and failing cards leave them."""

import contextlib
import struct

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from data_pipeline.audio import reading
from data_pipeline.errors import InputError

RATE = 16_000
TIME_S = np.arange(20 * RATE) / RATE  # More than one block.
WAVE = 0.4 * np.sin(2 * np.pi * (300 + 20 * TIME_S) * TIME_S) + np.random.default_rng(0).normal(0, 0.003, len(TIME_S))


def read(path, **options):
    return np.concatenate(list(reading.blocks(path, **options)))


def error(found, expected=WAVE):
    return np.sqrt(np.mean(np.square(found - expected[: len(found)])))


def patch(path, marker, offset, data):
    contents = bytearray(path.read_bytes())
    start = contents.index(marker) + offset
    contents[start : start + len(data)] = data
    path.write_bytes(contents)


@pytest.mark.parametrize(
    ("container", "subtype", "tolerance"),
    [
        ("WAV", "PCM_U8", 6e-3),
        ("WAV", "PCM_16", 1e-4),
        ("WAV", "PCM_24", 1e-6),
        ("WAV", "PCM_32", 1e-6),
        ("WAV", "FLOAT", 1e-6),
        ("WAV", "DOUBLE", 1e-6),
        ("WAVEX", "PCM_24", 1e-6),
        ("RF64", "PCM_16", 1e-4),
        ("W64", "PCM_16", 1e-4),
        ("AIFF", "PCM_16", 1e-4),
        ("FLAC", "PCM_24", 1e-6),
        ("OGG", "VORBIS", 0.02),
        ("OGG", "OPUS", 0.03),
        ("MP3", "MPEG_LAYER_III", 0.02),
    ],
)
def test_every_format_gives_its_samples_whole_in_excerpts_and_when_cut(container, subtype, tolerance, tmp_path, capsys):
    path = tmp_path / "Été #1.take 2.WAV"
    soundfile.write(path, WAVE, RATE, subtype, format=container)
    assert reading.info(path) == reading.Info(RATE, len(WAVE))
    whole = read(path)
    assert len(whole) == len(WAVE)
    assert error(whole) < tolerance
    excerpts = [np.concatenate(list(blocks)) for blocks in reading.excerpts(path, [(77, 99), (300_001, 310_000)])]
    np.testing.assert_allclose(np.concatenate(excerpts), whole[np.r_[77:99, 300_001:310_000]], atol=1e-6)
    assert not capsys.readouterr().err

    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 5])
    surviving = read(path)
    assert 0.45 < len(surviving) / len(WAVE) < 0.65
    assert error(surviving) < tolerance
    assert container == "MP3" or reading.info(path).samples == len(surviving)
    assert capsys.readouterr().err.count(f"{path} is cut short") == 1


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "FLOAT"])
@pytest.mark.parametrize(("container", "stated"), [("WAV", 0), ("WAV", 4800), ("WAVEX", 0), ("RF64", 0)])
def test_a_recorder_that_lost_power_loses_no_audio(container, stated, subtype, tmp_path, capsys):
    soundfile.write(path := tmp_path / "a.wav", np.stack([WAVE, WAVE / 2], axis=1), RATE, subtype, format=container)
    expected = read(path)
    if container == "RF64":
        patch(path, b"ds64", 8, bytes(24))
    else:
        patch(path, b"RIFF", 4, struct.pack("<I", 36 + stated))
        patch(path, b"data", 4, struct.pack("<I", stated))
    np.testing.assert_array_equal(read(path), expected)
    assert reading.info(path).samples == len(WAVE)
    assert "never closed" in capsys.readouterr().err


@pytest.mark.parametrize("trailer", [b"guan" + struct.pack("<I", 9000) + b"x" * 9000, b"ID3\3\0" + b"\xff" * 9000])
def test_metadata_after_the_samples_is_not_audio(trailer, tmp_path, capsys):
    soundfile.write(path := tmp_path / "a.wav", WAVE, RATE)
    path.write_bytes(path.read_bytes() + trailer)
    assert len(read(path)) == len(WAVE)
    assert not capsys.readouterr().err


def test_rf64_is_read_past_four_gigabytes(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", np.zeros(10), RATE, format="RF64")
    start, samples = path.read_bytes().index(b"data") + 8, 2**31 + 5000
    patch(path, b"ds64", 8, struct.pack("<3Q", start + 2 * samples - 8, 2 * samples, samples))
    with path.open("r+b") as file:  # Sparse, so it takes no room.
        file.seek(start + 2 * (samples - 2))
        file.write(struct.pack("<2h", 8192, -16384))
    assert reading.info(path).samples == samples
    assert [next(blocks).tolist() for blocks in reading.excerpts(path, [(samples - 3, samples)])] == [[0, 0.25, -0.5]]


@pytest.mark.parametrize("gains", [(1, -1), (1, -0.8), (1, 1, -1, -1), (0, 1, -1), (1,) * 7])
def test_channels_that_would_cancel_are_inverted(gains, tmp_path):
    soundfile.write(path := tmp_path / "a.wav", np.outer(WAVE, gains), RATE, "FLOAT")
    np.testing.assert_allclose(np.abs(read(path)), np.abs(WAVE) * np.mean(np.abs(gains)), atol=1e-6)
    np.testing.assert_allclose(read(path, channel=2), gains[1] * WAVE, atol=1e-6)


def test_opposite_offsets_are_no_reason_to_invert(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", WAVE[:, None] / 10 + [0.5, -0.5], RATE, "FLOAT")
    np.testing.assert_allclose(read(path), WAVE / 10, atol=1e-6)


def test_a_corrupt_middle_is_an_error_and_not_a_shorter_file(tmp_path):
    soundfile.write(path := tmp_path / "a.flac", WAVE, RATE, "PCM_24")
    patch(path, b"fLaC", 200_000, bytes(20_000))
    with pytest.raises(InputError, match=r"a\.flac cannot be decoded"):
        read(path)


@pytest.mark.parametrize(
    ("samples", "rate", "cause"),
    [(np.zeros((9, 257)), RATE, "limit is 256"), (np.zeros(9), 1, "1 Hz"), (np.full(9, 1e30), RATE, "in range")],
)
def test_audio_past_a_limit_is_refused(samples, rate, cause, tmp_path):
    soundfile.write(tmp_path / "a.wav", samples, rate, "FLOAT")
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "a.wav")


def test_a_folder_gives_every_sound_once_and_no_hidden_file(tmp_path):
    names = ["a/Été #1.2.WAV", "a/x.flac", "b/x.flac"]
    for name in [*names, "a/._x.flac", ".trash/y.wav", "a/notes.txt"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert sorted(reading.named(tmp_path, "--audio").values()) == sorted(names)


@given(st.sampled_from(["WAV", "RF64", "FLAC", "OGG"]), st.integers(4, 90), st.binary(max_size=6), st.integers(0, 4000))
def test_any_damage_gives_finite_samples_or_our_error(tmp_path_factory, container, place, junk, cut):
    soundfile.write(path := tmp_path_factory.mktemp("damage") / "a.wav", WAVE[:3000], RATE, format=container)
    contents = path.read_bytes()
    path.write_bytes((contents[:place] + junk + contents[place + len(junk) :])[: len(contents) - cut])
    with contextlib.suppress(InputError):
        assert np.isfinite(read(path)).all()

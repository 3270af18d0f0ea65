import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from data_pipeline.audio import compression, reading, streams


@given(st.integers(1, 60), st.lists(st.integers(0, 60), max_size=5), st.integers(1, 9), st.sampled_from([1, 2]))
def test_a_filter_with_context_equals_the_filter_on_the_whole(count, cuts, size, stride):
    values = np.random.default_rng(count).random(count)

    def smooth(frames):
        return ndimage.uniform_filter1d(frames, 7, mode="reflect")[::stride]

    pieces = streams.with_context(np.split(values, sorted(cuts)), smooth, size=size * stride, margin=4, stride=stride)
    np.testing.assert_allclose(np.concatenate(list(pieces)), smooth(values))


def test_the_background_ignores_dense_calls_and_follows_a_step():
    calls = np.where(np.arange(12_000) % 100 < 70, 50.0, 1.0)
    powers = (calls * np.repeat([1e-6, 1e-2], 6000))[:, None].astype(np.float32)
    ratios = np.concatenate(list(compression.over_background(np.array_split(powers, 7), frames=200, floor=1e-12)))[:, 0]
    away = np.abs(np.arange(12_000) - 6000) > 120
    np.testing.assert_allclose(ratios[away], calls[away], rtol=1e-3)


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "mp3"])
def test_excerpts_are_slices_of_the_whole(suffix, tmp_path):
    soundfile.write(path := tmp_path / f"a.{suffix}", 0.5 * np.sin(np.arange(400_000) / 7), 44_100)
    whole, wanted = soundfile.read(path)[0], [(10, 500), (70_000, 350_000), (399_000, 400_000)]
    np.testing.assert_allclose(np.concatenate(list(reading.blocks(path))), whole, atol=1e-4)
    for (start, stop), blocks in zip(wanted, reading.excerpts(path, wanted), strict=True):
        np.testing.assert_allclose(np.concatenate(list(blocks)), whole[start:stop], atol=1e-4)

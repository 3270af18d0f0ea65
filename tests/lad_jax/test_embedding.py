import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import soundfile

from data_pipeline.audio import frontend
from data_pipeline.audio.frontend import Frontend
from data_pipeline.audio.normalisation import Normalisation
from data_pipeline.datasets.recordings import Catalogue, Recording
from data_pipeline.shards import store as stores
from lad_jax import augmentation, crops, encoders
from lad_jax.config import Config
from lad_jax.evaluation import embedding
from lad_jax.model import Model


def tone(hz, duration_s):
    time_s = np.arange(int(16_000 * duration_s)) / 16_000
    return 0.3 * np.sin(2 * np.pi * hz * time_s) * np.hanning(len(time_s))


WAVES = [tone(500, 1), tone(900, 1), np.concatenate([np.zeros(160_000), tone(500, 0.2)]), tone(500, 0.05)]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tones")
    for index, wave in enumerate(WAVES):
        soundfile.write(folder / f"{index}.wav", wave, 16_000, "FLOAT")
    recordings = tuple(Recording(name=f"{i}.wav", split="train", group=str(i)) for i in range(len(WAVES)))
    return stores.prepare(Catalogue("tones", folder, recordings), Frontend(), tmp_path_factory.mktemp("cache"))


def test_crops_find_a_short_sound_in_long_silence(store):
    cut = crops.random_crops(np.random.default_rng(0), store, np.array([2, 3] * 50), 32)
    assert cut.shape == (100, 32, 64)
    assert (cut.max(axis=(1, 2)) > store.frontend.silence + 5).all()


def test_a_sound_in_the_last_window_decides_the_embedding(store):
    def encode(windows):
        return np.stack([windows.max(axis=(1, 2)) > -5, windows.max(axis=(1, 2)) <= -5], axis=1)

    embeddings = embedding.embed(encode, store, np.array([[2], [3]]), Config(crop_frames=32, radius=2.0))
    np.testing.assert_allclose(embeddings, [[2, 0], [2, 0]], atol=0.02)


def test_mixing_spectrograms_is_close_to_mixing_audio(store):
    mixed = embedding.mix(store, np.array([[0, 1]]), np.arange(51)[None])[0][0]
    expected = frontend.from_samples(WAVES[0] + WAVES[1], 16_000, Frontend())
    np.testing.assert_allclose(mixed[expected > -5], expected[expected > -5], atol=0.3)  # 1.3 dB.


def test_augmentation_varies_with_the_key_and_stays_above_silence(store):
    features, silence = store.features(0).astype(np.float32), store.frontend.silence
    copies = jax.vmap(lambda key: augmentation.augment(key, features, silence=silence))(
        jax.random.split(jax.random.key(0), 99)
    )
    assert set((copies[:, 25].argmax(axis=1) - features[25].argmax()).tolist()) == set(range(-3, 4))
    assert copies.min() == pytest.approx(silence)


def test_vgg8_has_the_released_codes_size():
    outputs, variables = jax.eval_shape(
        lambda: encoders.Vgg8().init_with_output(jax.random.key(0), jnp.zeros((2, 101, 64)), train=False)
    )
    widths = [1, 64, 64, 128, 128, 256, 256, 512, 512]
    expected = sum(9 * a * b + 2 * b for a, b in itertools.pairwise(widths)) + 512 * 256 + 256
    assert sum(leaf.size for leaf in jax.tree.leaves(variables["params"])) == expected
    assert outputs.shape == (2, 256)


@pytest.mark.parametrize("encoder", encoders.ENCODERS)
def test_bfloat16_stays_close_to_float32(encoder):
    config, unit = Config(encoder=encoder), Normalisation(0.0, 1.0)
    features = np.random.default_rng(0).normal(size=(2, 21, 16)).astype(np.float32)
    variables = jax.jit(Model(config, unit).init)(jax.random.key(0), features)
    full, half = (
        jax.jit(Model(config, unit, dtype).apply)(variables, features) for dtype in (jnp.float32, jnp.bfloat16)
    )
    assert half.dtype == jnp.float32
    np.testing.assert_allclose(np.linalg.norm(full, axis=1), config.radius, rtol=1e-5)
    assert 0 < np.linalg.norm(full - half, axis=1).max() < 0.03 * config.radius

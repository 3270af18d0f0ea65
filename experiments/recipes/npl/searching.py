"""Searches each recording of a test set, after adapting to it if asked."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from data_pipeline.annotations.events import Event
from data_pipeline.audio.normalisation import Normalisation
from data_pipeline.errors import InputError
from data_pipeline.shards import feeding
from data_pipeline.shards.store import Store
from experiments.training import devices
from experiments.training import state as states
from experiments.training.config import Training
from experiments.training.task import Update
from npl_jax import augmentation, objectives, spans
from npl_jax.config import Config, Inference
from npl_jax.inference import search, windows
from npl_jax.model import Model

_ADAPTATION_DRAWS = 4  # One-way episodes in a step.


class Searcher:
    """Holds the compiled functions that recordings share, and nothing that one of them could leave for another."""

    def __init__(self, normalisation: Normalisation, config: Config, inference: Inference, training: Training) -> None:
        self._config, self._inference = config, inference
        self._training = dataclasses.replace(
            training, learning_rate=inference.adapt_learning_rate, warmup_steps=0, decay=1.0
        )
        model = Model(config.encoder, normalisation)
        self._encode = jax.jit(lambda variables, segments: model.apply(variables, segments)[0])
        update = Update(
            model=model.clone(dtype=devices.compute_dtype()),
            augment=augmentation.augment if config.augment else None,
            loss=lambda outputs, _: objectives.adaptation_loss(outputs, config),
        )
        self._step = devices.make_step(update, self._training, alone=True)

    def encoder(
        self, variables: Any, store: Store, index: int, shots: Sequence[Event], *, adapt: bool = True
    ) -> tuple[search.Encode, windows.Support]:
        """The encoder as adapted to one recording, and that recording's support."""
        played = store.frontend.sample_rate / store.frontend.hop_length
        features = store.features(index)
        support = windows.support(features, shots, frame_rate=store.frame_rates[index], played_frame_rate=played)
        if adapt and self._inference.adapt_steps and len(support.negatives):
            variables = self._adapt(variables, features, support, store.recordings[index].name)
        return functools.partial(self._encode, jax.device_put(variables)), support

    def find(self, variables: Any, store: Store, index: int, shots: Sequence[Event]) -> list[Event]:
        encode, support = self.encoder(variables, store, index, shots)
        rng, rate = np.random.default_rng(self._training.seed), store.frame_rates[index]
        return search.search(
            rng, encode, store.features(index), support, shots, frame_rate=rate, config=self._inference
        )

    def _adapt(self, variables: Any, features: np.ndarray, support: windows.Support, name: str) -> Any:
        state, count = states.initial(variables, self._training), 2 * self._config.shots
        for step in range(self._inference.adapt_steps):
            rng, drawn = feeding.step_rng(self._training.seed, step, stream=2), []
            for _ in range(_ADAPTATION_DRAWS):
                drawn += [spans.evenly(rng, support.positives, count), spans.by_length(rng, support.negatives, count)]
            segments = features[spans.cut(rng, np.concatenate(drawn), support.window)]
            state, measurements = self._step(state, feeding.Episode(segments, ()))
            if not np.isfinite(measurements["gradient_norm"]):
                raise InputError(f"Adapting to {name} gave a non-finite loss. Lower --adapt_learning_rate.")
        return jax.device_get(state.averaged)

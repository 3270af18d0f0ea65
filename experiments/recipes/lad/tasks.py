"""LaD-ProtoNet as a task for the training loop."""

import functools
from typing import Any

import numpy as np

from data_pipeline.datasets import labels as labelling
from data_pipeline.shards import feeding
from data_pipeline.shards.store import Store
from experiments.training import devices
from experiments.training.task import Task
from lad_jax import augmentation, crops, episodes, objectives, whitening
from lad_jax.config import STAGE, Config
from lad_jax.evaluation import embedding, protocol
from lad_jax.model import Model


def make(store: Store, labels: labelling.Labels, hierarchy: labelling.Hierarchy, config: Config, seed: int) -> Task:
    sampler, embedder = episodes.Sampler(labels, config), embedding.embedder(store, config)
    validation = labelling.of_split(store.recordings, "validation")

    def episode(step: int) -> feeding.Episode:
        rng = feeding.step_rng(seed, step)
        clips, targets = sampler(rng)
        stretch = augmentation.MAX_STRETCH * config.augment
        rows = crops.random_rows(rng, store, labels.clips[clips], config.crop_frames, stretch=stretch)
        return feeding.Episode(np.stack([rows, rng.permutation(rows)], axis=1) if config.augment else rows, targets)

    def finish(variables: Any) -> Any:
        if not config.is_layered:
            return variables
        chosen = whitening.sample(len(labels.clips))
        fitted = whitening.fit(embedder(variables)(labels.clips[chosen, None]), labels.narrowest()[chosen])
        return {**variables, "whitening": fitted._asdict()}

    return Task(
        name=STAGE,
        model=Model(config, store.normalisation, devices.compute_dtype()),
        episode=episode,
        load=store.read,
        augment=functools.partial(augmentation.augment, silence=store.frontend.silence) if config.augment else None,
        loss=functools.partial(objectives.episode_loss, hierarchy=hierarchy, config=config),
        finish=finish,
        validate=lambda variables: protocol.validate(embedder(variables), validation),
        criterion="accuracy_1shot",
    )

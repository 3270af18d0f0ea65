"""A LaD-ProtoNet run."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax

from data_pipeline import files
from data_pipeline.audio.frontend import Frontend
from data_pipeline.datasets import labels as labelling
from data_pipeline.datasets.sources import TaggingSource
from data_pipeline.shards import feeding
from data_pipeline.shards import store as stores
from experiments.training import devices, loop, workdirs
from experiments.training.config import Run, Training
from experiments.training.task import Task
from lad_jax import augmentation, crops, episodes, objectives
from lad_jax.config import Config, Protocol
from lad_jax.evaluation import embedding, protocol
from lad_jax.model import Model

_METHOD, _STAGE = "lad_protonet", "train"


def run(options: Run, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Trains if asked to, evaluates, and returns what it wrote to results.json."""
    workdir = Path(options.workdir)
    if options.mode == "train":
        return _train(workdir, settings)
    with workdirs.locked(workdir):
        return _evaluate(workdir, _saved_store(workdir, settings), settings)


def table(results: Mapping[str, Any]) -> str:
    def cell(figure: Mapping[str, float]) -> str:
        return f"{figure['mean']:.1f} ± {figure['ci95']:.1f}"

    lines = [f"Test classes, in percent with 95% intervals (checkpoint of step {results['step']})"]
    lines.append(f"{'':<18}{'mAP':>14}{'AUC':>14}{'F1':>14}")
    for title, figures in (("clips", results), ("mixtures of two", results["mixtures"])):
        lines.append(f"{title:<18}" + "".join(f"{cell(figures[name]):>14}" for name in ("map", "auc", "f1")))
    accuracy, apart = results["accuracy_5way_1shot"], results["accuracy_5way_1shot_recordings_apart"]
    return "\n".join([*lines, f"5-way 1-shot accuracy {cell(accuracy)}; with recordings kept apart {cell(apart)}"])


def make_task(
    store: stores.Store,
    labels: labelling.Labels,
    hierarchy: labelling.Hierarchy,
    config: Config,
    seed: int,
) -> Task:
    sampler = episodes.Sampler(labels, config)
    validation = labelling.of_split(store.recordings, "validation")
    embedder = _embedder(store, config)

    def episode(step: int) -> feeding.Episode:
        rng = feeding.step_rng(seed, step)
        clips, targets = sampler(rng)
        return feeding.Episode(crops.random_crops(rng, store, labels.clips[clips], config.crop_frames), targets)

    return Task(
        name=_STAGE,
        model=Model(config, store.normalisation, devices.compute_dtype()),
        episode=episode,
        augment=functools.partial(augmentation.augment, silence=store.frontend.silence) if config.augment else None,
        loss=functools.partial(objectives.episode_loss, hierarchy=hierarchy, config=config),
        validate=lambda variables: protocol.validate(embedder(variables), validation),
        criterion="accuracy_1shot",
    )


def _train(workdir: Path, settings: Mapping[str, Any]) -> dict[str, Any]:
    source, config, training = TaggingSource.pick(settings), Config.pick(settings), Training.pick(settings)
    # All that the labels can show to be wrong is found before any audio is read.
    catalogue = source.catalogue()
    labels, hierarchy = labelling.for_training(catalogue.recordings, *source.taxonomy())
    episodes.Sampler(labels, config)
    protocol.require_enough(*_held_out(catalogue.recordings), Protocol.pick(settings))
    with workdirs.locked(workdir):
        store = stores.prepare(catalogue, Frontend.pick(settings), source.cache)
        taxonomy = files.fingerprint([labels.classes, hierarchy.parents.tolist(), hierarchy.distances.tolist()])
        record = workdirs.Record(_METHOD, dict(settings), {"recordings": store.folder.name, "taxonomy": taxonomy})
        workdirs.claim(workdir, record)
        task = make_task(store, labels, hierarchy, config, training.seed)
        header = record.header(store.normalisation)
        loop.train(task, training, loop.initial_variables(task, training.seed), workdir=workdir, header=header)
        return _evaluate(workdir, store, settings)


def _evaluate(workdir: Path, store: stores.Store, settings: Mapping[str, Any]) -> dict[str, Any]:
    step, variables, _ = loop.best(workdir, _STAGE)
    held_out, episodes_wanted = _held_out(store.recordings), Protocol.pick(settings)
    protocol.require_enough(*held_out, episodes_wanted)
    figures = protocol.evaluate(_embedder(store, Config.pick(settings))(variables), *held_out, episodes_wanted)
    results = figures | {"step": step, "protocol": dataclasses.asdict(episodes_wanted)}
    files.write_json(workdir / "results.json", results)
    return results


def _saved_store(workdir: Path, settings: Mapping[str, Any]) -> stores.Store:
    """The run's own shards: from the cache, or made again from the source if that is gone or another is named."""
    source, saved = TaggingSource.pick(settings), workdirs.read(workdir, _METHOD)
    folder = stores.location(source.cache, saved.data["recordings"])
    if folder.is_dir() and source.source == saved.settings["source"]:
        return stores.load(folder)
    store = stores.prepare(source.catalogue(), Frontend.pick(settings), source.cache)
    workdirs.require_same_data(workdir, saved, {"recordings": store.folder.name})
    return store


def _held_out(recordings: tuple[Any, ...]) -> tuple[labelling.Labels, labelling.Labels]:
    return labelling.of_split(recordings, "validation"), labelling.of_split(recordings, "test")


def _embedder(store: stores.Store, config: Config) -> Callable[[Any], protocol.Embed]:
    """In float32 on one device, so that figures do not depend on the device count."""
    apply = jax.jit(Model(config, store.normalisation).apply)

    def with_variables(variables: Any) -> protocol.Embed:
        encode = functools.partial(apply, jax.device_put(variables))
        return functools.partial(embedding.embed, encode, store, config=config)

    return with_variables

"""Fits the networks to the shots."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from data_pipeline import parallel
from npl_jax import spans
from npl_jax.detection import banks, beliefs, feedback, network, salience, scanning, scenes, spectra
from npl_jax.detection.banks import Kind
from npl_jax.detection.config import Fitting
from npl_jax.detection.material import Material
from npl_jax.detection.rules import Rules

_LEARNING_RATE, _WARMUP_STEPS = 5e-3, 10
_OPTIMISER = optax.chain(optax.scale_by_adam(), optax.add_decayed_weights(0.05))


class _Round(NamedTuple):
    start: float  # As shares of the steps.
    stop: float
    weight: float  # Of unlabelled sounds as negatives, except those that the network takes for calls at the start.


# The first round ignores unlabelled sounds: where most of them are calls, they would outvote the shots for good.
_ROUNDS = (_Round(0, 0.25, 0), _Round(0.25, 0.5, 0.3), _Round(0.5, 0.75, 1), _Round(0.75, 1, 1))


class Pretrained(NamedTuple):
    """An encoder from a run of npl_protonet."""

    encoder_name: str
    variables: Any  # Flax's collections, of the encoder alone.


def fit(
    material: Material, *, octave: float, config: Fitting, pretrained: Pretrained | None, advance: Callable[[], object]
) -> list[network.Member]:
    """Fits each member on its own thread, from its own seed. `advance` is called after every step."""
    saliences = salience.salience(material.ratios, smoothing_frames=1.5)
    taught = feedback.taught(material)
    known = beliefs.initial(taught, saliences, complete=config.complete and config.without != "gaps")
    name = pretrained.encoder_name if pretrained else ""

    def fit_member(index: int) -> network.Member:
        rng = np.random.default_rng([config.seed, index])
        sounds = banks.make(rng, taught, saliences, octave=octave, config=config)
        member, optimiser = _initial(rng, pretrained)
        spared = np.zeros((0, 2), int)
        for first, last, weight in _ROUNDS:
            if first and config.without != "sparing":
                spared = _likely_calls(material, member, name)
            current = beliefs.with_weak_negatives(known, weight * (config.without != "unlabelled"), spared=spared)
            for step in range(round(first * config.steps), round(last * config.steps)):
                batch = scenes.draw(rng, material.ratios, current, sounds, octave=octave)
                if config.without == "prototypes":
                    batch = batch._replace(kinds=np.minimum(batch.kinds, np.int8(Kind.BACKGROUND)))
                jax.block_until_ready(member.counts)  # So that only one batch waits.
                member, optimiser = _step(member, optimiser, batch, _learning_rate(step, config.steps), name)
                advance()
                parallel.stop_if_abandoned()
        return jax.device_get(member)

    return list(parallel.ordered_map(fit_member, range(config.networks)))


def _learning_rate(step: int, steps: int) -> np.float32:
    return np.float32(_LEARNING_RATE * min((step + 1) / _WARMUP_STEPS, 1) * np.cos(np.pi / 2 * step / steps) ** 2)


def _initial(rng: np.random.Generator, pretrained: Pretrained | None) -> tuple[network.Member, Any]:
    """Flax's usual starting values, drawn in NumPy: compiling its initialisers takes longer than a member's fit."""

    def draw(path: tuple[Any, ...], leaf: jax.ShapeDtypeStruct) -> np.ndarray:
        if path[-1].key == "kernel":
            return rng.normal(0, np.prod(leaf.shape[:-1]) ** -0.5, leaf.shape).astype(np.float32)
        return np.full(leaf.shape, path[-1].key in ("scale", "var"), np.float32)

    model = network.Network(pretrained.encoder_name if pretrained else "")
    shapes = jax.eval_shape(lambda: model.init(jax.random.key(0), jnp.ones((1, scenes.FRAMES, spectra.BANDS))))
    variables = jax.tree.map_with_path(draw, shapes)
    if pretrained:
        variables = {name: layers | {"encoder": pretrained.variables[name]} for name, layers in variables.items()}
    optimiser = jax.tree.map(
        lambda leaf: np.zeros(leaf.shape, leaf.dtype), jax.eval_shape(_OPTIMISER.init, shapes["params"])
    )
    empty = np.zeros((len(Kind), network.FEATURES), np.float32)
    return jax.device_put((network.Member(variables, empty, empty[:, 0]), optimiser))


@functools.partial(jax.jit, static_argnums=4)
def _step(
    member: network.Member, optimiser: Any, batch: scenes.Batch, learning_rate: jax.Array, encoder_name: str
) -> tuple[network.Member, Any]:
    kinds, weights = batch.kinds[:, :: network.STRIDE], batch.weights[:, :: network.STRIDE]
    shares = jax.nn.one_hot(kinds, len(Kind)) * weights[..., None]

    def loss(params: Any) -> tuple[jax.Array, network.Member]:
        variables = {**member.variables, "params": params}
        embeddings, changed = network.Network(encoder_name).apply(
            variables, batch.ratios, train=True, mutable=["batch_stats"]
        )
        # Earlier batches count for half, so a kind that one batch lacks keeps its prototype.
        sums = member.sums / 2 + jnp.einsum("ntk,ntd->kd", shares, embeddings)
        counts = member.counts / 2 + shares.sum(axis=(0, 1))
        errors = optax.sigmoid_binary_cross_entropy(network.log_odds(embeddings, sums, counts), kinds == Kind.CALL)
        return jnp.mean(weights * errors), network.Member(changed, sums, counts)

    params = member.variables["params"]
    gradients, member = jax.grad(loss, has_aux=True)(params)
    changes, optimiser = _OPTIMISER.update(gradients, optimiser, params)
    params = optax.tree.add_scale(params, -learning_rate, changes)
    return member._replace(variables={**member.variables, "params": params}), optimiser


def _likely_calls(material: Material, member: network.Member, encoder_name: str) -> np.ndarray:
    """Spans of the material that lie near enough to the call's prototype to be unmarked calls."""
    rules, levels = Rules.from_shots(material.shots), feedback.sparing_levels(material)
    pieces = scanning.scan([material.ratios], [member], encoder_name=encoder_name, smoothing=rules.smoothing)
    runs = [run for run in rules.calls(pieces, levels.min()) if run.peak > levels[network.STRIDE * run.start]]
    return spans.widen(network.STRIDE * spans.table(runs), 2, len(material.ratios))

import dataclasses
import functools
import itertools
import math

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_pipeline.audio.normalisation import Normalisation
from npl_jax import encoders, losses, objectives, sampling
from npl_jax.config import FINETUNE_LOSSES, Config
from npl_jax.model import Model, Outputs

SEEDS = st.integers(0, 10_000)
N, K, D = 3, 4, 5
CONFIG = Config(shots=K, temperature=0.3)
OBJECTIVES = [(objectives.pretraining_loss, CONFIG)] + [
    (objective, dataclasses.replace(CONFIG, finetune_loss=loss))
    for objective, loss in itertools.product((objectives.finetuning_loss, objectives.adaptation_loss), FINETUNE_LOSSES)
]


def distance(queries, support):
    prototype = sum(support) / len(support)  # Eq. 1
    return math.sqrt(sum(np.sum((query - prototype) ** 2) for query in queries))  # Eq. 2, 3, 6, 7


def literal_ppl(sp, qp, sn, qn):
    total = 0.0
    for i in range(len(sp)):
        below = sum(math.exp(-distance(qp[i], sp[j])) + math.exp(-distance(qp[i], sn[j])) for j in range(len(sp)))
        total -= math.log(math.exp(-distance(qp[i], sp[i])) / below)  # Eq. 4
    return total / len(sp)  # Eq. 5


def literal_npl(sp, qp, sn, qn):
    total = 0.0
    for i in range(len(sp)):
        below = sum(math.exp(distance(qp[i], sp[j])) + math.exp(distance(qp[i], sn[j])) for j in range(len(sp)))
        total -= math.log(math.exp(distance(qp[i], sn[i])) / below)  # Eq. 8
        below = sum(math.exp(-distance(qn[i], sp[j])) + math.exp(-distance(qn[i], sn[j])) for j in range(len(sp)))
        total -= math.log(math.exp(-distance(qn[i], sn[i])) / below)  # Eq. 9
    return total / len(sp)  # Eq. 10


def literal_supcon(projections, labels, temperature):
    z, terms = [row / np.linalg.norm(row) for row in projections], []
    for i in range(len(z)):
        below = sum(math.exp(z[i] @ z[a] / temperature) for a in range(len(z)) if a != i)
        if positives := [p for p in range(len(z)) if p != i and labels[p] == labels[i]]:
            terms.append(-np.mean([math.log(math.exp(z[i] @ z[p] / temperature) / below) for p in positives]))
    return np.mean(terms)


def literal_by_distance(positives, negatives):
    sets = []
    for ps, ns in zip(positives, negatives, strict=True):
        ref_p, ref_n = min(itertools.product(ps, ns), key=lambda pair: math.dist(*pair))
        near_p, near_n = sorted(ps, key=lambda p: math.dist(p, ref_p)), sorted(ns, key=lambda n: math.dist(n, ref_n))
        far_n = sorted(ns, key=lambda n: -math.dist(n, ref_n))
        sets.append((near_p[K:], near_p[:K], near_n[:K], far_n[:K]))
    return zip(*sets, strict=True)


def literal_finetuning(positives, negatives, loss):
    if loss == "distance_npl":
        return literal_npl(*literal_by_distance(positives, negatives))
    halves = positives[:, :K], positives[:, K:], negatives[:, :K], negatives[:, K:]
    return (literal_npl if loss == "npl" else literal_ppl)(*halves)


@functools.cache
def compiled(objective, config):
    return jax.jit(jax.value_and_grad(functools.partial(objective, config=config)))


@pytest.mark.parametrize(("objective", "config"), OBJECTIVES)
@given(seed=SEEDS)
def test_each_stage_equals_a_literal_loop(objective, config, seed):
    z, projections = np.random.default_rng(seed).normal(size=(2, N, 2, 2 * K, D))
    if objective is objectives.pretraining_loss:
        contrastive = literal_supcon(projections.reshape(-1, D), np.repeat(range(2 * N), 2 * K), config.temperature)
        expected = literal_finetuning(z[:, 0], z[:, 1], "none") + contrastive
    elif objective is objectives.finetuning_loss:
        expected = literal_finetuning(z[:, 0], z[:, 1], config.finetune_loss)
    else:
        expected = np.mean([literal_finetuning(z[i, :1], z[i, 1:], config.finetune_loss) for i in range(N)])
    loss, _ = compiled(objective, config)(Outputs(z.reshape(-1, D), projections.reshape(-1, D)))
    np.testing.assert_allclose(loss, expected, rtol=1e-5)


@pytest.mark.parametrize(("objective", "config"), OBJECTIVES)
@pytest.mark.parametrize("scale", ["zeros", "identical", "huge"])
def test_gradients_are_finite(objective, config, scale):
    shape = (N * 4 * K, D)
    z = {"zeros": np.zeros(shape), "identical": np.ones(shape), "huge": np.random.default_rng(0).normal(0, 1e4, shape)}
    loss, gradients = compiled(objective, config)(Outputs(z[scale], z[scale]))
    assert np.isfinite(loss)
    assert np.isfinite(gradients).all()


@pytest.mark.parametrize("encoder", encoders.ENCODERS)
def test_silence_gives_finite_gradients_through_the_model(encoder):
    model, silence = Model(encoder, Normalisation(0.0, 1.0)), np.zeros((4, 8, 16), np.float32)
    config = Config(shots=1)

    @jax.jit
    def gradients(key):
        variables = model.init(key, silence)

        def loss(params):
            outputs, _ = model.apply({**variables, "params": params}, silence, train=True, mutable=True, rngs=key)
            return objectives.pretraining_loss(outputs, config) + objectives.finetuning_loss(outputs, config)

        return jax.grad(loss)(variables["params"])

    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradients(jax.random.key(0))))


def test_supcon_skips_an_example_with_no_positive():
    z, labels = np.random.default_rng(0).normal(size=(4, D)), np.array([0, 1, 0, 0])
    assert losses.supcon(z, labels, temperature=0.5) == pytest.approx(literal_supcon(z, labels, 0.5), rel=1e-5)


def test_distance_sampling_on_a_line():
    positives, negatives = np.array([[0.0, 3, 1, 4], [9, 5, 20, 6]])[:, None, :, None]
    sets = sampling.by_distance(positives, negatives)
    assert [sorted(np.ravel(points).tolist()) for points in sets] == [[0, 1], [3, 4], [5, 6], [9, 20]]


@pytest.mark.parametrize("frames", [8, 17, 48])
def test_the_papers_model_has_its_dimensions_at_any_window(frames):
    model = Model("residual", Normalisation(0.0, 1.0))
    outputs, _ = jax.eval_shape(model.init_with_output, jax.random.key(0), np.zeros((2, frames, 128)))
    assert (outputs.embeddings.shape, outputs.projections.shape) == ((2, 2048), (2, 512))


@pytest.mark.parametrize(
    ("size", "expected"), [(2, [0, 0, 1, 1]), (5, [0.5, 1.5, 2.5, 3.5]), (8, [0.5, 2.5, 4.5, 6.5])]
)
def test_adaptive_cells_run_from_floor_to_ceiling(size, expected):
    np.testing.assert_allclose(encoders.adaptive_average(np.arange(size).reshape(1, size, 1, 1), 4, 1)[0], expected)

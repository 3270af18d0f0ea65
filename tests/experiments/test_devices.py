from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.experiments import device_check


def test_four_devices_equal_one_even_if_one_holds_only_padding(launch, tmp_path):
    for count in (1, 4):
        process = launch(Path(device_check.__file__), tmp_path / f"{count}.npz", devices=count)
        errors = process.communicate()[1]
        assert process.returncode == 0, errors
    one, four = (dict(np.load(tmp_path / f"{count}.npz")) for count in (1, 4))
    assert (one.pop("devices"), four.pop("devices")) == (1, 4)
    for name, expected in one.items():
        np.testing.assert_allclose(four[name], expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(("dtype", "tolerance"), [(jnp.float32, 1e-5), (jnp.bfloat16, 0.2)])
def test_a_step_equals_plain_flax(dtype, tolerance):
    episode, variables, outcome = device_check.one_step(device_check.Net(0.0, dtype), 9)

    def plain(params):
        model = device_check.Net(0.0)
        outputs, changed = model.apply({**variables, "params": params}, episode.inputs, train=True, mutable=True)
        return device_check.loss(outputs, episode.targets), changed["batch_stats"]

    (loss, statistics), gradients = jax.jit(jax.value_and_grad(plain, has_aux=True))(variables["params"])
    for found, expected in zip(*map(jax.tree.leaves, (outcome, (loss, gradients, statistics))), strict=True):
        assert found.dtype == jnp.float32
        np.testing.assert_allclose(found, expected, atol=tolerance * np.abs(expected).max())


def test_dropout_acts_in_a_step():
    assert (
        device_check.one_step(device_check.Net(0.5), 9)[2][0] != device_check.one_step(device_check.Net(0.0), 9)[2][0]
    )


def test_a_step_alone_equals_a_shared_one():
    shared, alone = (device_check.one_step(device_check.Net(0.3), 9, alone=alone)[2] for alone in (False, True))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-6), shared, alone)

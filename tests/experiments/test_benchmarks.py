import json

import jax
import numpy as np
import pytest

from data_pipeline.audio.normalisation import Normalisation
from experiments.benchmarks import timing
from lad_jax.config import Config
from lad_jax.model import Model


def test_ratios_are_of_each_peers_time_to_ours():
    figures = timing.ratios({"ours": 2.0, "baseline": 6.0, "other": 1.0})
    assert (figures["ratio"], figures["ratio_other"], figures["ours_s"]) == (3, 0.5, 2)


@pytest.mark.parametrize("ours", [1.1, np.nan])
def test_sides_that_disagree_give_no_ratio(ours):
    with pytest.raises(AssertionError, match="computes something else"):
        timing.disagreement(ours, 1.0, 0.01)


def test_the_command_adds_to_earlier_ratios(command, tmp_path):
    (tmp_path / "r.json").write_text('{"lad_step": {"ratio": 1}}')
    command("benchmarks", "--only=pipeline", "--size=0.01", "--rounds=1", f"--output={tmp_path / 'r.json'}")
    ratios = json.loads((tmp_path / "r.json").read_text())
    assert list(ratios) == ["lad_step", "pipeline"]
    assert 76 < ratios["pipeline"]["clips_per_s"] / ratios["pipeline"]["episodes_per_s"] < 151  # One or two tasks.


def test_the_steps_agree_with_pytorchs_without_tensorflow_or_soundfile(launch, tmp_path):
    pytest.importorskip("torch")
    code = "import runpy, sys; sys.modules.update(tensorflow=None, soundfile=None)\n"
    code += "runpy.run_module('experiments.benchmarks', run_name='__main__')"
    process = launch("-c", code, "--only=lad_step,npl_step", "--size=0.1", "--rounds=1", f"--output={tmp_path / 'r'}")
    errors = process.communicate(timeout=600)[1]
    assert process.returncode == 0, errors
    assert [figures["disagreement"] < 1e-4 for figures in json.loads((tmp_path / "r").read_text()).values()] == [
        True
    ] * 2


def test_the_compact_encoder_agrees_with_pytorchs():
    torch = pytest.importorskip("torch")
    from experiments.benchmarks.baselines import encoders

    model = Model(Config(encoder="compact", radius=0.0), Normalisation(0.0, 1.0))
    features = np.random.default_rng(0).normal(size=(2, 16, 64)).astype(np.float32)
    variables = jax.device_get(jax.jit(model.init)(jax.random.key(0), features))
    theirs = encoders.with_weights(encoders.Compact(), variables["params"]["encoder"]).eval()(torch.tensor(features))
    np.testing.assert_allclose(jax.jit(model.apply)(variables, features), theirs.detach(), atol=1e-4)

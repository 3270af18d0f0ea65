"""A trained model, ready to embed spectrograms of any length."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

import jax
import numpy as np

from data_pipeline import checkpoints
from data_pipeline.arrays import batching
from data_pipeline.audio.frontend import Frontend
from data_pipeline.audio.normalisation import Normalisation
from data_pipeline.errors import InputError
from lad_jax.config import METHOD, STAGE, Config
from lad_jax.model import Model

_BATCH = 8
_NO_FLOOR = 1e-14


@dataclasses.dataclass(frozen=True, eq=False)
class Network:
    config: Config
    frontend: Frontend
    normalisation: Normalisation
    variables: Any

    @classmethod
    def load(cls, workdir: Path) -> "Network":
        """The best checkpoint of a LaD-ProtoNet run."""
        if not checkpoints.steps(folder := checkpoints.location(workdir, STAGE, "best")):
            raise InputError(
                f"--checkpoint: {workdir} holds no trained run of {METHOD}. Give that command's --workdir."
            )
        _, variables, header = checkpoints.load(folder)
        config, frontend = Config.pick(header["settings"]), Frontend.pick(header["settings"])
        if config.is_layered:  # It ignores level, so a faint recording need not sink into the floor.
            frontend = dataclasses.replace(frontend, power_floor=min(frontend.power_floor, _NO_FLOOR))
        normalisation = Normalisation.from_lists(header["normalisation"])
        return cls(config, dataclasses.replace(frontend, slow_above_hz=0), normalisation, jax.device_put(variables))

    def embed(self, windows: np.ndarray) -> np.ndarray:
        """[windows, frames, mels] to [windows, features]. It compiles once for each number of frames."""
        return batching.apply(
            functools.partial(_apply, self.config, self.normalisation, self.variables), windows, _BATCH
        )


@functools.partial(jax.jit, static_argnums=0)
def _apply(config: Config, normalisation: Normalisation, variables: Any, windows: jax.Array) -> Any:
    return Model(config, normalisation).apply(variables, windows)

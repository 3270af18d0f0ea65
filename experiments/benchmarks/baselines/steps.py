"""A PyTorch training step, in the forms worth comparing with."""

import copy
from collections.abc import Callable

import numpy as np
import torch
from torch import nn

Loss = Callable[[torch.Tensor], torch.Tensor]


def variants(encoder: nn.Module, loss: Loss, inputs: np.ndarray) -> dict[str, Callable[[], float]]:
    """`baseline` is float32, as the released code runs. Each call takes a step of Adam and returns its loss."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

    def variant(*, half: bool, compiled: bool = False) -> Callable[[], float]:
        layout = torch.channels_last if half else torch.contiguous_format
        model = copy.deepcopy(encoder).to(device, memory_format=layout).train()
        optimiser, forward = torch.optim.Adam(model.parameters(), 1e-4), torch.compile(model) if compiled else model

        def step() -> float:
            with torch.autocast(device.type, torch.bfloat16, enabled=half):
                embeddings = forward(torch.from_numpy(inputs).to(device).float())
            value = loss(embeddings.float())
            optimiser.zero_grad()
            value.backward()
            optimiser.step()
            return value.item()

        return step

    steps = {"baseline": variant(half=False)}
    # Without instructions for it, bfloat16 is emulated, and a step takes minutes.
    if device.type == "cuda" or torch.ops.mkldnn._is_mkldnn_bf16_supported():
        steps["bfloat16_channels_last"] = variant(half=True)
    if device.type == "cuda":
        steps["compiled_bfloat16"] = variant(half=True, compiled=True)
    return steps

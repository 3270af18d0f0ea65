"""The three encoders as PyTorch modules of normalised [clips, frames, mels], and a way to give them our weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional


class Unit(nn.Sequential):
    """Convolution and batch norm. Its name is that of the same layer in Flax."""

    def __init__(self, name: str, inputs: int, outputs: int, kernel: Any, stride: Any = 1, padding: Any = 0) -> None:
        super().__init__(nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False), nn.BatchNorm2d(outputs))
        self.name = name


class Vgg8(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for block, (inputs, width) in enumerate([(1, 64), (64, 128), (128, 256), (256, 512)]):
            layers += [nn.MaxPool2d(2)] if block else []
            layers += [Unit(f"block{block}_0", inputs, width, 3, padding=1), nn.ReLU(inplace=True)]
            layers += [Unit(f"block{block}_1", width, width, 3, padding=1), nn.ReLU(inplace=True)]
        self.blocks, self.embedding = nn.Sequential(*layers), nn.Linear(512, 256)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        x = self.blocks(features[:, None]).mean(dim=3)
        return functional.relu(self.embedding(x.mean(dim=2) + x.amax(dim=2)))


class Compact(nn.Module):
    """For 64 mels, and frames in multiples of eight."""

    def __init__(self) -> None:
        super().__init__()
        self.local = nn.Sequential(
            *(Unit("patches", 1, 24, (4, 2), (4, 2)), nn.ReLU(inplace=True), nn.ZeroPad2d((0, 1, 0, 1))),
            *(Unit("local0", 24, 48, 3, 2), nn.ReLU(inplace=True), nn.ZeroPad2d((0, 1, 0, 0))),
            *(Unit("local1", 48, 64, 3, (1, 2), (1, 0)), nn.ReLU(inplace=True)),
        )
        self.spectrum, self.context = Unit("spectrum", 64, 256, (1, 8)), Unit("context", 256, 256, (3, 1), 1, (1, 0))
        self.centre = nn.BatchNorm1d(1536, affine=False)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        local = self.local(features[:, None])
        x = functional.relu(self.spectrum(local))
        x = x + functional.relu(self.context(x))
        x = torch.cat([local.permute(0, 2, 3, 1).flatten(2), x[..., 0].transpose(1, 2)], dim=2)
        return self.centre(torch.cat([x.mean(dim=1), x.amax(dim=1)], dim=1))


class Block(nn.Module):
    def __init__(self, name: str, inputs: int, width: int) -> None:
        super().__init__()
        self.main = nn.Sequential(
            *(Unit(f"{name}_0", inputs, width, 3, padding=1), nn.LeakyReLU(0.1, inplace=True)),
            *(Unit(f"{name}_1", width, width, 3, padding=1), nn.LeakyReLU(0.1, inplace=True)),
            Unit(f"{name}_2", width, width, 3, padding=1),
        )
        self.shortcut = Unit(f"{name}_shortcut", inputs, width, 1)
        self.finish = nn.Sequential(nn.LeakyReLU(0.1, inplace=True), nn.MaxPool2d(2), nn.Dropout(0.1))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.finish(self.main(x) + self.shortcut(x))


class Residual(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.blocks = nn.Sequential(Block("block0", 1, 64), Block("block1", 64, 128), Block("block2", 128, 64))

    def forward(self, segments: torch.Tensor) -> torch.Tensor:
        return functional.adaptive_avg_pool2d(self.blocks(segments[:, None]), (4, 8)).permute(0, 2, 3, 1).flatten(1)


def with_weights(encoder: nn.Module, params: Mapping[str, Any]) -> nn.Module:
    """Copies the kernels of a newly made Flax encoder. Everything else starts equal."""
    for path, layer in encoder.named_modules():
        if isinstance(layer, Unit):
            outputs, inputs, *window = layer[0].weight.shape
            kernel = np.reshape(params[layer.name]["kernel"], (*window, inputs, outputs)).transpose(3, 2, 0, 1)
            layer[0].weight.data = torch.tensor(np.ascontiguousarray(kernel))
        elif isinstance(layer, nn.Linear):
            layer.weight.data = torch.tensor(np.ascontiguousarray(params[path]["kernel"].T))
            layer.bias.data.zero_()
    return encoder

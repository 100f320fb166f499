"""DABAMNet, after its paper's layer table. docs/dabamnet.md says where we had to choose."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from orchard_perception.networks.attention import BlockAttention
from orchard_perception.networks.blocks import ConvBlock
from orchard_perception.records.architecture import DabamnetArchitecture

_EARLY_DILATIONS, _LATE_DILATIONS = (2, 2, 2), (4, 4, 8, 8, 16, 16)


class _PReluSteps(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, features: Tensor, slopes: Tensor) -> Tensor:
        context.save_for_backward(features, slopes)
        return functional.prelu(features, slopes)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor]:
        features, slopes = context.saved_tensors
        above = torch.ops.aten.threshold_backward(gradients[0], features, 0)
        below = gradients[0] - above
        return above.addcmul_(below, slopes[:, None, None]), below.mul_(features).sum((0, 2, 3))


class PRelu(nn.PReLU):
    """torch's own gradient is not vectorised on a CPU, where it takes a third of each step."""

    def forward(self, input: Tensor) -> Tensor:
        if not self.training:
            return super().forward(input)
        return _PReluSteps.apply(input, self.weight.to(input.dtype))


def _block(inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> ConvBlock:
    return ConvBlock(inputs, outputs, kernel, stride, PRelu(outputs))


def _normed(channels: int) -> nn.Sequential:
    return nn.Sequential(nn.BatchNorm2d(channels), PRelu(channels))


class DualDownsampling(nn.Module):
    """A strided convolution beside a max pooling."""

    def __init__(self, inputs: int, filters: int) -> None:
        super().__init__()
        self.strided, self.outputs = _block(inputs, filters, 3, 2), filters + inputs

    def forward(self, features: Tensor) -> Tensor:
        return torch.cat([self.strided(features), functional.max_pool2d(features, 2)], 1)


class Dabou(nn.Module):
    """The paper's equations 7 to 11."""

    def __init__(self, inputs: int, width: int, dilation: int) -> None:
        super().__init__()
        self.entry = _block(inputs, width, 3)
        self.local, self.dilated = (
            nn.Sequential(
                ConvBlock(width, width, 3, 1, nn.Identity(), rate, width), _block(width, width)
            )
            for rate in (1, dilation)
        )
        self.fuse, self.exit = _normed(width), _block(width, width)

    def forward(self, features: Tensor) -> Tensor:
        entered = self.entry(features)
        return entered + self.exit(self.fuse(self.local(entered) + self.dilated(entered)))


def _units(inputs: int, width: int, dilations: tuple[int, ...]) -> nn.ModuleList:
    return nn.ModuleList(
        Dabou(width if index else inputs, width, rate) for index, rate in enumerate(dilations)
    )


class Dabamnet(nn.Module):
    """Colour in 0..1 to the logits of the background and of each class, at stride 8."""

    def __init__(self, shape: DabamnetArchitecture, classes: int) -> None:
        super().__init__()
        first = DualDownsampling(3, 32)
        self.stem = nn.Sequential(
            first, _block(first.outputs, 32, 3), _block(32, 32, 3), _block(32, 32, 3)
        )
        self.to4 = DualDownsampling(32, 32)
        self.early = _units(self.to4.outputs, 32, _EARLY_DILATIONS)
        self.to8 = DualDownsampling(32 + self.to4.outputs + 3, 64)
        self.late = _units(self.to8.outputs, 64, _LATE_DILATIONS)
        self._attention_after = shape.attention_after
        if shape.attention_after:
            self.attention = BlockAttention(64, shape.attention_ratio, shape.attention_pooling)
        joined = 64 + self.to8.outputs + 3
        self.head = nn.Sequential(_normed(joined), nn.Conv2d(joined, 1 + classes, 1))
        self.head[1].bias = nn.Parameter(torch.tensor([1.0] + [-1.0] * classes))

    def forward(self, color: Tensor) -> list[Tensor]:
        at4 = features = self.to4(self.stem(color))
        small = functional.avg_pool2d(color, 4).to(at4.dtype)
        for unit in self.early:
            features = unit(features)
        at8 = features = self.to8(torch.cat([features, at4, small], 1))
        for number, unit in enumerate(self.late, len(self.early) + 1):
            features = unit(features)
            if number == self._attention_after:
                features = self.attention(features)
        return [self.head(torch.cat([features, at8, functional.avg_pool2d(small, 2)], 1))]

"""Convolution blocks that the networks share."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval


class ConvBlock(nn.Module):
    """Convolution, batch norm and activation, which is SiLU unless given."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int = 1,
        stride: int = 1,
        activation: nn.Module | None = None,
        dilation: int = 1,
        groups: int = 1,
    ) -> None:
        super().__init__()
        padding = kernel // 2 * dilation
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, groups, False)
        self.norm: nn.Module = nn.BatchNorm2d(outputs, eps=1e-3, momentum=0.03)
        self.activation = activation or nn.SiLU()

    def forward(self, features: Tensor) -> Tensor:
        return self.activation(self.norm(self.conv(features)))


def relu_block(inputs: int, outputs: int, kernel: int = 1, dilation: int = 1) -> ConvBlock:
    """ReLU is free in int8, unlike SiLU."""
    return ConvBlock(inputs, outputs, kernel, 1, nn.ReLU(inplace=True), dilation)


def leaky_block(inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> ConvBlock:
    return ConvBlock(inputs, outputs, kernel, stride, nn.LeakyReLU(0.1))


def fold_batch_norms(network: nn.Module) -> nn.Module:
    """Put `network` in inference mode, with each batch norm inside the convolution before it."""
    for block in list(network.eval().modules()):
        for (conv_name, conv), (norm_name, norm) in pairwise(list(block.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(block, conv_name, fuse_conv_bn_eval(conv, norm))
                # timm's norms hold their activation.
                setattr(block, norm_name, getattr(norm, "act", nn.Identity()))
    return network


class Focus(nn.Module):
    """Halves the resolution without loss, by moving each 2x2 patch into the channels."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.block = ConvBlock(4 * inputs, outputs, 3)

    def forward(self, image: Tensor) -> Tensor:
        return self.block(functional.pixel_unshuffle(image, 2))


class Bottleneck(nn.Module):
    def __init__(self, channels: int, residual: bool) -> None:
        super().__init__()
        self.mix = ConvBlock(channels, channels)
        self.spread = ConvBlock(channels, channels, 3)
        self.residual = residual

    def forward(self, features: Tensor) -> Tensor:
        refined = self.spread(self.mix(features))
        return features + refined if self.residual else refined


class CrossStage(nn.Module):
    """The paper's CSP1_X (residual) and CSP2_X: half the channels bypass the bottlenecks."""

    def __init__(self, inputs: int, outputs: int, units: int = 1, residual: bool = False) -> None:
        super().__init__()
        half = outputs // 2
        self.main = nn.Sequential(
            ConvBlock(inputs, half), *(Bottleneck(half, residual) for _ in range(units))
        )
        self.bypass = ConvBlock(inputs, half)
        self.merge = ConvBlock(outputs, outputs)

    def forward(self, features: Tensor) -> Tensor:
        return self.merge(torch.cat([self.main(features), self.bypass(features)], 1))


class PyramidPooling(nn.Module):
    """SPP with windows of 5, 9 and 13, computed as three chained windows of 5."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.reduce = ConvBlock(channels, channels // 2)
        self.merge = ConvBlock(2 * channels, channels)

    def forward(self, features: Tensor) -> Tensor:
        levels = [self.reduce(features)]
        for _ in range(3):
            levels.append(functional.max_pool2d(levels[-1], 5, 1, 2))
        return self.merge(torch.cat(levels, 1))


class TinyStage(nn.Module):
    """CSPDarknet53-Tiny's Resblock_body: doubles the channels and halves the resolution."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.half_width = channels // 2
        self.entry = leaky_block(channels, channels, 3)
        self.first = leaky_block(self.half_width, self.half_width, 3)
        self.second = leaky_block(self.half_width, self.half_width, 3)
        self.merge = leaky_block(channels, channels)

    def forward(self, features: Tensor) -> Tensor:
        whole = self.entry(features)
        first = self.first(whole[:, self.half_width :])
        merged = self.merge(torch.cat([self.second(first), first], 1))
        # Pooling before joining gives the same result and copies a quarter as much.
        return torch.cat([functional.max_pool2d(part, 2) for part in (whole, merged)], 1)

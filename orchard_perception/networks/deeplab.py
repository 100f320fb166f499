"""DeepLabv3+'s pyramid and decoder, which both aerial networks use."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from orchard_perception.networks.blocks import ConvBlock, relu_block

_WIDTH, _DETAIL_WIDTH = 256, 48


def _spatial(inputs: int, rate: int, separable: bool) -> nn.Module:
    first = relu_block(inputs, _WIDTH, 3, rate)
    if separable:
        first = ConvBlock(inputs, inputs, 3, 1, nn.Identity(), rate, inputs)
    if rate > 1:
        # Taps that reach past a small training crop learn nothing, so they must add nothing.
        first.conv.weight.data *= functional.pad(torch.ones(1, 1), (1, 1, 1, 1))
    return nn.Sequential(first, relu_block(inputs, _WIDTH)) if separable else first


class DeeplabHead(nn.Module):
    """From features at strides 4 and 16 to logits at stride 4."""

    def __init__(
        self, widths: tuple[int, int], rates: tuple[int, ...], outputs: int, separable: bool
    ) -> None:
        super().__init__()
        fine, deep = widths
        self.branches = nn.ModuleList(
            [relu_block(deep, _WIDTH), *(_spatial(deep, rate, separable) for rate in rates)]
        )
        self.whole = relu_block(deep, _WIDTH)
        self.merge = relu_block(_WIDTH * (len(rates) + 2), _WIDTH)
        self.detail = relu_block(fine, _DETAIL_WIDTH)
        self.refine = nn.Sequential(
            _spatial(_WIDTH + _DETAIL_WIDTH, 1, separable),
            _spatial(_WIDTH, 1, separable),
            nn.Conv2d(_WIDTH, outputs, 1),
        )

    def forward(self, at4: Tensor, at16: Tensor) -> Tensor:
        parts = [branch(at16) for branch in self.branches]
        whole = self.whole(at16.mean((2, 3), keepdim=True)).expand_as(parts[0])
        context = self.merge(
            torch.cat([*parts, whole], 1).contiguous(memory_format=torch.channels_last)
        )
        context = functional.interpolate(context, scale_factor=4.0, mode="bilinear")
        detail = self.detail(at4)
        return self.refine(torch.cat([context.to(detail.dtype), detail], 1))

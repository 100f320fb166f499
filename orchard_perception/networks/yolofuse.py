"""YOLOfuse: YOLOv5s with a depth branch, fused ahead of the pyramid pooling."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from orchard_perception.networks.attention import ATTENTIONS
from orchard_perception.networks.blocks import (
    ConvBlock,
    CrossStage,
    Focus,
    PyramidPooling,
    TinyStage,
    leaky_block,
)
from orchard_perception.records.architecture import STRIDES, YolofuseArchitecture

DEPTH_LAYERS = "depth32."  # how their names start; they do not run on a frame without depth


class Neck(nn.Module):
    """FPN from coarse to fine, then PAN back from fine to coarse."""

    def __init__(self) -> None:
        super().__init__()
        self.lateral32, self.top_down16 = ConvBlock(512, 256), CrossStage(512, 256)
        self.lateral16, self.top_down8 = ConvBlock(256, 128), CrossStage(256, 128)
        self.shrink8, self.bottom_up16 = ConvBlock(128, 128, 3, 2), CrossStage(256, 256)
        self.shrink16, self.bottom_up32 = ConvBlock(256, 256, 3, 2), CrossStage(512, 512)

    def forward(self, at8: Tensor, at16: Tensor, at32: Tensor) -> list[Tensor]:
        at32 = self.lateral32(at32)
        at16 = self.lateral16(self.top_down16(_join_upsampled(at32, at16)))
        at8 = self.top_down8(_join_upsampled(at16, at8))
        at16 = self.bottom_up16(torch.cat([self.shrink8(at8), at16], 1))
        at32 = self.bottom_up32(torch.cat([self.shrink16(at16), at32], 1))
        return [at8, at16, at32]


def _join_upsampled(coarse: Tensor, fine: Tensor) -> Tensor:
    return torch.cat([functional.interpolate(coarse, scale_factor=2.0), fine], 1)


class Yolofuse(nn.Module):
    """Colour in 0..1 and encoded depth to one map of logits for each stride.

    Each anchor owns the channels x, y, width, height, objectness and one for each class.
    `depth` covers the first images of the batch; the others, or all when it is None, have no
    depth and take the colour features alone.
    """

    def __init__(self, architecture: YolofuseArchitecture, classes: int) -> None:
        super().__init__()
        self.alpha = architecture.alpha
        self.color8 = nn.Sequential(
            Focus(3, 32),
            ConvBlock(32, 64, 3, 2),
            CrossStage(64, 64, 1, residual=True),
            ConvBlock(64, 128, 3, 2),
            CrossStage(128, 128, 3, residual=True),
        )
        self.color16 = nn.Sequential(
            ConvBlock(128, 256, 3, 2), CrossStage(256, 256, 3, residual=True)
        )
        self.color32 = ConvBlock(256, 512, 3, 2)
        self.depth32 = _darknet_tiny() if architecture.depth_branch else None
        self.attention = ATTENTIONS[architecture.attention](512)
        self.context = nn.Sequential(PyramidPooling(512), CrossStage(512, 512))
        self.neck = Neck()
        self.heads = nn.ModuleList(
            _head(channels, len(anchors), classes, stride)
            for channels, anchors, stride in zip(
                (128, 256, 512), architecture.anchors_px, STRIDES, strict=True
            )
        )

    def forward(self, color: Tensor, depth: Tensor | None = None) -> list[Tensor]:
        at8 = self.color8(color)
        at16 = self.color16(at8)
        fused = self.color32(at16)
        if depth is not None and self.depth32 is not None:
            from_depth = self.alpha * self.depth32(depth)
            if without_depth := color.shape[0] - depth.shape[0]:
                from_depth = functional.pad(from_depth, (0, 0, 0, 0, 0, 0, 0, without_depth))
            fused = fused + from_depth
        levels = self.neck(at8, at16, self.context(self.attention(fused)))
        return [head(level) for head, level in zip(self.heads, levels, strict=True)]


def _darknet_tiny() -> nn.Sequential:
    return nn.Sequential(
        leaky_block(1, 32, 3, 2),
        leaky_block(32, 64, 3, 2),
        TinyStage(64),
        TinyStage(128),
        TinyStage(256),
        leaky_block(512, 512, 3),
    )


def _head(channels: int, anchors: int, classes: int, stride: int) -> nn.Conv2d:
    head = nn.Conv2d(channels, anchors * (5 + classes), 1)
    # Start from "almost every cell is empty", so that early steps are not spent learning it.
    bias = torch.zeros(anchors, 5 + classes)
    bias[:, 4] = math.log(8 * (stride / 480) ** 2)
    head.bias = nn.Parameter(bias.flatten())
    return head

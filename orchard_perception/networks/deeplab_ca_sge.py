"""DeepLabV3+ on ResNet-34, with channel attention and SGE. See docs/deeplab_ca_sge.md."""

from typing import Self

from torch import Tensor, nn

from orchard_perception.networks.attention import DeepChannelAttention, GroupEnhancement
from orchard_perception.networks.backbones import AsImagenet
from orchard_perception.networks.deeplab import DeeplabHead
from orchard_perception.networks.hub import hub_model
from orchard_perception.records.architecture import FieldArchitecture

_WIDTHS = (64, 128, 256, 512)


class DeeplabCaSge(nn.Module):
    """Bands in 0..1 to the logit of each class."""

    def __init__(self, shape: FieldArchitecture, classes: int, pretrained: bool) -> None:
        super().__init__()
        whole = hub_model("resnet34.a1_in1k", pretrained, in_chans=shape.bands, output_stride=16)
        self.standardise = AsImagenet()
        self.stem = nn.Sequential(whole.conv1, whole.bn1, whole.act1, whole.maxpool)
        self.backbone = nn.ModuleList([whole.layer1, whole.layer2, whole.layer3, whole.layer4])
        self._is_color = shape.bands == 3
        # Other bands need a first layer of their own, even on a frozen backbone.
        self._fixed = [self.backbone, *[self.stem] * self._is_color] * shape.frozen_backbone
        for part in self._fixed:
            part.requires_grad_(False)
        self.attention = nn.ModuleList(
            nn.Sequential(
                *[DeepChannelAttention(width)] * shape.channel_attention,
                *[GroupEnhancement(width)] * shape.group_enhancement,
            )
            for width in _WIDTHS
        )
        self.head = DeeplabHead((_WIDTHS[0], _WIDTHS[-1]), (12, 24, 36), classes, separable=True)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for part in self._fixed:
            part.eval()
        return self

    def forward(self, bands: Tensor) -> list[Tensor]:
        levels = [self.stem(self.standardise(bands) if self._is_color else (bands - 0.45) / 0.225)]
        for stage, attention in zip(self.backbone, self.attention, strict=True):
            levels.append(attention(stage(levels[-1])))
        return [self.head(levels[1], levels[-1])]

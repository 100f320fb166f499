"""OrchardNet: MobileNetV4, a light pyramid, and one head each for fruit and for pixels."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from orchard_perception.networks.blocks import relu_block
from orchard_perception.networks.hub import hub_model
from orchard_perception.records.architecture import OrchardnetArchitecture

BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"
_WIDTHS = (32, 64, 96, 128)  # the backbone's, at strides 4 to 32
_EMPTY_LOGIT = -4.5  # so that early steps are not spent learning that most cells hold no fruit


class Orchardnet(nn.Module):
    """Colour in 0..1 to two maps. docs/orchardnet.md gives their channels."""

    def __init__(self, shape: OrchardnetArchitecture, classes: int, pretrained: bool) -> None:
        super().__init__()
        width, narrow = shape.neck_width, shape.mask_width
        self.backbone = _backbone(pretrained)
        self.laterals = nn.ModuleList(relu_block(inputs, width) for inputs in _WIDTHS[1:])
        self.mix16, self.mix8 = relu_block(width, width, 3), relu_block(width, width, 3)
        self.fruit = nn.Sequential(relu_block(width, width, 3), nn.Conv2d(width, 9 + classes, 1))
        self.narrow8, self.narrow4 = relu_block(width, narrow), relu_block(_WIDTHS[0], narrow)
        self.pixels = nn.Sequential(relu_block(2 * narrow, narrow, 3), nn.Conv2d(narrow, 6, 1))
        self.fruit[1].bias = nn.Parameter(torch.tensor([0.0] * 9 + [_EMPTY_LOGIT] * classes))

    def forward(self, color: Tensor) -> list[Tensor]:
        # The first batch norm stands in for ImageNet's mean and deviation, so bytes go straight in.
        levels = [color]
        for stage in self.backbone:
            levels.append(stage(levels[-1]))
        at8, at16, at32 = (side(at) for side, at in zip(self.laterals, levels[2:], strict=True))
        at8 = self.mix8(at8 + _doubled(self.mix16(at16 + _doubled(at32))))
        at4 = torch.cat([_doubled(self.narrow8(at8)), self.narrow4(levels[1])], 1)
        return [self.fruit(at8), self.pixels(at4)]


def _backbone(pretrained: bool) -> nn.ModuleList:
    whole = hub_model(BACKBONE, pretrained)
    first, *others = whole.blocks[: len(_WIDTHS)]
    return nn.ModuleList([nn.Sequential(whole.conv_stem, whole.bn1, first), *others])


def _doubled(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0)

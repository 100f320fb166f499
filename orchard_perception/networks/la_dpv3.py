"""LA-dpv3+. docs/la_dpv3.md says what we chose, and what we added."""

from torch import Tensor, nn

from orchard_perception.networks.attention import BlockAttention, FrequencyAttention
from orchard_perception.networks.backbones import AsImagenet
from orchard_perception.networks.deeplab import DeeplabHead
from orchard_perception.networks.hub import hub_model
from orchard_perception.records.architecture import CrownArchitecture

_BACKBONES = {
    "mobilenetv2": "mobilenetv2_100.ra_in1k",
    "resnet101": "resnet101.a1_in1k",
    "xception71": "xception71.tf_in1k",
}
_ATTENTIONS = {"dct": FrequencyAttention, "cbam": BlockAttention, "none": nn.Identity}


class LaDpv3(nn.Module):
    """Colour in 0..1 to the logits of ground, of crown, and of nearness to a crown's middle."""

    def __init__(self, shape: CrownArchitecture, pretrained: bool) -> None:
        super().__init__()
        options = {"features_only": True, "out_indices": (1, 4), "output_stride": 16}
        self.standardise = AsImagenet()
        self.backbone = hub_model(_BACKBONES[shape.backbone], pretrained, **options)
        fine, deep = self.backbone.feature_info.channels()
        self.attention = _ATTENTIONS[shape.attention](fine)
        self.head = DeeplabHead((fine, deep), (6, 12, 18), 3, separable=False)

    def forward(self, color: Tensor) -> list[Tensor]:
        at4, at16 = self.backbone(self.standardise(color))
        return [self.head(self.attention(at4), at16)]

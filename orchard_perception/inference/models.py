"""The table of models."""

from pathlib import Path
from typing import TYPE_CHECKING

from orchard_perception.records.architecture import (
    CrownArchitecture,
    DabamnetArchitecture,
    FieldArchitecture,
    MaskRcnnArchitecture,
    OrchardnetArchitecture,
)
from orchard_perception.records.files import share_directory
from orchard_perception.records.model_card import ModelCard

if TYPE_CHECKING:
    from torch import nn


def shipped_weights(model: str) -> Path:
    return share_directory() / "resource" / "weights" / f"{model}.safetensors"


def build_network(card: ModelCard, pretrained: bool = False) -> "nn.Module":
    """Untrained, but for a `pretrained` backbone. Imports torch, as no cached CPU engine does."""
    shape, classes = card.architecture, len(card.classes)
    if isinstance(shape, OrchardnetArchitecture):
        from orchard_perception.networks.orchardnet import Orchardnet

        return Orchardnet(shape, classes, pretrained)
    if isinstance(shape, DabamnetArchitecture):
        from orchard_perception.networks.dabamnet import Dabamnet

        return Dabamnet(shape, classes)
    if isinstance(shape, MaskRcnnArchitecture):
        from orchard_perception.networks.mask_rcnn import MaskRcnn

        return MaskRcnn(shape, classes, pretrained or shape.frozen_backbone)
    if isinstance(shape, CrownArchitecture):
        from orchard_perception.networks.la_dpv3 import LaDpv3

        return LaDpv3(shape, pretrained)
    if isinstance(shape, FieldArchitecture):
        from orchard_perception.networks.deeplab_ca_sge import DeeplabCaSge

        return DeeplabCaSge(shape, classes, pretrained or shape.frozen_backbone)
    from orchard_perception.networks.yolofuse import Yolofuse

    return Yolofuse(shape, classes)

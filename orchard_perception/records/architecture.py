"""The settings that fix a network's shape. They travel in its weights file."""

from typing import Any, ClassVar, Literal

from pydantic import Field, PositiveFloat, ValidationInfo, field_validator

from orchard_perception.records.names import ModelName
from orchard_perception.records.options import Options, Share

STRIDES = (8, 16, 32)
# OrchardNet's maps: of fruit, of votes for the owner of a pixel, and of skin.
FRUIT_STRIDE, VOTE_STRIDE, SKIN_STRIDE = 8, 4, 2
UNIT_PX = 16  # the length that its outputs count in
CLASS_STRIDE = 8  # of DABAMNet's map
AERIAL_STRIDE = 4
# Mask R-CNN's masks span a square this many times a box's longer side, to hold the hidden part.
MASK_WINDOW = 1.7

Pooling = Literal["average", "max", "min"]
Anchors = tuple[tuple[float, float], ...]


class _Traits(Options):
    gives_masks: ClassVar[bool] = False  # of single fruit
    gives_outlines: ClassVar[bool] = False


class YolofuseArchitecture(_Traits):
    alpha: Share = 0.2
    attention: Literal["ca", "se", "cbam"] = "ca"
    depth_branch: bool = True
    # Width and height for each stride. Fruit are round, so the anchors are too.
    anchors_px: tuple[Anchors, Anchors, Anchors] = (
        ((10, 10), (18, 18), (30, 30)),
        ((32, 32), (48, 48), (70, 70)),
        ((80, 80), (130, 130), (210, 210)),
    )


class OrchardnetArchitecture(_Traits):
    gives_masks: ClassVar[bool] = True
    gives_outlines: ClassVar[bool] = True
    neck_width: int = Field(64, ge=8, le=512)
    mask_width: int = Field(16, ge=8, le=256)


class DabamnetArchitecture(_Traits):
    gives_masks: ClassVar[bool] = True
    attention_after: int | None = Field(5, ge=4, le=9)  # a unit's number
    attention_ratio: int = Field(2, ge=1, le=64)
    attention_pooling: tuple[Pooling, ...] = Field(("max", "min"), min_length=1, max_length=3)


class MaskRcnnArchitecture(_Traits):
    gives_masks: ClassVar[bool] = True
    gives_outlines: ClassVar[bool] = True
    backbone: Literal["swin_t", "resnet50"] = "swin_t"
    frozen_backbone: bool = True  # it then comes from the model hub, not from the weights file
    pyramid_width: int = Field(64, ge=8, le=512)
    box_width: int = Field(256, ge=8, le=2048)


class CrownArchitecture(_Traits):
    bands: ClassVar[int] = 3
    full_scales: ClassVar[tuple[float, ...]] = ()
    backbone: Literal["mobilenetv2", "resnet101", "xception71"] = "mobilenetv2"
    attention: Literal["dct", "cbam", "none"] = "dct"
    crown_px: float = Field(28, ge=8, le=256)  # images are scaled until a usual crown is this wide


class FieldArchitecture(_Traits):
    frozen_backbone: bool = True
    channel_attention: bool = True
    group_enhancement: bool = True
    # Training takes these two from its images. Each band's brightest value, for 16 bits.
    bands: int = Field(3, ge=1, le=256)
    full_scales: tuple[PositiveFloat, ...] = ()


AerialArchitecture = CrownArchitecture | FieldArchitecture
Architecture = (
    YolofuseArchitecture
    | OrchardnetArchitecture
    | DabamnetArchitecture
    | MaskRcnnArchitecture
    | AerialArchitecture
)
_ARCHITECTURES: dict[str, type[Options]] = {
    "yolofuse": YolofuseArchitecture,
    "orchardnet": OrchardnetArchitecture,
    "dabamnet": DabamnetArchitecture,
    "swin_mask_rcnn": MaskRcnnArchitecture,
    "la_dpv3": CrownArchitecture,
    "deeplab_ca_sge": FieldArchitecture,
}


class OfModel(Options):
    """A model's name, and an architecture of that model's kind."""

    model: ModelName = "yolofuse"
    architecture: Architecture = Field(default_factory=dict, validate_default=True)

    @field_validator("architecture", mode="before")
    @classmethod
    def _of_its_kind(cls, values: Any, info: ValidationInfo) -> Any:
        kind = _ARCHITECTURES.get(info.data.get("model", ""))
        return kind.model_validate(values) if kind else values

    @property
    def has_hub_backbone(self) -> bool:
        return bool(getattr(self.architecture, "frozen_backbone", False))

    @property
    def has_depth_branch(self) -> bool:
        return bool(getattr(self.architecture, "depth_branch", False))

    @property
    def may_use_depth(self) -> bool:
        """To find fruit, in the network or in telling touching ones apart."""
        return self.has_depth_branch or self.model == "dabamnet"

    @property
    def bands(self) -> int:
        return int(getattr(self.architecture, "bands", 3))

"""The settings that fix a network's shape. They travel in its weights file."""

from typing import Any, ClassVar, Literal

from pydantic import Field, ValidationInfo, field_validator

from orchard_perception.records.names import ModelName
from orchard_perception.records.options import Options, Share

STRIDES = (8, 16, 32)
# OrchardNet's maps: of fruit, of votes for the owner of a pixel, and of skin.
FRUIT_STRIDE, VOTE_STRIDE, SKIN_STRIDE = 8, 4, 2
UNIT_PX = 16  # the length that its outputs count in
CLASS_STRIDE = 8  # of DABAMNet's map
# Mask R-CNN's masks span a square this many times a box's longer side, to hold the hidden part.
MASK_WINDOW = 1.7

Pooling = Literal["average", "max", "min"]
Anchors = tuple[tuple[float, float], ...]


class YolofuseArchitecture(Options):
    gives_masks: ClassVar[bool] = False
    gives_outlines: ClassVar[bool] = False
    frozen_backbone: ClassVar[bool] = False
    alpha: Share = 0.2
    attention: Literal["ca", "se", "cbam"] = "ca"
    depth_branch: bool = True
    # Width and height for each stride. Fruit are round, so the anchors are too.
    anchors_px: tuple[Anchors, Anchors, Anchors] = (
        ((10, 10), (18, 18), (30, 30)),
        ((32, 32), (48, 48), (70, 70)),
        ((80, 80), (130, 130), (210, 210)),
    )


class OrchardnetArchitecture(Options):
    gives_masks: ClassVar[bool] = True
    gives_outlines: ClassVar[bool] = True
    frozen_backbone: ClassVar[bool] = False
    depth_branch: ClassVar[bool] = False
    neck_width: int = Field(64, ge=8, le=512)
    mask_width: int = Field(16, ge=8, le=256)


class DabamnetArchitecture(Options):
    gives_masks: ClassVar[bool] = True
    gives_outlines: ClassVar[bool] = False
    frozen_backbone: ClassVar[bool] = False
    depth_branch: ClassVar[bool] = False
    attention_after: int | None = Field(5, ge=4, le=9)  # a unit's number
    attention_ratio: int = Field(2, ge=1, le=64)
    attention_pooling: tuple[Pooling, ...] = Field(("max", "min"), min_length=1, max_length=3)


class MaskRcnnArchitecture(Options):
    gives_masks: ClassVar[bool] = True
    gives_outlines: ClassVar[bool] = True
    depth_branch: ClassVar[bool] = False
    backbone: Literal["swin_t", "resnet50"] = "swin_t"
    frozen_backbone: bool = True  # it then comes from the model hub, not from the weights file
    pyramid_width: int = Field(64, ge=8, le=512)
    box_width: int = Field(256, ge=8, le=2048)


Architecture = (
    YolofuseArchitecture | OrchardnetArchitecture | DabamnetArchitecture | MaskRcnnArchitecture
)
_ARCHITECTURES: dict[str, type[Options]] = {
    "yolofuse": YolofuseArchitecture,
    "orchardnet": OrchardnetArchitecture,
    "dabamnet": DabamnetArchitecture,
    "swin_mask_rcnn": MaskRcnnArchitecture,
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

"""Everything that decides a training run, as a file in config/recipes holds it."""

from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from orchard_perception.records.architecture import OfModel
from orchard_perception.records.options import Options, Share

Side = Annotated[int, Field(ge=64, le=2048, multiple_of=32)]


class Augmentation(Options):
    mosaic_share: Share = 0.7
    # Each row is a weight, then the least and greatest zoom of an image fitted to `input_px`.
    zooms: tuple[tuple[PositiveFloat, PositiveFloat, PositiveFloat], ...] = ((1, 0.5, 1.5),)
    rotation_deg: NonNegativeFloat = 10
    hue: Share = 0.015
    saturation: Share = 0.6
    value: Share = 0.4
    shadow_share: Share = 0
    camera_faults_share: Share = 0  # white balance, gamma, blur, noise and JPEG
    simulated_share: Share = 0
    simulated_scenes: NonNegativeInt = 300
    covered_share: Share = 0  # of the wholly visible fruit, get a leaf, branch or fruit over them
    fruitless_share: Share = 0
    depth_share: Share = 1  # the rest of each batch has no depth at all
    post_share: Share = 0  # of the tiles, get a post or a pole behind their fruit


class Recipe(OfModel):
    tunes: bool = False  # start from the shipped weights
    pretrained: bool = False  # start the backbone from its ImageNet weights on the model hub
    augmentation: Augmentation = Augmentation()
    input_px: Annotated[int, Field(ge=64, le=2048)] = 480  # what the weights are used at
    crop_px: Side = 480  # what they are trained on
    # Small crops buy more steps early on; the full ones then teach the wider context.
    early_crop_px: Side = 256
    early_share: Share = 0
    batch_size: Annotated[int, Field(ge=2)] = 8
    epochs: PositiveInt = 300
    steps: PositiveInt | None = None  # in place of the epochs
    learning_rate: PositiveFloat = 3e-4
    backbone_rate_share: Share = 1  # less keeps more of what a pretrained backbone knows
    floor_learning_rate: NonNegativeFloat = 1e-5  # where warm-up starts and the cosine ends
    warmup_share: Annotated[float, Field(gt=0, lt=1)] = 0.01
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.937
    weight_decay: NonNegativeFloat = 0
    min_score: Share = 0.3  # the weights' threshold; if not given, validation finds the best
    seed: NonNegativeInt = 0
    optimizer: Literal["adamw", "nadam", "sgd"] = "adamw"
    dice_weight: NonNegativeFloat = 0  # of a class map's overlap, beside its cross-entropy
    feature_reuse: PositiveInt = 1  # steps for each batch that a frozen backbone works through

    def side_at(self, progress: float) -> int:
        return self.early_crop_px if progress < self.early_share else self.crop_px

    @model_validator(mode="after")
    def _check_start(self) -> Self:
        if self.pretrained and self.model in ("yolofuse", "dabamnet"):
            raise ValueError(f"{self.model} has no pretrained backbone; remove 'pretrained'")
        return self

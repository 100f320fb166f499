"""The models' names, for code that must not import the models."""

from typing import Literal, get_args

ModelName = Literal["yolofuse", "orchardnet", "dabamnet", "swin_mask_rcnn"]
MODELS = get_args(ModelName)

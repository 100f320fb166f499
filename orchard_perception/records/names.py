"""The models' names, for code that must not import the models."""

from typing import Literal, get_args

ModelName = Literal[
    "yolofuse", "orchardnet", "dabamnet", "swin_mask_rcnn", "la_dpv3", "deeplab_ca_sge"
]
ALL_MODELS = get_args(ModelName)
MODELS, AERIAL_MODELS = ALL_MODELS[:4], ALL_MODELS[4:]  # of fruit, and from the air

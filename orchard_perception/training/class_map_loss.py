"""The objective of networks that give a class for each pixel."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from orchard_perception.training.batches import Batch

_STEP = 2  # every other row and column teaches as much, in a quarter of the time


def class_maps(batch: Batch) -> np.ndarray:
    """0 for the background, else one more than the fruit's class."""
    maps = np.zeros(batch.color.shape[:3], np.int16)
    for (image, class_id, *_), mask in zip(batch.targets.astype(int), batch.masks, strict=True):
        maps[image][mask.window][mask.pixels] = 1 + class_id
    return maps


def class_map_loss(logits: Tensor, classes: np.ndarray, dice_weight: float) -> Tensor:
    labels = torch.from_numpy(classes).to(logits.device)[:, None]
    each = torch.arange(logits.shape[1], device=logits.device)[:, None, None]
    truth = functional.avg_pool2d((labels == each).float(), _STEP)
    logits = functional.interpolate(logits.float().contiguous(), truth.shape[2:], mode="bilinear")
    logs = logits.log_softmax(1)
    found = logs.exp()
    dice = (2 * (found * truth).sum((0, 2, 3)) + 1) / ((found + truth).sum((0, 2, 3)) + 1)
    return -(logs * truth).sum(1).mean() + dice_weight * (1 - dice[1:].mean())

"""The objective of networks that give a class for each pixel."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from orchard_perception.training.aerial.composing import cores_of
from orchard_perception.training.batches import Batch

_STEP = 2  # every other row and column teaches as much, in a quarter of the time
_CORE_GAIN = 3.0


def class_maps(batch: Batch) -> np.ndarray:
    """0 for the background, else one more than the fruit's class."""
    maps = np.zeros(batch.color.shape[:3], np.int16)
    for (image, class_id, *_), mask in zip(batch.targets.astype(int), batch.masks, strict=True):
        maps[image][mask.window][mask.pixels] = 1 + class_id
    return maps


def class_map_loss(logits: Tensor, classes: np.ndarray, dice_weight: float) -> Tensor:
    """Pixels of a negative class are unlabelled, and teach nothing."""
    labels = torch.from_numpy(classes).to(logits.device)[:, None]
    each = torch.arange(logits.shape[1], device=logits.device)[:, None, None]
    truth = functional.avg_pool2d((labels == each).float(), _STEP)
    logs = _enlarged(logits, truth).log_softmax(1)
    found = logs.exp() * truth.sum(1, keepdim=True)
    dice = (2 * (found * truth).sum((0, 2, 3)) + 1) / ((found + truth).sum((0, 2, 3)) + 1)
    # Of two classes, the first is the background.
    return -(logs * truth).sum(1).mean() + dice_weight * (1 - dice[len(dice) == 2 :].mean())


def crown_loss(logits: Tensor, labels: np.ndarray, dice_weight: float) -> Tensor:
    cores = logits.new_tensor(np.array([*map(cores_of, labels)]), dtype=torch.float32)
    cores = functional.avg_pool2d(cores[:, None], _STEP)
    of_cores = functional.binary_cross_entropy_with_logits(_enlarged(logits[:, 2:], cores), cores)
    return class_map_loss(logits[:, :2], labels.clip(max=1), dice_weight) + _CORE_GAIN * of_cores


def _enlarged(logits: Tensor, truth: Tensor) -> Tensor:
    return functional.interpolate(logits.float().contiguous(), truth.shape[2:], mode="bilinear")

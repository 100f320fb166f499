"""OrchardNet's objective. docs/orchardnet.md gives the meaning of each channel."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from orchard_perception.records.architecture import FRUIT_STRIDE, SKIN_STRIDE, UNIT_PX, VOTE_STRIDE
from orchard_perception.records.mask import Mask
from orchard_perception.training.batches import Batch
from orchard_perception.training.covering import ellipse_of
from orchard_perception.training.yolofuse_loss import complete_iou

_CORE = 0.22  # cells this near a box's centre, as a share of its sides, answer for its fruit
_LEAST_CORE_PX = 0.72 * FRUIT_STRIDE  # reaches at least one cell
_BOX_GAIN, _CLASS_GAIN, _OUTLINE_GAIN, _SKIN_GAIN, _VOTE_GAIN = 2.5, 2.0, 2.0, 2.0, 1.5


def orchardnet_loss(outputs: list[Tensor], batch: Batch) -> Tensor:
    fruit, pixels = (output.float() for output in outputs)
    return _fruit_loss(fruit, batch) + _pixel_loss(pixels, batch)


def _fruit_loss(maps: Tensor, batch: Batch) -> Tensor:
    """A cell's score learns how well its own box fits."""
    targets = maps.new_tensor(batch.targets)
    centers, sizes = (targets[:, 2:4] + targets[:, 4:]) / 2, targets[:, 4:] - targets[:, 2:4]
    owners = torch.from_numpy(_core_owners(batch.targets, maps.shape)).to(maps.device)
    image, row, column = (owners >= 0).nonzero(as_tuple=True)
    fruit, chosen = owners[image, row, column], maps[image, :, row, column]
    places = (torch.stack([column, row], 1) + 0.5) * FRUIT_STRIDE
    # A large fruit has many cells, but should count for little more than a small one.
    weights = torch.bincount(fruit)[fruit].float() ** -0.7
    total = weights.sum().clamp(min=1)

    found_sizes = UNIT_PX * chosen[:, 2:4].clamp(max=6).exp()
    found_centers = places + chosen[:, :2] * found_sizes.detach() / 4
    overlap = complete_iou(found_centers, found_sizes, centers[fruit], sizes[fruit])
    quality = torch.zeros_like(maps[:, 9:])
    quality[image, targets[fruit, 1].long(), row, column] = overlap.detach().clamp(0.1).sqrt()
    loss = cross_entropy(maps[:, 9:], quality, reduction="sum") / max(len(fruit), 8)
    loss = loss + _BOX_GAIN * (weights * (1 - overlap)).sum() / total
    # The scores alone teach classes slowly, since most of their error is about where fruit are.
    confusion = functional.cross_entropy(chosen[:, 9:], targets[fruit, 1].long(), reduction="none")
    loss = loss + _CLASS_GAIN * (weights * confusion).sum() / total

    outlines = maps.new_tensor(np.array([outline_target(w) for w in batch.wholes]).reshape(-1, 5))[
        fruit
    ]
    known = outlines[:, 0].isfinite()
    outlines, chosen, weights = outlines[known], chosen[known], weights[known]
    scale = UNIT_PX * chosen[:, 6:7].detach().clamp(max=6).exp()
    shift = places[known] + chosen[:, 4:6] * scale / 4 - outlines[:, :2]
    errors = torch.cat(
        [
            1.5 * shift / (UNIT_PX * outlines[:, 2:3].exp()),
            2 * (chosen[:, 6:7] - outlines[:, 2:3]),
            (chosen[:, 7:9] / 4 - outlines[:, 3:]),
        ],
        1,
    )
    return loss + _OUTLINE_GAIN * (weights @ errors.abs().sum(1)) / weights.sum().clamp(min=1)


def outline_target(whole: Mask | None) -> tuple[float, ...]:
    """Centre, log diameter, and the two terms of the stretch's logarithm."""
    if whole is None or not whole.pixels.size:
        return (math.nan,) * 5
    center, spread = ellipse_of(whole)
    squares, axes = np.linalg.eigh(spread)
    stretch = axes * np.log(squares) / 2 @ axes.T
    log_diameter = stretch.trace() / 2 + math.log(2 / UNIT_PX)
    return (*center, log_diameter, (stretch[0, 0] - stretch[1, 1]) / 2, stretch[0, 1])


def _core_owners(targets: np.ndarray, shape: torch.Size) -> np.ndarray:
    """For each cell the index of its fruit, or -1."""
    images, _, rows, columns = shape
    owners = np.full((images, rows, columns), -1)
    xs, ys = ((np.arange(count) + 0.5) * FRUIT_STRIDE for count in (columns, rows))
    for image in np.unique(targets[:, 0]).astype(int):
        here = np.flatnonzero(targets[:, 0] == image)
        low, high = targets[here, 2:4], targets[here, 4:]
        centers, reach = (low + high) / 2, np.maximum(_CORE * (high - low), _LEAST_CORE_PX)
        across = ((xs - centers[:, :1]) / reach[:, :1]) ** 2
        down = ((ys - centers[:, 1:]) / reach[:, 1:]) ** 2
        distances = down[:, :, None] + across[:, None]
        owners[image] = np.where(distances.min(0) <= 1, here[distances.argmin(0)], -1)
    return owners


def _pixel_loss(maps: Tensor, batch: Batch) -> Tensor:
    """Skin is learnt only around fruit: masks end at their boxes, and far fruit lack labels."""
    owners = np.zeros(batch.color.shape[:3], np.int32)
    weights = np.zeros(owners[:, ::SKIN_STRIDE, ::SKIN_STRIDE].shape, np.float32)
    for number, (target, mask) in enumerate(zip(batch.targets, batch.masks, strict=True), 1):
        index, box = int(target[0]), target[2:] / SKIN_STRIDE
        owners[index][mask.window][mask.pixels] = number
        size = float((box[2:] - box[:2]).mean())
        left, top, right, bottom = (
            (box + (1 + size / 8) * np.array([-1, -1, 1, 1])).clip(0).astype(int)
        )
        weights[index, top : bottom + 1, left : right + 1] = 1 / (size + 4)
    owned, weight = torch.from_numpy(owners).to(maps.device), maps.new_tensor(weights)
    skin = functional.avg_pool2d((owned > 0).float(), SKIN_STRIDE)
    logits = functional.pixel_shuffle(maps[:, :4], VOTE_STRIDE // SKIN_STRIDE)[:, 0]
    loss = cross_entropy(logits, skin, weight, reduction="sum") / weight.sum().clamp(min=1)

    voters = owned[:, VOTE_STRIDE // 2 :: VOTE_STRIDE, VOTE_STRIDE // 2 :: VOTE_STRIDE]
    # Cells just outside a fruit vote too, since its edge is interpolated from them.
    around = functional.max_pool2d(voters.float(), 3, 1, 1).int()
    voters = torch.where(voters > 0, voters, around)
    image, row, column = voters.nonzero(as_tuple=True)
    boxes = maps.new_tensor(batch.targets)[voters[image, row, column] - 1, 2:]
    sizes = (boxes[:, 2:] - boxes[:, :2]).mean(1)
    votes = (torch.stack([column, row], 1) + 0.5) * VOTE_STRIDE + UNIT_PX * maps[
        image, 4:, row, column
    ]
    misses = (votes - (boxes[:, :2] + boxes[:, 2:]) / 2).abs().sum(1) / sizes
    return _SKIN_GAIN * loss + _VOTE_GAIN * (misses / sizes).sum() / (1 / sizes).sum().clamp(min=1)

"""YOLOv5's objective: complete IoU for boxes, and objectness that predicts that IoU."""

import math

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from orchard_perception.records.architecture import STRIDES, YolofuseArchitecture

_BOX_GAIN, _ONE_CLASS_GAIN, _CLASSES_GAIN = 0.05, 0.02, 0.1
_OBJECTNESS_GAINS = (2.4, 0.6, 0.24)
_ANCHOR_RATIO_LIMIT = 3.0


def complete_iou(
    centers: Tensor, sizes: Tensor, true_centers: Tensor, true_sizes: Tensor
) -> Tensor:
    """IoU, less penalties for distance and for shape (Zheng et al. 2020)."""
    low, high = centers - sizes / 2, centers + sizes / 2
    true_low, true_high = true_centers - true_sizes / 2, true_centers + true_sizes / 2
    shared = (high.minimum(true_high) - low.maximum(true_low)).clamp(min=0).prod(1)
    iou = shared / (sizes.prod(1) + true_sizes.prod(1) - shared)
    diagonal = (high.maximum(true_high) - low.minimum(true_low)).square().sum(1)
    shape = (2 / math.pi * (torch.atan2(*sizes.T) - torch.atan2(*true_sizes.T))).square()
    shape_weight = (shape / (1 - iou + shape + 1e-7)).detach()
    return iou - (centers - true_centers).square().sum(1) / diagonal - shape_weight * shape


def detection_loss(
    outputs: list[Tensor], targets: Tensor, architecture: YolofuseArchitecture
) -> Tensor:
    """`targets` has one row for each fruit: image, class, left, top, right, bottom."""
    loss = targets.new_zeros(())
    for output, anchors_px, stride, gain in zip(
        outputs, architecture.anchors_px, STRIDES, _OBJECTNESS_GAINS, strict=True
    ):
        anchors = targets.new_tensor(anchors_px) / stride
        logits = output.float().unflatten(1, (len(anchors), -1))
        centers = (targets[:, 2:4] + targets[:, 4:6]) / (2 * stride)
        sizes = (targets[:, 4:6] - targets[:, 2:4]) / stride
        fruit, anchor, cells = _assign(centers, sizes, anchors, logits.shape[3:])
        image, quality = targets[fruit, 0].long(), torch.zeros_like(logits[:, :, 4]).contiguous()
        if len(fruit):
            chosen = logits[image, anchor, :, cells[:, 1], cells[:, 0]]
            doubled = 2 * chosen[:, :4].sigmoid()
            overlap = complete_iou(
                doubled[:, :2] - 0.5 + cells,
                doubled[:, 2:].square() * anchors[anchor],
                centers[fruit],
                sizes[fruit],
            )
            classes = torch.eye(chosen.shape[1] - 5).to(chosen)[targets[fruit, 1].long()]
            loss = loss + _BOX_GAIN * (1 - overlap).mean()
            class_gain = _CLASSES_GAIN if classes.shape[1] > 1 else _ONE_CLASS_GAIN
            loss = loss + class_gain * cross_entropy(chosen[:, 5:], classes)
            _, count, rows, columns = quality.shape
            flat = ((image * count + anchor) * rows + cells[:, 1]) * columns + cells[:, 0]
            quality.view(-1).scatter_reduce_(0, flat, overlap.detach(), "amax")
        loss = loss + gain * cross_entropy(logits[:, :, 4], quality)
    return loss


def _assign(
    centers: Tensor, sizes: Tensor, anchors: Tensor, grid: torch.Size
) -> tuple[Tensor, Tensor, Tensor]:
    """Each fruit goes to every anchor of like size, in its cell and the two nearest neighbours."""
    mismatch = (sizes[:, None] / anchors).log().abs().amax(2)
    fruit, anchor = (mismatch < math.log(_ANCHOR_RATIO_LIMIT)).nonzero(as_tuple=True)
    home = centers[fruit].floor()
    lean = torch.where(centers[fruit] - home < 0.5, -1, 1)
    steps = centers.new_tensor([[0, 0], [1, 0], [0, 1]])
    cells = (home + steps[:, None] * lean).flatten(0, 1).long()
    inside = ((cells >= 0) & (cells < cells.new_tensor(grid[::-1]))).all(1)
    return fruit.repeat(3)[inside], anchor.repeat(3)[inside], cells[inside]

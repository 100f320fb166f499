"""Mask R-CNN's objective: torchvision's for proposals and boxes, ours for the two masks."""

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.detection.image_list import ImageList

from orchard_perception.networks.mask_rcnn import MaskRcnn, mask_windows
from orchard_perception.records.mask import Mask
from orchard_perception.training.batches import Batch

_MASKS_PER_IMAGE = 5
_JITTER = 0.06  # of a box's edges, as a share of its sides: about what the box head is off by
_MASK_GAIN = 4.0


def mask_rcnn_loss(network: nn.Module, levels: list[Tensor], batch: Batch) -> Tensor:
    assert isinstance(network, MaskRcnn)
    pyramid, (count, height, width, _) = network.pyramid(levels), batch.color.shape
    rows, sizes = torch.from_numpy(batch.targets).to(levels[0].device), [(height, width)] * count
    of_image = [rows[rows[:, 0] == image] for image in range(count)]
    targets = [{"boxes": own[:, 2:], "labels": own[:, 1].long() + 1} for own in of_image]
    images = ImageList(torch.empty(count, 0, height, width), sizes)
    proposals, losses = network.rpn(images, pyramid, targets)
    losses |= network.boxes(pyramid, proposals, sizes, targets)[1]
    loss = torch.stack(list(losses.values())).sum()
    if not len(rows):
        return loss

    # Fruit with a known outline are few, so they are chosen more often.
    odds = torch.tensor([1.0 if whole is None else 4.0 for whole in batch.wholes])
    chosen = odds.multinomial(min(_MASKS_PER_IMAGE * count, len(odds))).sort().values.tolist()
    boxes = rows[chosen, 2:]
    boxes += _JITTER * (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2) * torch.randn_like(boxes)
    logits = network.masks(pyramid, [boxes[rows[chosen, 0] == i] for i in range(count)])
    windows = mask_windows(boxes).cpu().numpy()
    layers: list[list[Mask | None]] = [[*batch.masks], batch.wholes]
    for layer, masks in enumerate(layers):
        known = {at: mask for at, fruit in enumerate(chosen) if (mask := masks[fruit])}
        if known:
            truth = [in_window(mask, windows[at], logits.shape[2]) for at, mask in known.items()]
            loss = loss + _MASK_GAIN * functional.binary_cross_entropy_with_logits(
                logits[list(known), layer].float(), rows.new_tensor(np.array(truth))
            )
    return loss


def in_window(mask: Mask, window_xyxy: np.ndarray, cells: int) -> np.ndarray:
    step = (window_xyxy[2:] - window_xyxy[:2]) / cells
    first = window_xyxy[:2] + step / 2 - 0.5 - (mask.left, mask.top)
    matrix, flags = np.column_stack([np.diag(step), first]), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(mask.pixels.astype(np.float32), matrix, (cells, cells), flags=flags)

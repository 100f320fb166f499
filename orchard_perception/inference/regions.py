"""From Mask R-CNN's regions to masks in the image."""

import numpy as np

from orchard_perception.inference.centers import BOX_MARGIN_PX
from orchard_perception.records.architecture import MASK_WINDOW
from orchard_perception.records.mask import Mask

_MOST_SHARED = 0.6


def masks_of(
    logits: np.ndarray, rows: np.ndarray, scale: np.ndarray, image_size: tuple[int, int]
) -> tuple[list[Mask], list[Mask]]:
    """Visible and whole masks, in an image that is `scale` (x, y) times the network's input."""
    boxes, outwards, scale = rows[:, :4], np.array([-1, -1, 1, 1]), np.tile(scale, 2)
    middles = np.tile(boxes[:, :2] + boxes[:, 2:], 2) / 2
    sides = MASK_WINDOW * (boxes[:, 2:] - boxes[:, :2]).max(1, keepdims=True)
    windows, image = (middles + outwards * sides / 2) * scale, np.array((0, 0, *image_size))
    limits = ((boxes + outwards * BOX_MARGIN_PX) * scale).clip(0, image_size * 2)
    masks = [*map(Mask.where_positive, logits[:, 0], windows, limits)]
    wholes = [
        Mask.where_positive(*each, image) for each in zip(logits.max(1), windows, strict=True)
    ]
    return _without_repeats(masks, image_size), wholes


def _without_repeats(masks: list[Mask], image_size: tuple[int, int]) -> list[Mask]:
    """Empties each that is mostly skin of a better one, such as the sunlit side of its fruit."""
    taken, kept = np.zeros(image_size[::-1], bool), []
    for mask in masks:
        is_new = np.count_nonzero(taken[mask.window] & mask.pixels) <= _MOST_SHARED * mask.area_px
        kept.append(mask if is_new else Mask(0, 0, np.zeros((0, 0), bool)))
        taken[kept[-1].window] |= kept[-1].pixels
    return kept

"""From DABAMNet's map of classes to single fruit."""

import cv2
import numpy as np

from orchard_perception.inference.splitting import split
from orchard_perception.records.architecture import CLASS_STRIDE
from orchard_perception.records.limits import MOST_FOUND_FRUIT
from orchard_perception.records.mask import Mask

_CELL_PX = 2  # of the grid on which fruit are told apart


def fruit_of(
    logits: np.ndarray,
    depth_m: np.ndarray | None,
    scale: np.ndarray,
    image_size: tuple[int, int],
    min_score: float,
) -> tuple[np.ndarray, list[Mask]]:
    """A row of box, score and class for each fruit, best first, and its mask in an image that is
    `scale` (x, y) times the network's input. The score is its pixels' mean probability."""
    step, zoom = _CELL_PX * scale, CLASS_STRIDE // _CELL_PX
    width, height = np.ceil(np.round(image_size / step, 3)).astype(int)
    odds = np.logaddexp.reduce(logits[1:]) - logits[0]
    odds = cv2.resize(odds, None, fx=zoom, fy=zoom)[:height, :width]
    if depth_m is not None:
        depth_m = cv2.resize(depth_m, odds.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    owners = split(odds > 0, depth_m)
    y, x = np.nonzero(owners > 0)
    members = owners[y, x] - 1
    areas = np.bincount(members)
    scores = np.bincount(members, 1 / (1 + np.exp(-odds[y, x]))) / areas
    classes = np.argmax(
        [np.bincount(members, each[y // zoom, x // zoom]) for each in logits[1:]], 0
    )
    low, high = np.full((2, len(areas)), odds.size), np.zeros((2, len(areas)), int)
    for axis, places in enumerate((x, y)):
        np.minimum.at(low[axis], members, places)
        np.maximum.at(high[axis], members, places)
    windows = np.vstack([low - 1, high + 2]).T.clip(0, odds.shape[::-1] * 2)

    chosen = np.argsort(-scores, kind="stable")[
        : min((scores >= min_score).sum(), MOST_FOUND_FRUIT)
    ]
    masks, spans, limits = [], windows * np.tile(step, 2), np.array((0, 0, *image_size))
    for fruit in chosen.tolist():
        left, top, right, bottom = windows[fruit].tolist()
        field, owner = odds[top:bottom, left:right], owners[top:bottom, left:right]
        field = np.where(owner == fruit + 1, field, -np.abs(field))
        masks.append(Mask.where_positive(field, spans[fruit], limits))
    boxes = np.reshape([mask.box_xyxy for mask in masks], (-1, 4)) / np.tile(scale, 2)
    return np.column_stack([boxes, scores[chosen], classes[chosen]]), masks
